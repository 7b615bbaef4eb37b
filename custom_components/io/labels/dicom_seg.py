"""The segments of a DICOM SEG: binary, fractional or a label map. MONAI Label cannot have highdicom to read it."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from nibabel.affines import from_matvec

from ...errors import UserError
from ..dicom.headers import Frame, frames_of
from ..dicom.pixels import stored_pixels
from ..grids import LPS_TO_RAS, checked_affine, checked_shape
from ..source import damaged
from ..volume import Volume
from .label_map import Numbering
from .names import Role
from .planes import Sheets
from .structures import Drawing, Structure

if TYPE_CHECKING:
    from pydicom import Dataset

ON_LATTICE_VOXELS = 0.25
STACKED_VOXELS = 0.51  # the frames of our SEG of a tilted series lie this nearly above the first


def seg_drawing(path: Path, dataset: "Dataset", scan: Volume | None, numbering: Numbering) -> Drawing:
    """Without a scan, it lies on the grid of its own frames."""
    frames = frames_of(path, dataset)
    if not frames:
        raise damaged(path, "DICOM SEG")
    checked_shape(path, (*frames[0].size, len(frames)), least=1)
    frames = frames if scan else _stacked(frames)
    sheets = Sheets.of(scan or _own_grid(path, dataset, frames))
    pixels, kind = stored_pixels(path), dataset.SegmentationType
    least = _threshold(pixels, int(dataset.MaximumFractionalValue)) if kind == "FRACTIONAL" else 0
    owners = [] if kind == "LABELMAP" else [_segment_of(dataset, frame) for frame in frames]

    def draw(number: int) -> np.ndarray:
        drawn, has_voxels = sheets.blank(), False
        for index, (frame, plane) in enumerate(zip(frames, pixels, strict=True)):
            if kind == "LABELMAP":
                _stamp(path, drawn, sheets, frame, number == plane.T)
            elif owners[index] == number:
                _stamp(path, drawn, sheets, frame, least < plane.T)
                has_voxels |= plane.any()
        if has_voxels and not drawn.any():
            raise UserError(
                f"{path} is fractional, and no voxel of its segment {number} is over half of the maximum that it "
                f"declares. Export it as a binary SEG, or drop that segment with {numbering.flag} NAME:0."
            )
        return sheets.on_grid(drawn)

    # A segment that has voxels and no description is unnamed, not absent.
    names = dict.fromkeys(sorted(set(owners) or _values_in(pixels)), "")
    names |= {int(segment.SegmentNumber): _name(segment, numbering) for segment in dataset.SegmentSequence}
    structures = [
        Structure(f"segment {number}", name, partial(draw, number), number)
        for number, name in names.items()
        if name.casefold() != "background"
    ]
    return Drawing(structures, sheets.grid.array.shape, sheets.grid.affine)


def _values_in(pixels: np.ndarray) -> set[int]:
    return {int(value) for plane in pixels for value in np.unique(plane[plane != 0])}


def _threshold(pixels: np.ndarray, declared: int) -> float:
    """Half of the maximum. But some tools store a binary mask as 0 and 1, whatever maximum they declare."""
    values = _values_in(pixels)
    return 0 if values <= {1, declared} else max(declared, *values) / 2


def _name(segment: "Dataset", numbering: Numbering) -> str:
    """Its label, or else the meaning of its code."""
    codes = segment.get("SegmentedPropertyTypeCodeSequence", [])
    names = [str(segment.get("SegmentLabel") or ""), *(str(code.get("CodeMeaning", "")) for code in codes)]
    return next((name for name in names if numbering.meaning_of(name) not in (Role.UNNAMED, Role.UNKNOWN)), names[0])


def _segment_of(dataset: "Dataset", frame: Frame) -> int:
    groups = dataset.PerFrameFunctionalGroupsSequence[frame.index], *dataset.get("SharedFunctionalGroupsSequence", [])
    (item,) = next(group.SegmentIdentificationSequence for group in groups if "SegmentIdentificationSequence" in group)
    return int(item.ReferencedSegmentNumber)


def _steps(frame: Frame) -> np.ndarray:
    return np.reshape(frame.orientation, (2, 3)) * np.array(frame.spacing)[:, None]


def _stamp(path: Path, drawn: np.ndarray, sheets: Sheets, frame: Frame, plane: np.ndarray) -> None:
    indices = sheets.indices(np.argwhere(plane) @ _steps(frame) + frame.position)
    voxels = np.rint(indices).astype(int)
    in_scan = (voxels >= 0).all() and (voxels < drawn.shape).all()
    # A step of two voxels would also land on the lattice, and leave a sieve.
    axes = np.diff(sheets.indices(np.vstack([np.zeros(3), _steps(frame)]).cumsum(0) + frame.position), axis=0)
    on_lattice = np.abs(indices - voxels).max(initial=0) <= ON_LATTICE_VOXELS and np.abs(axes).sum() < 2.1
    if not (in_scan and on_lattice):
        raise UserError(f"{path} is not on its scan's grid. Give the series that it was drawn on.")
    drawn[tuple(voxels.T)] = True


def _stacked(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """Exactly above the lowest frame, if all are nearly so."""
    steps, positions = _steps(frames[0]), np.array([frame.position for frame in frames])
    aside = (positions - positions[np.argmin(positions @ np.cross(*steps))]) @ np.linalg.pinv(steps)
    if np.abs(aside).max() > STACKED_VOXELS:
        return frames
    return tuple(replace(one, position=tuple(at)) for one, at in zip(frames, positions - aside @ steps, strict=True))


def _own_grid(path: Path, dataset: "Dataset", frames: tuple[Frame, ...]) -> Volume:
    """Empty frames are often left out, so the step is the least that is stated or seen."""
    normal = np.cross(*np.reshape(frames[0].orientation, (2, 3)))
    positions = np.array(sorted((frame.position for frame in frames), key=lambda position: normal @ position))
    levels = np.unique((positions @ normal).round(2))
    shared = (dataset.get("SharedFunctionalGroupsSequence") or [{}])[0]
    stated = (shared.get("PixelMeasuresSequence") or [{}])[0].get("SpacingBetweenSlices")
    step = min([*np.diff(levels), *([abs(float(stated))] if stated else [])], default=frames[0].thickness or 1)
    count = round(np.ptp(levels) / step) + 1
    along = (positions[-1] - positions[0]) / (count - 1) if count > 1 else step * normal
    shape = checked_shape(path, (*frames[0].size, count), least=1)
    affine = LPS_TO_RAS @ from_matvec(np.c_[_steps(frames[0]).T, along], positions[0])
    return Volume(np.broadcast_to(np.uint8(0), shape), checked_affine(path, affine, shape))
