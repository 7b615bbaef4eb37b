"""Where training patches are centred: on what is labelled, and on what looks like it."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..anatomy.body_part import DIRECTIONS
from ..anatomy.landmarks import ENHANCED_HU, cerebral_vessels
from ..io import Volume

CENTRES_PER_POOL = 2000
THICK_MM = 3
DENSEST_CONTRAST_HU = 650
SOFT_HU = (-200, 800)
BLOB_REACH_MM = 4
BLOB_POOLS = (4, 12, 60)  # each takes this many of the roundest spots, so the very roundest are drawn most


def patch_centres(targets: np.ndarray, look_alikes: Sequence[np.ndarray]) -> np.ndarray:
    """Rows of (pool, x, y, z). Each value of ``targets`` is a pool above 0, and each list of flat indices one below."""
    pools = {-number: voxels for number, voxels in enumerate(look_alikes, start=1)}
    marked = np.flatnonzero(targets)
    for value in np.unique(targets.ravel()[marked]):
        pools[int(value)] = marked[targets.ravel()[marked] == value]
    rng = np.random.default_rng(0)
    rows = [np.empty((0, 4), np.int32)]
    for pool, voxels in pools.items():
        chosen = rng.choice(voxels, min(len(voxels), CENTRES_PER_POOL), replace=False)
        rows.append(np.column_stack([np.full(len(chosen), pool), *np.unravel_index(chosen, targets.shape)]))
    return np.concatenate(rows).astype(np.int32)


def bright_and_unlabelled(image: Volume, label: np.ndarray) -> np.ndarray:
    return (image.array > ENHANCED_HU) & (label == 0)


def aneurysm_look_alikes(image: Volume, label: np.ndarray) -> list[np.ndarray]:
    """In a head: the large arteries, the thick bright parts, and the roundest spots."""
    bright = bright_and_unlabelled(image, label)
    vessels = np.flatnonzero(cerebral_vessels(image) & bright)
    hu = image.array.ravel()[vessels]
    large_arteries = vessels[hu >= np.percentile(hu, 80)] if len(hu) else vessels  # they are the brightest
    blobs = roundest_spots(image, label)
    return [large_arteries, _thick_and_bright(image, bright), *(blobs[:count] for count in BLOB_POOLS)]


def _thick_and_bright(image: Volume, bright: np.ndarray) -> np.ndarray:
    """Venous sinuses and marrow: as dense as an aneurysm, and as wide."""
    size = 2 * np.round(THICK_MM / 2 / image.spacing).astype(int) + 1
    return np.flatnonzero(ndimage.minimum_filter(bright & (image.array < DENSEST_CONTRAST_HU), size))


def roundest_spots(image: Volume, label: np.ndarray) -> np.ndarray:
    """Flat indices of unlabelled peaks, by how far they stand out in every direction: calcium, forks and tight bends.

    These pass for small aneurysms, and are too rare to be learnt by chance.
    """
    hu = ndimage.gaussian_filter(image.array.clip(0).astype(np.float32), 1 / image.spacing, truncate=2)
    peaks = np.argwhere((hu == ndimage.maximum_filter(hu, 3)) & (hu > 0.7 * ENHANCED_HU) & (hu < DENSEST_CONTRAST_HU))
    steps = np.round(BLOB_REACH_MM * DIRECTIONS / np.linalg.norm(DIRECTIONS, axis=1)[:, None] / image.spacing)
    around = np.clip(peaks[:, None] + np.r_[steps, -steps].astype(int), 0, np.array(hu.shape) - 1).T
    opposite_means = hu[tuple(around)].reshape(2, len(steps), len(peaks)).mean(0)
    roundness = hu[tuple(peaks.T)] - opposite_means.max(0)
    unlabelled = ~(label[tuple(around)].any(0) | (label[tuple(peaks.T)] > 0))
    shell = image.array[tuple(around)]
    wanted = unlabelled & ((shell > SOFT_HU[0]) & (shell < SOFT_HU[1])).all(0)  # or crumbs of bone would fill the pools
    order = np.argsort(-roundness)
    return np.ravel_multi_index(tuple(peaks[order[wanted[order]]].T), hu.shape)
