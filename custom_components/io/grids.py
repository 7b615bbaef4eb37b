"""Which voxel grids are accepted, and how a mask is moved between two descriptions of one grid."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import UserError
from .volume import Volume

MAX_VOXELS = 2**33  # 2048 × 2048 × 2048
MAX_SIDE = 32767  # the most that a NIfTI-1 mask can hold
MIN_SPACING_MM, MAX_SPACING_MM = 0.01, 25.0  # beyond these the header's unit is wrong
MAX_EXTENT_MM = 5000.0
SCANNER = 1  # NIfTI's code for a form in the scanner's coordinates
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

ORIGIN_TOLERANCE_VOXELS = 0.1
# Editors square up directions that are off by 1e-3, which moves the far corner and leaves the origin.
DRIFT_PER_MM, MAX_DRIFT_MM = 2e-3, 1.0


@dataclass(frozen=True, eq=False)
class Forms:
    """A NIfTI file's two placements in millimetres, each with its code. Viewers differ in which they prefer."""

    qform: tuple[np.ndarray | None, int]
    sform: tuple[np.ndarray | None, int]

    @classmethod
    def of(cls, affine: np.ndarray) -> "Forms":
        """A qform cannot hold shear, and ITK opens no sheared file without one. It gets the upright stack of slices."""
        upright, normal = affine.copy(), np.cross(affine[:3, 0], affine[:3, 1])
        upright[:3, 2] = (
            normal * np.sign(normal @ affine[:3, 2]) * np.linalg.norm(affine[:3, 2]) / np.linalg.norm(normal)
        )
        return cls((upright, SCANNER), (affine, SCANNER))


@dataclass(frozen=True, eq=False)
class SliceStream:
    """A file's grid, and its scaled values one (X, Y) slice at a time, so that no wide copy is ever held."""

    shape: tuple[int, int, int]
    affine: np.ndarray
    slices: Iterator[np.ndarray]
    forms: Forms | None = None


def checked_shape(path: Path, dimensions: Sequence[int], *, least: int = 2) -> tuple[int, int, int]:
    """The three spatial sizes that a header claims, less any trailing axes of length 1."""
    sizes = [int(size) for size in dimensions]
    if len(sizes) < 3 or min(sizes[:3]) < least:
        raise UserError(f"{path} is a 2D image ({by(sizes)}), not a volume. Export the whole series as one 3D scan.")
    if any(size != 1 for size in sizes[3:]):
        raise UserError(f"{path} is 4D ({by(sizes)}). Save the one phase that you want as a 3D file.")
    if math.prod(sizes) > MAX_VOXELS or max(sizes) > MAX_SIDE:
        raise UserError(
            f"{path} claims {by(sizes)} voxels, over the limit of {MAX_VOXELS:,} in all and {MAX_SIDE:,} a side. "
            "Crop the scan, or export it again if its header is damaged."
        )
    return sizes[0], sizes[1], sizes[2]


def checked_affine(path: Path, affine: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine[:3, :3])) <= 0.1 * spacing.prod():
        raise UserError(f"{path} has no usable voxel size or directions in its header. Export it again from DICOM.")
    if spacing.min() < MIN_SPACING_MM or spacing.max() > MAX_SPACING_MM or (spacing * shape).max() > MAX_EXTENT_MM:
        raise UserError(
            f"{path} claims {by(shape)} voxels of {by(spacing)} mm; the limits are {MIN_SPACING_MM:g} to "
            f"{MAX_SPACING_MM:g} mm a voxel and {MAX_EXTENT_MM:g} mm a side. Correct the header's spacing or unit."
        )
    return affine


def no_orientation(path: Path, lacking: str) -> UserError:
    return UserError(f"{path} does not say which side is left ({lacking}). Export it again from DICOM.")


def not_greyscale(path: Path) -> UserError:
    return UserError(f"{path} holds several values a voxel (RGB, 4D or complex). Export it as one 3D greyscale volume.")


def by(sizes: Sequence[float] | np.ndarray) -> str:
    return "×".join(f"{size:g}" for size in sizes)


def onto_grid(path: Path, mask: Volume, like: Volume, *, may_be_cropped: bool = False) -> Volume:
    """``mask`` in the voxel order of ``like``. Nothing is interpolated: any other grid is refused."""
    to_like = np.linalg.inv(like.affine) @ mask.affine
    axes = np.rint(to_like[:3, :3])
    corners = np.array(list(itertools.product(*((0, size - 1) for size in mask.array.shape))))
    exact = corners @ to_like[:3, :3].T + to_like[:3, 3]
    snapped = corners @ axes.T
    low, size = snapped.min(axis=0), np.ptp(snapped, axis=0) + 1
    start = np.rint((exact - snapped).mean(axis=0) + low) if may_be_cropped else np.zeros(3)
    error = exact - (snapped - low + start)
    error_mm = error @ like.affine[:3, :3].T
    drift_mm = min(DRIFT_PER_MM * float(np.linalg.norm(size * like.spacing)), MAX_DRIFT_MM)
    advice = "Save the label on its scan's grid, or check that the two belong together."

    fits = (start >= 0) & (start + size <= like.array.shape) if may_be_cropped else size == like.array.shape
    same_axes = np.array_equal(axes @ axes.T, np.eye(3))
    if not (same_axes and fits.all() and np.linalg.norm(error_mm - error_mm[0], axis=1).max() <= 2 * drift_mm):
        raise UserError(
            f"{path} is not on its scan's grid: {by(mask.array.shape)} voxels of {by(mask.spacing)} mm against "
            f"{by(like.array.shape)} of {by(like.spacing)} mm, or other directions or position. {advice}"
        )
    distance_mm = np.linalg.norm(error_mm, axis=1).max()
    anchored = np.abs(error).max(axis=1).min() <= ORIGIN_TOLERANCE_VOXELS
    if not (may_be_cropped or anchored) or distance_mm > drift_mm + ORIGIN_TOLERANCE_VOXELS * like.spacing.min():
        raise UserError(f"{path} is shifted by {distance_mm:.2f} mm from its scan. {advice}")

    array = mask.array.transpose(np.abs(axes).argmax(axis=1))
    array = np.flip(array, tuple(np.flatnonzero(axes.sum(axis=1) < 0)))
    if array.shape == like.array.shape:
        return Volume(np.asfortranarray(array), like.affine)
    whole = np.zeros(like.array.shape, array.dtype, order="F")
    whole[tuple(slice(int(first), int(first + count)) for first, count in zip(start, size, strict=True))] = array
    return Volume(whole, like.affine)
