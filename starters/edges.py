"""Moving a rough outline of a contrast-filled vessel onto its edge in the image."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from custom_components.io import Volume
from custom_components.morphometry.grid import sample

WALL_HU = 40  # the edge lies halfway between the lumen and its wall, whatever is behind the wall
CALCIUM_ABOVE_LUMEN_HU = 120
SEARCH_MM = np.arange(-3.5, 3.6, 0.25)
NEIGHBOURS = 160  # surface points, about a square centimetre, that agree on each move
SMOOTHING_MM = (1.5, 1.5, 2.5)


def signed_distance(mask: np.ndarray) -> np.ndarray:
    """In voxels, and negative inside."""
    return np.where(mask, 0.5 - ndimage.distance_transform_edt(mask), ndimage.distance_transform_edt(~mask) - 0.5)


def refined(scan: Volume, rough: Volume) -> Volume:
    """The signed distance to the vessel's edge. ``rough`` is a mask on a grid of 1 mm along the world's axes."""
    distance = ndimage.gaussian_filter(signed_distance(rough.array), SMOOTHING_MM, mode="nearest")
    for _ in range(3):
        distance = ndimage.gaussian_filter(distance - _moves(scan, Volume(distance, rough.affine)), 1, mode="nearest")
    return Volume(distance, rough.affine)


def _moves(scan: Volume, field: Volume) -> np.ndarray:
    """How far outwards the edge lies. Where calcium or a branch hides it, the neighbouring surface decides."""
    distance, origin = field.array, field.affine[:3, 3]
    cells = np.argwhere(np.abs(distance) < 0.5)
    normals = np.stack([slope[tuple(cells.T)] for slope in np.gradient(distance)], 1)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-6
    points = cells + origin - normals * distance[tuple(cells.T)][:, None]
    profiles = sample(scan, points[:, None] + SEARCH_MM[:, None] * normals[:, None], outside=np.nan)
    _, around = KDTree(points).query(points, NEIGHBOURS)
    lumen_hu = np.median(np.nan_to_num(profiles[:, 0], nan=np.nanmedian(profiles[:, 0]))[around], axis=1)
    outside = profiles < (lumen_hu[:, None] + WALL_HU) / 2
    clear = outside.any(1) & ~outside[:, 0] & (profiles.max(1) < lumen_hu + CALCIUM_ABOVE_LUMEN_HU)
    edges = SEARCH_MM[outside.argmax(1)] - np.diff(SEARCH_MM)[0] / 2
    _, around = KDTree(points[clear]).query(points, NEIGHBOURS)
    moves = np.median(edges[clear][around], axis=1)
    band = np.argwhere(np.abs(distance) < 8)
    result = np.zeros_like(distance)
    result[tuple(band.T)] = moves[KDTree(cells).query(band)[1]]
    return result
