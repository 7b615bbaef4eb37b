"""Views of a volume that keep their place in the world."""

import numpy as np
from nibabel import orientations
from nibabel.affines import from_matvec
from numpy.typing import ArrayLike

from .io.volume import Volume

Box = tuple[slice, ...]

ALL_NEIGHBOURS = np.ones((3, 3, 3), bool)


def to_ras_order(volume: Volume) -> Volume:
    """The same voxels, with the axes in the order and sense nearest to RAS."""
    order = orientations.io_orientation(volume.affine)
    affine = volume.affine @ orientations.inv_ornt_aff(order, volume.array.shape)
    return Volume(orientations.apply_orientation(volume.array, order), affine)


def bounding_box(mask: np.ndarray, margin: ArrayLike = 0) -> Box | None:
    """The box around the positive voxels, found without a copy of the array, or None if there are none."""
    plane = mask.max(axis=2, initial=0) > 0
    if not plane.any():
        return None
    x, y = np.flatnonzero(plane.any(axis=1)), np.flatnonzero(plane.any(axis=0))
    z = np.flatnonzero(mask[x[0] : x[-1] + 1, y[0] : y[-1] + 1].max(axis=(0, 1)) > 0)
    sides = zip((x, y, z), np.broadcast_to(margin, 3), mask.shape, strict=True)
    return tuple(slice(max(0, int(at[0] - extra)), min(size, int(at[-1] + 1 + extra))) for at, extra, size in sides)


def crop(volume: Volume, box: Box) -> Volume:
    """The voxels of ``box``, whose slices may have a step."""
    starts, _, steps = np.transpose([part.indices(size) for part, size in zip(box, volume.array.shape, strict=True)])
    return Volume(volume.array[box], volume.affine @ from_matvec(np.diag(steps), starts))
