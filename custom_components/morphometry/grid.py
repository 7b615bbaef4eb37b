"""Pad, thin and sample volumes without losing their place in the world."""

from itertools import product

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage, sparse

from ..io.volume import Volume
from ..voxels import Box, crop


def every(volume: Volume, steps: np.ndarray) -> Volume:
    """A view of every ``steps``-th voxel along each axis."""
    return crop(volume, tuple(slice(None, None, int(step)) for step in steps))


def pad(volume: Volume, widths: np.ndarray) -> Volume:
    """Add ``widths`` zeros at both ends of each axis."""
    return Volume(np.pad(volume.array, np.c_[widths, widths]), volume.affine @ from_matvec(np.eye(3), -widths))


def to_index(volume: Volume, points: np.ndarray) -> np.ndarray:
    return apply_affine(np.linalg.inv(volume.affine), points)


def sample(volume: Volume, points: np.ndarray, *, order: int = 1, outside: float = 0.0) -> np.ndarray:
    """Interpolate at RAS ``points`` (..., 3)."""
    index = np.moveaxis(to_index(volume, points), -1, 0)
    return ndimage.map_coordinates(volume.array, index, np.float32, order, mode="grid-constant", cval=outside)


def world_bounds(volume: Volume) -> np.ndarray:
    """The lowest and highest RAS coordinates (2, 3) that the voxels cover."""
    corners = apply_affine(volume.affine, list(product(*((-0.5, size - 0.5) for size in volume.array.shape))))
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def box_around(volume: Volume, points: np.ndarray, margin_mm: float) -> Box:
    """The voxels within the margin of the box around RAS ``points``."""
    index, margin = to_index(volume, points), margin_mm / volume.spacing
    low, high = np.maximum(index.min(axis=0) - margin, 0), np.maximum(index.max(axis=0) + margin + 1, 1)
    return tuple(map(slice, low.astype(int), np.ceil(high).astype(int)))


def resample(volume: Volume, bounds: np.ndarray, step_mm: float, *, order: int = 1, outside: float = 0.0) -> Volume:
    """Interpolate on an isotropic grid along the RAS axes that covers ``bounds`` (2, 3)."""
    affine = from_matvec(np.eye(3) * step_mm, bounds[0])
    shape = tuple(np.ceil((bounds[1] - bounds[0]) / step_mm).astype(int) + 1)
    mapping = np.linalg.inv(volume.affine) @ affine
    array = ndimage.affine_transform(
        volume.array, mapping, output_shape=shape, output=np.float32, order=order, mode="grid-constant", cval=outside
    )
    return Volume(array, affine)


def cell_graph(mask: np.ndarray, slowness: np.ndarray) -> sparse.csr_matrix:
    """The cells of ``mask`` in ``argwhere``'s order, each joined to its 26 neighbours at length times ``slowness``."""
    cells = np.argwhere(mask) + 1
    numbers = np.full(np.add(mask.shape, 2), -1, np.int32)
    numbers[tuple(cells.T)] = np.arange(len(cells))
    edges = []
    for offset in list(product((-1, 0, 1), repeat=3))[:13]:
        neighbours = numbers[tuple((cells + offset).T)]
        starts = np.flatnonzero(neighbours >= 0)
        ends = neighbours[starts]
        edges.append((np.linalg.norm(offset) * (slowness[starts] + slowness[ends]) / 2, starts, ends))
    costs, starts, ends = map(np.concatenate, zip(*edges, strict=True))
    return sparse.csr_matrix((costs, (starts, ends)), shape=(len(cells),) * 2)


def plane_axes(normal: np.ndarray) -> np.ndarray:
    """Two unit vectors (2, 3) that span the plane perpendicular to the unit vector ``normal``."""
    first = np.eye(3)[np.argmin(np.abs(normal))]
    first = unit(first - (first @ normal) * normal)
    return np.array([first, np.cross(normal, first)])


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale to length 1 along the last axis; a zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
