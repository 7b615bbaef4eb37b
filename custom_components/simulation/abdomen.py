"""Whole simulated abdomens, each a function of its seed."""

import numpy as np

from ..io.volume import Volume
from .aorta import draw_aorta, paint_aorta
from .backgrounds import abdomen_canvas
from .body import draw_spine
from .canvas import Canvas
from .scanner import Protocol, acquire
from .torso import paint_torso


def simulate_abdomen(
    rng: np.random.Generator, protocol: Protocol, background: Volume | None = None
) -> tuple[Volume, Volume]:
    spacing = protocol.spacing(rng, 1.1, 1.5)
    artery_hu = protocol.artery(rng)
    half_width = rng.uniform(90, 180)
    top = rng.uniform(150, 270) if rng.random() < 0.55 else rng.uniform(330, 440)
    low = np.array([-half_width, -min(half_width, 115), -rng.uniform(40, 150)])
    high = np.array([half_width, min(half_width + 20, 165), top])
    if background is None:
        spine = draw_spine(rng)
        aorta = draw_aorta(rng, spine, protocol.iliac_sac_share)
        canvas = Canvas(low, high, spacing, rng)
        paint_torso(canvas, spine, aorta, artery_hu)
    else:
        canvas, aorta = abdomen_canvas(background, low, high, spacing, rng)
    return acquire(canvas, paint_aorta(canvas, aorta, artery_hu, flat_thrombus=protocol.flat_thrombus), protocol)
