"""The regions of a DICOM RTSTRUCT, filled on the scan's slices."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...errors import UserError
from ..volume import Volume
from .label_map import Numbering
from .names import UNDECIDED
from .planes import Sheets, filled, on_edges
from .structures import Drawing, Structure

if TYPE_CHECKING:
    from pydicom import Dataset

ON_SLICE_VOXELS = 0.25  # planning systems round the contours' heights
AT_CENTRE_VOXELS = 0.12  # in the plane: coordinates that were rounded to 0.1 mm, on pixels of 0.45 mm


def rtstruct_drawing(path: Path, dataset: "Dataset", scan: Volume, numbering: Numbering) -> Drawing:
    contours: dict[int, list[np.ndarray]] = defaultdict(list)
    marked = set()
    for region in dataset.get("ROIContourSequence", []):
        for contour in region.get("ContourSequence", []):
            marked.add(int(region.ReferencedROINumber))
            if contour.ContourGeometricType.startswith("CLOSED"):
                contours[int(region.ReferencedROINumber)].append(np.array(contour.ContourData, float).reshape(-1, 3))
    structures = []
    for region in dataset.StructureSetROISequence:
        number, name = int(region.ROINumber), str(region.get("ROIName") or "")
        # A point or a line under another name, such as an isocentre, is no label.
        is_meant = number in marked and (numbering.meaning_of(name) not in UNDECIDED or number in numbering.by_value)
        draw = partial(_fill, path, contours[number], Sheets.of(scan), is_meant)
        structures.append(Structure(f"region {number}", name, draw, number))
    return Drawing(structures, scan.array.shape, scan.affine)


def _fill(path: Path, contours: list[np.ndarray], sheets: Sheets, is_meant: bool) -> np.ndarray:
    """A voxel whose centre lies on a contour belongs to the region, also where that contour is a hole's."""
    drawn, rim = sheets.blank(), sheets.blank()
    outlines = _outlines([sheets.indices(contour) for contour in contours if len(contour)])
    if is_meant and not outlines:
        raise UserError(f"{path} has a region of points or open lines, which has no inside. Draw closed contours.")
    for points in outlines:
        axis = int(np.ptp(points, axis=0).argmin())
        level = round(points[0, axis])
        if not 0 <= level < drawn.shape[axis]:
            continue  # the scan may be a part of the one that was drawn on
        if np.abs(points[:, axis] - level).max() > ON_SLICE_VOXELS:
            raise UserError(
                f"{path} has contours that lie on none of its scan's slices. Give the series it was drawn on."
            )
        outline, plane = np.delete(points, axis, 1), np.moveaxis(drawn, axis, 0)[level]
        edges = np.stack([outline, np.roll(outline, 1, axis=0)], axis=1)
        plane ^= filled(edges, plane.shape)
        np.moveaxis(rim, axis, 0)[level] |= on_edges(edges, plane.shape)
    drawn |= rim
    if outlines and not drawn.any():
        raise UserError(f"{path} has a region that misses its scan. Check that the two belong together.")
    return sheets.on_grid(drawn)


def _outlines(contours: list[np.ndarray]) -> list[np.ndarray]:
    """Contours that were traced through voxels' centres are put back on them. Only those can be a point or a line."""
    tolerances = AT_CENTRE_VOXELS, AT_CENTRE_VOXELS, ON_SLICE_VOXELS
    if all((np.sort(np.abs(points - np.rint(points))) <= tolerances).all() for points in contours):
        return [np.rint(points) for points in contours]
    return [points for points in contours if len(points) > 2]
