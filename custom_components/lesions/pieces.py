"""The 26-connected pieces of a sparse mask, each in a small box of its own."""

from collections.abc import Sequence

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import ArrayLike
from scipy import ndimage

from ..io.volume import Volume
from ..voxels import ALL_NEIGHBOURS, Box, crop, to_ras_order

BLOCK = 8  # voxels; only blocks that hold something are labelled, as a head is nearly all empty
REACH_MM = 1.5  # a click may miss a small lesion by this much


def pieces_of(mask: Volume) -> list[Volume]:
    """Of the positive voxels. Each is a boolean array that knows its place in the world."""
    clusters, _ = ndimage.label(_occupied_blocks(mask.array), ALL_NEIGHBOURS)
    pieces = []
    for number, blocks in enumerate(ndimage.find_objects(clusters), start=1):
        part = crop(mask, tuple(slice(side.start * BLOCK, side.stop * BLOCK) for side in blocks))
        own = (clusters[blocks] == number)[np.ix_(*(np.arange(size) // BLOCK for size in part.array.shape))]
        numbered = Volume(ndimage.label(own & (part.array > 0), ALL_NEIGHBOURS)[0], part.affine)
        for value, box in enumerate(ndimage.find_objects(numbered.array), start=1):
            piece = crop(numbered, box)
            pieces.append(Volume(piece.array == value, piece.affine))
    return pieces


def lesions_of(mask: Volume) -> list[Volume]:
    """The pieces in RAS order, as every report numbers them: largest first, whatever the file's own voxel order."""
    mask = to_ras_order(mask)
    empty_slices_below = np.cumsum(~(mask.array.max(axis=(0, 1), initial=0) > 0))

    def rank(piece: Volume) -> tuple[int, ...]:
        """Of equal pieces, the lower comes first if an empty slice parts them, and else the one further left."""
        first = index_of(mask, piece.affine[:3, 3]) + np.unravel_index(piece.array.argmax(), piece.array.shape)
        return -int(np.count_nonzero(piece.array)), empty_slices_below[first[2]], *first

    return sorted(pieces_of(mask), key=rank)


def _occupied_blocks(array: np.ndarray) -> np.ndarray:
    for axis in np.argsort(np.abs(array.strides))[::-1]:  # the outermost first, where rows lie together in memory
        rows = np.moveaxis(array, axis, 0)
        pooled = rows[::BLOCK] > 0
        for offset in range(1, BLOCK):
            pooled[: len(rows[offset::BLOCK])] |= rows[offset::BLOCK] > 0
        array = np.moveaxis(pooled, 0, axis)
    return array


def places(piece: Volume) -> np.ndarray:
    """The centres of its voxels, (N, 3) in RAS millimetres."""
    return apply_affine(piece.affine, np.argwhere(piece.array))


def centroid_index(piece: Volume) -> list[float]:
    """The mean index of its voxels. It needs no list of them, which for a large piece would take gigabytes."""
    counts = [piece.array.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    return [np.average(np.arange(len(count)), weights=count) for count in counts]


def point_in(piece: Volume) -> np.ndarray:
    """The centre of the voxel nearest to its centroid, which may itself lie outside a curved piece."""
    points = places(piece)
    return points[np.linalg.norm(points - points.mean(0), axis=1).argmin()]


def index_of(volume: Volume, ras_mm: ArrayLike) -> np.ndarray:
    return np.rint(apply_affine(np.linalg.inv(volume.affine), ras_mm)).astype(int)


def box_of(piece: Volume, whole: Volume, margin: ArrayLike = 0) -> Box:
    """Where a piece lies in a volume on the same grid."""
    start = index_of(whole, piece.affine[:3, 3])
    low, high = np.maximum(0, start - margin), np.minimum(whole.array.shape, start + piece.array.shape + margin)
    return tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))


def values_at(volume: Volume, ras_mm: ArrayLike) -> np.ndarray:
    """Those of the nearest voxels, and 0 outside the volume."""
    index = np.atleast_2d(index_of(volume, ras_mm))
    inside = ((index >= 0) & (index < volume.array.shape)).all(1)
    values = np.zeros(len(index), volume.array.dtype)
    values[inside] = volume.array[tuple(index[inside].T)]
    return values


def intersects(piece: Volume, other: Volume) -> bool:
    """Whether the centre of any voxel of ``piece`` lies in a non-zero voxel of ``other``. Their grids may differ."""
    return bool(values_at(other, places(piece)).any())


def piece_at(pieces: Sequence[Volume], ras_mm: ArrayLike) -> Volume | None:
    """The one that holds the point, or else the nearest within ``REACH_MM``."""
    distances = [
        0 if values_at(piece, ras_mm)[0] else np.linalg.norm(places(piece) - ras_mm, axis=1).min() for piece in pieces
    ]
    return pieces[int(np.argmin(distances))] if min(distances, default=np.inf) <= REACH_MM else None
