"""Where a series' slices lie, and the regular grid that stands for them.

Only the headers' positions count: never file names, instance numbers or the nominal slice spacing.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...errors import UserError
from ..grids import LPS_TO_RAS, checked_affine, checked_shape
from ..hounsfield import AIR_HU
from ..source import Source, damaged
from .headers import Frame, read_header

ORIENTATION_TOLERANCE = 2e-3
SPACING_TOLERANCE = 2e-4  # relative: a tenth of a pixel across 512
SAME_POSITION_MM = 0.02
REGULAR_WITHIN_VOXELS = 0.1  # headers round their positions, some to two decimals
REGULAR_WITHIN_MM = 0.1
GAP_FACTOR = 1.5
GAP_NEIGHBOURS = 3  # so that two gaps in a row do not excuse each other
LISTED_GAPS = 3


@dataclass(frozen=True, eq=False)
class Stack:
    """A series in slice order. Gantry tilt stays in ``affine`` as shear, so an even series is never resampled."""

    frames: list[list[Frame]]
    """The frames at each position. More than one must turn out to be copies."""
    shape: tuple[int, int, int]
    affine: np.ndarray
    origins: np.ndarray
    """(slices, 3): each slice's first pixel, as an index into the grid."""
    is_regular: bool

    @property
    def stored_shape(self) -> tuple[int, int, int]:
        return self.shape[0], self.shape[1], len(self.frames)

    def to_grid(self, stored: np.ndarray) -> np.ndarray:
        """Hounsfield units on the grid, interpolated linearly between the two nearest slices."""
        if self.is_regular:
            return stored
        grid = np.empty(self.shape, np.int16, order="F")
        places = np.interp(np.arange(self.shape[2]), self.origins[:, 2], np.arange(len(self.frames)))
        for index, place in enumerate(places):
            first = min(int(place), len(self.frames) - 2)
            below, above = (
                _shifted(stored[:, :, k].astype(np.float32), self.origins[k, :2], order=1, fill=AIR_HU)
                for k in (first, first + 1)
            )
            grid[:, :, index] = np.rint(below + (place - first) * (above - below))
        return grid

    def mask_to_grid(self, stored: np.ndarray) -> np.ndarray:
        """A mask on the original slices, taken to the grid by nearest neighbour."""
        if self.is_regular:
            return stored
        nearest = np.abs(np.arange(self.shape[2])[:, None] - self.origins[:, 2]).argmin(axis=1)
        return np.stack([_shifted(stored[:, :, k], self.origins[k, :2], order=0, fill=0) for k in nearest], axis=-1)

    def to_slices(self, mask: np.ndarray) -> np.ndarray:
        """A mask on the grid, taken back to the original slices by nearest neighbour."""
        if self.is_regular:
            return mask
        nearest = np.rint(self.origins[:, 2]).astype(int).clip(0, self.shape[2] - 1)
        planes = [
            _shifted(mask[:, :, k], -at[:2], order=0, fill=0) for k, at in zip(nearest, self.origins, strict=True)
        ]
        return np.stack(planes, axis=-1)


def _shifted(plane: np.ndarray, pixels: np.ndarray, *, order: int, fill: int) -> np.ndarray:
    if np.abs(pixels).max() <= REGULAR_WITHIN_VOXELS:
        return plane
    from scipy import ndimage

    return ndimage.shift(plane, pixels, order=order, mode="grid-constant", cval=fill)


def same_orientation(one: Frame, other: Frame) -> bool:
    return all(abs(a - b) <= ORIENTATION_TOLERANCE for a, b in zip(one.orientation, other.orientation, strict=True))


def read_stack(source: Source) -> Stack:
    frames = _frames(source)
    first = frames[0]
    in_plane = np.reshape(first.orientation, (2, 3)).T
    normal = first.normal
    if not abs(np.linalg.norm(normal) - 1) < 0.01 or not np.isfinite([frame.position for frame in frames]).all():
        raise UserError(f"{source.path} has no valid slice orientation or positions. Export the series again.")
    slices = _by_position(frames, normal)
    shape = checked_shape(source.path, (*first.size, len(slices)))
    positions = np.array([copies[0].position for copies in slices])
    steps = np.diff(positions @ normal)
    _refuse_gaps(source.path, [copies[0] for copies in slices], steps)

    affine = np.eye(4)
    affine[:3] = np.column_stack([in_plane * first.spacing, (positions[-1] - positions[0]) / len(steps), positions[0]])
    checked_affine(source.path, affine, shape)
    origins = np.linalg.solve(affine[:3, :3], (positions - positions[0]).T).T
    error = np.abs(origins - np.outer(np.arange(len(slices)), (0, 0, 1))).max(axis=0)
    is_regular = bool(error.max() <= REGULAR_WITHIN_VOXELS and error[2] * steps.mean() <= REGULAR_WITHIN_MM)
    if not is_regular:
        scale = _finest_step(steps) / steps.mean()
        affine[:3, 2] *= scale
        origins[:, 2] /= scale
        shape = checked_shape(source.path, (*first.size, round(origins[-1, 2]) + 1))
    return Stack(slices, shape, LPS_TO_RAS @ affine, origins, is_regular)


def _frames(source: Source) -> list[Frame]:
    frames: list[Frame] = []
    for number, file in enumerate(source.files):
        header = read_header(file)
        if header is None or not header.frames:
            raise damaged(file, "DICOM")
        indices = source.frame_indices[number] if source.frame_indices else range(len(header.frames))
        frames += [header.frames[index] for index in indices]
    first = frames[0]
    for frame in frames:
        same_spacing = np.allclose(frame.spacing, first.spacing, rtol=SPACING_TOLERANCE)
        if not (frame.size == first.size and same_spacing and same_orientation(frame, first)):
            raise UserError(
                f"{source.path} has slices that differ in size, pixel spacing or orientation, such as "
                f"{first.file.name} and {frame.file.name}. Export one reconstruction to a folder of its own."
            )
    return frames


def _by_position(frames: list[Frame], normal: np.ndarray) -> list[list[Frame]]:
    slices: list[list[Frame]] = []
    for frame in sorted(frames, key=lambda frame: float(normal @ frame.position)):
        if slices and normal @ np.subtract(frame.position, slices[-1][0].position) <= SAME_POSITION_MM:
            slices[-1].append(frame)
        else:
            slices.append([frame])
    return slices


def _refuse_gaps(path: Path, frames: list[Frame], steps: np.ndarray) -> None:
    gaps = []
    for index, step in enumerate(steps):
        before, after = frames[index : index + 2]
        sides = steps[max(index - GAP_NEIGHBOURS, 0) : index], steps[index + 1 : index + 1 + GAP_NEIGHBOURS]
        usual = [side.min() for side in sides if side.size]
        if usual and step > GAP_FACTOR * max(before.thickness, after.thickness, *usual) + SAME_POSITION_MM:
            gaps.append(f"{describe_position(before)} and {describe_position(after)}")
    if gaps:
        more = f" and in {len(gaps) - LISTED_GAPS} more places" if len(gaps) > LISTED_GAPS else ""
        raise UserError(
            f"{path} has slices missing between {', between '.join(gaps[:LISTED_GAPS])}{more}. "
            "Export the whole series again."
        )


def describe_position(frame: Frame) -> str:
    """The patient coordinate along which the slices advance, as a DICOM viewer shows it."""
    axis = int(np.abs(frame.normal).argmax())
    return f"{'xyz'[axis]} = {round(frame.position[axis], 2):g} mm"


def _finest_step(steps: np.ndarray) -> float:
    """The smallest step that is kept up, and not just the joint between two blocks."""
    sustained = steps[1:][np.isclose(steps[1:], steps[:-1], rtol=0.05)]
    return float(min(np.median(steps), sustained.min(initial=np.inf)))
