"""Moving scans and masks between grids, through world coordinates alone."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import SimpleITK as sitk
from nibabel.affines import apply_affine
from numpy.typing import ArrayLike

from .io.hounsfield import AIR_HU
from .io.volume import Volume
from .voxels import Box, bounding_box, crop, to_ras_order

SLAB_VOXELS = 2**24  # resampling goes slab by slab, so that a long scan is never copied whole


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, ...]
    affine: np.ndarray

    @classmethod
    def of(cls, volume: Volume) -> "Grid":
        return cls(volume.array.shape, volume.affine)

    def part(self, box: Box) -> "Grid":
        shift = np.eye(4)
        shift[:3, 3] = [side.start for side in box]
        return Grid(tuple(int(side.stop - side.start) for side in box), self.affine @ shift)

    def corners(self) -> np.ndarray:
        """The outer corners of the outermost voxels, in world millimetres."""
        return apply_affine(self.affine, list(product(*((-0.5, size - 0.5) for size in self.shape))))

    def box_around(self, other: "Grid", margin: int = 1) -> Box:
        """The part of this grid that ``other`` overlaps. It may be empty."""
        corners = apply_affine(np.linalg.inv(self.affine), other.corners())
        low = np.clip(np.floor(corners.min(0)).astype(int) - margin, 0, self.shape)
        high = np.clip(np.ceil(corners.max(0)).astype(int) + margin + 1, 0, self.shape)
        return tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))


def ras_grid(volume: Volume, spacing: ArrayLike) -> Grid:
    """The grid along the world's axes that is centred on the volume and covers it."""
    corners, step = Grid.of(volume).corners(), np.broadcast_to(spacing, 3).astype(float)
    # The 0.01 keeps a size of exactly n + 0.5 from rounding differently with the float error of each file format.
    shape = np.maximum(1, np.floor(np.ptp(corners, axis=0) / step + 0.51)).astype(int)
    affine = np.diag([*step, 1.0])
    affine[:3, 3] = corners.mean(0) - step * (shape - 1) / 2
    return Grid(tuple(shape.tolist()), affine)


def interpolate(volume: Volume, grid: Grid, outside: float | None, pool: ArrayLike = 1) -> np.ndarray:
    """Trilinear float32 values on ``grid``, after averaging blocks of ``pool`` voxels.

    Beyond the volume they are ``outside``, or the nearest edge value if that is None.
    """
    factors = np.broadcast_to(pool, 3)
    array = np.pad(volume.array, [(0, -n % k) for n, k in zip(volume.array.shape, factors, strict=True)], mode="edge")
    # SimpleITK sees the axes reversed. Both images keep unit geometry, and the transform does all the mapping.
    image = sitk.GetImageFromArray(array.astype(np.float32, copy=False))
    if factors.max() > 1:
        image = sitk.BinShrink(image, factors[::-1].tolist())
    mapping = np.linalg.inv(volume.affine) @ grid.affine
    transform = sitk.AffineTransform(mapping[2::-1, 2::-1].ravel().tolist(), mapping[2::-1, 3].tolist())
    resampler = sitk.ResampleImageFilter()
    resampler.SetSize([int(size) for size in grid.shape[::-1]])
    resampler.SetTransform(transform)
    resampler.SetDefaultPixelValue(outside or 0)
    resampler.SetUseNearestNeighborExtrapolator(outside is None)
    return sitk.GetArrayFromImage(resampler.Execute(image))


def resample_scan(scan: Volume, grid: Grid) -> Volume:
    """Hounsfield units on ``grid``, with air beyond the scan. Much finer voxels are averaged, not skipped."""
    scan = to_ras_order(scan)
    pool = np.maximum(1, np.floor(np.linalg.norm(grid.affine[:3, :3], axis=0) / scan.spacing + 0.01)).astype(int)
    result = np.full(grid.shape, AIR_HU, np.int16)
    slabs = max(1, scan.array.size // SLAB_VOXELS, result.size // SLAB_VOXELS)
    depth = -(-grid.shape[2] // slabs)
    for start in range(0, grid.shape[2], depth):
        slab = (slice(0, grid.shape[0]), slice(0, grid.shape[1]), slice(start, min(start + depth, grid.shape[2])))
        box = Grid.of(scan).box_around(grid.part(slab), margin=2 * int(pool.max()))
        source = crop(scan, tuple(slice(side.start // k * k, side.stop) for side, k in zip(box, pool, strict=True)))
        if source.array.size:
            result[slab] = np.rint(interpolate(source, grid.part(slab), AIR_HU, pool))
    return Volume(result, grid.affine)


def resample_classes(maps: np.ndarray, affine: np.ndarray, grid: Grid) -> Volume:
    """The most probable class on ``grid``, from maps (C, X, Y, Z) of the probabilities of classes 1 to C.

    Probabilities are interpolated, not labels, so that outlines come back smooth. Only the part of ``grid`` that the
    maps cover is computed.
    """
    result = np.zeros(grid.shape, np.uint8)
    box = grid.box_around(Grid(maps.shape[1:], affine), margin=0)
    length = box[0].stop - box[0].start
    depth = max(1, SLAB_VOXELS * length // max(1, result[box].size))
    for start in range(box[0].start, box[0].stop, depth) if result[box].size else ():
        slab = (slice(start, min(start + depth, box[0].stop)), *box[1:])
        source = Grid(maps.shape[1:], affine).box_around(grid.part(slab))
        if maps[0][source].size:
            slab_maps = [interpolate(crop(Volume(one, affine), source), grid.part(slab), None) for one in maps]
            result[slab] = most_probable(np.stack(slab_maps))
    return Volume(result, grid.affine)


def most_probable(maps: np.ndarray) -> np.ndarray:
    """The class of each voxel, from the probabilities (C, ...) of classes 1 to C. Background has the rest."""
    best = 1 - maps.sum(0)
    classes = np.zeros(best.shape, np.uint8)
    for value, probability in enumerate(maps, start=1):
        classes[probability > best] = value
        best = np.maximum(best, probability)
    return classes


def resample_label(label: Volume, grid: Grid) -> Volume:
    label = to_ras_order(label)
    box = bounding_box(label.array, margin=1)
    if box is None:
        return Volume(np.zeros(grid.shape, np.uint8), grid.affine)
    part = crop(label, box)
    values = np.array(np.union1d(0, part.array[part.array > 0]), np.uint8)
    classes = resample_classes(np.stack([part.array == value for value in values[1:]]), part.affine, grid)
    return Volume(values[classes.array], grid.affine)
