"""A head on any canvas, from a block of a few centimetres to the whole."""

import numpy as np

from ...io.volume import Volume
from ..backgrounds import lay_head
from ..canvas import Canvas
from ..scanner import Protocol, acquire
from .arteries import draw_arteries
from .blood import paint_arteries
from .sacs import Sac, draw_sacs
from .skull import paint_skull
from .veins import paint_veins

FINEST_PIXEL_MM, FINEST_SLICE_MM = 0.38, 0.5
BELOW_MM, ABOVE_MM = ([55, 70, 35], [85, 112, 55]), ([55, 55, 35], [85, 88, 75])  # how far a scan reaches on each axis


def head_spacing(rng: np.random.Generator, protocol: Protocol) -> np.ndarray:
    return protocol.spacing(rng, FINEST_PIXEL_MM, FINEST_SLICE_MM)


def field_of_view(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    return -rng.uniform(*BELOW_MM), rng.uniform(*ABOVE_MM)


def simulate_head(
    rng: np.random.Generator, protocol: Protocol, background: Volume | None = None, sacs: list[Sac] | None = None
) -> tuple[Volume, Volume]:
    artery_hu, canvas = protocol.artery(rng), Canvas(*field_of_view(rng), head_spacing(rng, protocol), rng)
    if background is None:
        paint_skull(canvas)
    else:
        lay_head(canvas, background)
    paint_veins(canvas, artery_hu)
    label = paint_arteries(canvas, draw_arteries(rng), draw_sacs(rng) if sacs is None else sacs, artery_hu)
    return acquire(canvas, label, protocol)
