"""Full-size scans for timing, and networks that find what is really in them."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from custom_components.io import Volume, write_volume
from custom_components.model.recipe import Recipe
from custom_components.networks import CACUNet
from custom_components.resample import Grid, resample_label, resample_scan
from custom_components.simulation.aorta import draw_aorta, paint_aorta
from custom_components.simulation.body import draw_spine
from custom_components.simulation.canvas import Canvas
from custom_components.simulation.head.arteries import draw_arteries
from custom_components.simulation.head.blood import paint_arteries
from custom_components.simulation.head.sacs import draw_sacs
from custom_components.simulation.head.skull import paint_skull
from custom_components.simulation.head.veins import paint_veins
from custom_components.simulation.torso import paint_torso

# The labels are written into the scan as these densities, which nothing else has, for ``make_seeing`` to read.
BRIGHTEST_OTHER_HU = 550
MARKERS = {"uia_mtmu": {1: 900}, "aaa_cacunet": {1: 1200, 2: 850}}


def write_head(path: Path, *, marked: bool = True) -> None:
    """512 × 512 × 300 at 0.45 × 0.45 × 0.6 mm, with the whole head in view."""
    rng = np.random.default_rng(1)
    low = np.array([-115, -127, -85])
    canvas = Canvas(low, [115, 103, 95], [1, 1, 1], rng)
    paint_skull(canvas)
    paint_veins(canvas, 400)
    label = paint_arteries(canvas, draw_arteries(rng), draw_sacs(rng), 400)
    _write(path, "uia_mtmu", canvas, label, low, (0.45, 0.45, 0.6), 300, marked=marked)


def write_abdomen(path: Path, slices: int, thickness_mm: float) -> None:
    """512 × 512 at 0.8 mm, centred on the sac. The aorta is 600 mm long, and the trunk goes on as far as the scan."""
    rng = np.random.default_rng(2)
    low = np.array([-205, -180, 70 - slices * thickness_mm / 2])
    canvas = Canvas(low, low + np.array([410, 410, slices * thickness_mm]), [2, 2, 3], rng)
    spine = draw_spine(rng)
    aorta = draw_aorta(rng, spine)
    paint_torso(canvas, spine, aorta, 400)
    _write(path, "aaa_cacunet", canvas, paint_aorta(canvas, aorta, 400), low, (0.8, 0.8, thickness_mm), slices)


def _write(
    path: Path,
    bundle: str,
    canvas: Canvas,
    label: np.ndarray,
    low: np.ndarray,
    spacing: tuple[float, ...],
    slices: int,
    *,
    marked: bool = True,
) -> None:
    affine = np.diag([*spacing, 1.0])
    affine[:3, 3] = low
    grid = Grid((512, 512, slices), affine)
    hu = resample_scan(Volume(canvas.hu.clip(max=BRIGHTEST_OTHER_HU if marked else np.inf), canvas.affine), grid).array
    classes = resample_label(Volume(label, canvas.affine), grid).array
    for row, labels in zip(hu, classes, strict=True):
        for value, marker in MARKERS[bundle].items() if marked else ():
            row[labels == value] = marker
        row += canvas.rng.integers(-20, 21, row.shape, np.int16)  # noise makes the file as slow to unpack as a real one
    write_volume(path, Volume(hu, affine))


def make_seeing(network: nn.Module, recipe: Recipe) -> nn.Module:
    """Add the scan's markers to the logits. All the work is still done, and the boxes are those of a real aorta."""
    low, high = recipe.window
    levels = [(hu - low) / (high - low) for hu in (BRIGHTEST_OTHER_HU, *MARKERS[recipe.bundle].values())]

    def add_markers(_: nn.Module, inputs: tuple[Tensor], output: Tensor | list[Tensor]) -> Tensor | list[Tensor]:
        image = inputs[0][:, :1].detach()
        markers = torch.cat([(image - level).abs_() for level in levels], 1)
        markers[:, :1] *= image > levels[0]
        return [output[0] - 200 * markers, *output[1:]] if isinstance(output, list) else output - 200 * markers

    for part in (network.stage1, network.stage2) if isinstance(network, CACUNet) else (network,):
        part.register_forward_hook(add_markers)
    return network
