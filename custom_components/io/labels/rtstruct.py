"""The regions of a DICOM RTSTRUCT, filled on the scan's slices."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...errors import UserError
from ..volume import Volume
from .planes import Sheets, filled
from .structures import Drawing, Structure

if TYPE_CHECKING:
    from pydicom import Dataset

ON_SLICE_VOXELS = 0.25  # planning systems round the contours' heights


def rtstruct_drawing(path: Path, dataset: "Dataset", scan: Volume) -> Drawing:
    contours: dict[int, list[np.ndarray]] = defaultdict(list)
    for region in dataset.get("ROIContourSequence", []):
        for contour in region.get("ContourSequence", []):
            if contour.ContourGeometricType.startswith("CLOSED"):
                contours[int(region.ReferencedROINumber)].append(np.array(contour.ContourData, float).reshape(-1, 3))
    structures = []
    for region in dataset.StructureSetROISequence:
        number = int(region.ROINumber)
        draw = partial(_fill, path, contours[number], Sheets.of(scan))
        structures.append(Structure(f"region {number}", str(region.get("ROIName") or ""), draw, number))
    return Drawing(structures, scan.array.shape, scan.affine)


def _fill(path: Path, contours: list[np.ndarray], sheets: Sheets) -> np.ndarray:
    drawn = sheets.blank()
    for points in (sheets.indices(contour) for contour in contours if len(contour) > 2):
        axis = int(np.ptp(points, axis=0).argmin())
        level = round(points[0, axis])
        if not 0 <= level < drawn.shape[axis]:
            continue  # the scan may be a part of the one that was drawn on
        if np.abs(points[:, axis] - level).max() > ON_SLICE_VOXELS:
            raise UserError(
                f"{path} has contours that lie on none of its scan's slices. Give the series it was drawn on."
            )
        outline, plane = np.delete(points, axis, 1), np.moveaxis(drawn, axis, 0)[level]
        plane ^= filled(np.stack([outline, np.roll(outline, 1, axis=0)], axis=1), plane.shape)
    if any(len(contour) > 2 for contour in contours) and not drawn.any():
        raise UserError(f"{path} has a region that misses its scan. Check that the two belong together.")
    return sheets.on_grid(drawn)
