"""Pictures of a model's worst mistakes, for the model cards."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from nibabel.affines import apply_affine
from scipy import ndimage

from custom_components.io import Volume, find_labelled, read_mask, read_scan, source_of
from custom_components.io.labels.colours import LABEL_COLOURS
from custom_components.morphometry.grid import sample
from custom_components.reports.case.slices import AIR_HU, ANTERIOR, LEFT, WINDOW_HU
from custom_components.reports.figures import HALO
from custom_components.voxels import ALL_NEIGHBOURS

from ..anatomies import HEAD, TASKS

PER_ROW = 5
PIXELS = 200


@dataclass(frozen=True, eq=False)
class Section:
    title: str
    hu: np.ndarray
    predicted: np.ndarray
    true: np.ndarray


def section(title: str, volumes: tuple[Volume, Volume, Volume], centre: np.ndarray, width_mm: float) -> Section:
    """An axial square of the scan, the prediction and the label."""
    offsets = np.linspace(-0.5, 0.5, PIXELS) * width_mm
    points = centre + offsets[:, None, None] * ANTERIOR + offsets[:, None] * LEFT
    scan, *masks = volumes
    return Section(title, sample(scan, points, outside=AIR_HU), *(sample(mask, points, order=0) for mask in masks))


def draw(path: Path, rows: list[list[Section]]) -> None:
    figure = Figure(figsize=(2.1 * PER_ROW, 2.3 * len(rows) + 0.3), dpi=90, layout="constrained")
    figure.suptitle("The prediction is orange, and the label blue", fontsize=10)
    for row, panels in zip(rows, figure.subplots(len(rows), PER_ROW, squeeze=False), strict=True):
        for axes in panels:
            axes.set_axis_off()
        for one, axes in zip(row, panels, strict=False):
            axes.imshow(one.hu, "gray", vmin=WINDOW_HU[0], vmax=WINDOW_HU[1], origin="lower")
            for mask, colour in ((one.true, LABEL_COLOURS[2]), (one.predicted, LABEL_COLOURS[1])):
                if mask.any():
                    axes.contour(mask > 0, [0.5], colors=colour, linewidths=1)
            axes.set_title(one.title, fontsize=9)
            for letter, x in (("R", 0.02), ("L", 0.93)):
                axes.text(x, 0.5, letter, color="white", transform=axes.transAxes, path_effects=HALO)
    figure.savefig(path, metadata={"Software": None})


def draw_worst(bundle: str, data: Path, results: Path) -> None:
    """``failures.png``: the largest pieces that the evaluation in ``results`` missed, and the largest false ones."""
    found: dict[str, list[tuple[float, Section]]] = {"Missed": [], "False": []}
    for case in find_labelled(data)[0]:
        scan = read_scan(case.image)
        sources = source_of(results / case.name / "mask.nii.gz"), case.label
        predicted, true = (read_mask(source, labels=TASKS[bundle].labels, like=scan) for source in sources)
        for kind, one, other in (("Missed", true, predicted), ("False", predicted, true)):
            for volume_mm3, centre in _pieces_outside(one, other, whole=bundle == HEAD):
                title, width_mm = f"{kind}: {volume_mm3:,.0f} mm³", 30 if bundle == HEAD else 130
                found[kind].append((volume_mm3, section(title, (scan, predicted, true), centre, width_mm)))
    rows = [[one for _, one in sorted(row, key=lambda pair: -pair[0])] for row in found.values()]
    draw(results / "failures.png", rows)


def _pieces_outside(mask: Volume, other: Volume, *, whole: bool) -> Iterator[tuple[float, np.ndarray]]:
    """The volume and a middle point of each lesion that ``other`` lacks, or of each part well outside it."""
    near = other.array > 0 if whole else ndimage.maximum_filter(other.array > 0, 3)
    pieces, _ = ndimage.label((mask.array > 0) & (whole | ~near), ALL_NEIGHBOURS)
    for number, box in enumerate(ndimage.find_objects(pieces), start=1):
        piece = pieces[box] == number
        if not near[box][piece].any():
            voxels = np.argwhere(piece) + [side.start for side in box]
            middle = voxels[np.linalg.norm(voxels - voxels.mean(0), axis=1).argmin()]
            yield len(voxels) * mask.voxel_mm3, apply_affine(mask.affine, middle)
