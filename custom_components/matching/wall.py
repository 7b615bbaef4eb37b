"""How far each place on the later wall lies outside the earlier one."""

import numpy as np
from nibabel.affines import apply_affine
from scipy.spatial import KDTree
from trimesh import Trimesh

from ..morphometry.curves import interpolate, smooth
from .aorta import END_MARGIN_MM, AortaComparison
from .profile import Levels

UNCHANGED_MM = 1.0  # where the diameter changes by less, a shift of the centreline is movement and not growth
DRIFT_SMOOTHING_SECTIONS = 5.0
BRANCH_MM = 3  # a wall this far beyond its section's reach belongs to a branch


def outward_mm(earlier: Trimesh, points: np.ndarray) -> np.ndarray:
    """The distance of the points from a closed surface: positive outside it, and negative within."""
    nearest = KDTree(earlier.triangles_center).query(points)[1]
    return np.sum((points - earlier.triangles_center[nearest]) * earlier.face_normals[nearest], axis=1)


def aortic_wall_growth(comparison: AortaComparison, earlier: Trimesh, points: np.ndarray) -> np.ndarray:
    """At points of the later wall. It is NaN on branches, and where either visit has no section."""
    growth, nearness = np.full(len(points), np.nan), np.full(len(points), np.inf)
    for levels in comparison.levels.values():
        positions, distances = levels.later.position_of(points)
        ends = np.array([levels.later.positions[[0, -1]], levels.to_later(levels.earlier.positions[[0, -1]])])
        own = np.isfinite(levels.change_at(positions)) & (positions > ends[:, 0].max() + END_MARGIN_MM)
        own &= (positions < ends[:, 1].min() - END_MARGIN_MM) & (distances < nearness)
        own &= distances < levels.later.diameter_at(positions) - levels.later.radius_at(positions) / 2 + BRANCH_MM
        if own.any():
            growth[own] = outward_mm(earlier, carried_back(levels, comparison.pose, points[own], positions[own]))
            nearness[own] = distances[own]
    return growth


def carried_back(levels: Levels, pose: np.ndarray, points: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Points at these levels of the later vessel, in the earlier scan.

    The aorta drifts against the spine by a millimetre or two, which would show as growth on one side. That drift is
    taken from the stretches that have not changed, so that a sac which grows to one side still shows as such.
    """
    back, later = np.linalg.inv(pose), levels.later
    change = levels.change_at(later.positions)
    drift = levels.earlier.point_at(levels.matched) - apply_affine(back, later.points)
    weights = np.nan_to_num(1 / (1 + (change / UNCHANGED_MM) ** 4))
    steady = smooth(drift, DRIFT_SMOOTHING_SECTIONS, weights)
    return apply_affine(back, points) + interpolate(positions, later.positions, steady)
