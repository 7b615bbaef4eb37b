"""A vessel's measured sections, and which level of one visit's vessel is which of the other's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial import KDTree

from ..morphometry.curves import interpolate, tangents

LONGEST_BRIDGE_MM = 7  # two sections that were dropped at a branch are no gap
FARTHEST_APART_MM = 15  # beyond its own radius, a vessel that lies further from the other is not the same one
SLIDE_SMOOTHING_SECTIONS = 6


@dataclass(frozen=True, eq=False)
class Profile:
    """Sections from the top down. Sizes are NaN at an end face or a gap."""

    positions: np.ndarray
    points: np.ndarray
    diameters: np.ndarray
    radii: np.ndarray

    @classmethod
    def of(cls, part: dict[str, Any] | None) -> "Profile | None":
        """From an entry of ``measurements.json``; None if it has too few sections to follow."""
        stored = (part or {}).get("profile")
        if not stored or np.isfinite(np.array(stored["diameter_mm"], float)).sum() < 3:
            return None
        keys = ("position_mm", "centreline_ras_mm", "diameter_mm", "radius_mm")
        return cls(*(np.array(stored[key], float) for key in keys))

    @cached_property
    def measured(self) -> np.ndarray:
        return np.isfinite(self.diameters)

    @cached_property
    def directions(self) -> np.ndarray:
        return tangents(self.points)

    def point_at(self, positions: np.ndarray | float) -> np.ndarray:
        return interpolate(np.asarray(positions), self.positions, self.points)

    def direction_at(self, position: float) -> np.ndarray:
        return interpolate(np.asarray(position), self.positions, self.directions)

    def diameter_at(self, positions: np.ndarray | float) -> np.ndarray:
        return self._at(self.diameters, positions)

    def radius_at(self, positions: np.ndarray | float) -> np.ndarray:
        return self._at(self.radii, positions)

    def position_of(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The level of each point, which may lie beyond either end, and its distance from the centreline."""
        nearest = KDTree(self.points).query(points)[1]
        offsets, directions = points - self.points[nearest], self.directions[nearest]
        along = np.sum(offsets * directions, axis=-1)
        return self.positions[nearest] + along, np.linalg.norm(offsets - along[..., None] * directions, axis=-1)

    def _at(self, sizes: np.ndarray, positions: np.ndarray | float) -> np.ndarray:
        known = self.positions[self.measured]
        following = np.searchsorted(known, positions).clip(1, len(known) - 1)
        in_gap = (np.diff(known)[following - 1] > LONGEST_BRIDGE_MM) & ~np.isin(positions, known)
        return np.where(in_gap, np.nan, np.interp(positions, known, sizes[self.measured], np.nan, np.nan))


@dataclass(frozen=True, eq=False)
class Levels:
    """``matched`` holds, for each of the later vessel's sections, the same level's position on the earlier one."""

    earlier: Profile
    later: Profile
    matched: np.ndarray
    beside: np.ndarray

    @classmethod
    def between(cls, earlier: Profile, later: Profile, pose: np.ndarray) -> "Levels | None":
        """None if the two do not run side by side anywhere."""
        positions, distances = earlier.position_of(apply_affine(np.linalg.inv(pose), later.points))
        within = (positions >= earlier.positions[0]) & (positions <= earlier.positions[-1])
        beside = within & (distances < FARTHEST_APART_MM + np.nan_to_num(later.radii))
        if beside.sum() < 3:
            return None
        # A vessel stretches little, so how far one has slid along the other changes slowly. Beyond the ends it is held.
        slide = np.interp(later.positions, later.positions[beside], (positions - later.positions)[beside])
        slide = ndimage.gaussian_filter1d(slide, SLIDE_SMOOTHING_SECTIONS, mode="nearest")
        return cls(earlier, later, np.maximum.accumulate(later.positions + slide), beside)

    def to_earlier(self, positions: np.ndarray | float) -> np.ndarray:
        return positions + np.interp(positions, self.later.positions, self.matched - self.later.positions)

    def to_later(self, positions: np.ndarray | float) -> np.ndarray:
        return positions + np.interp(positions, self.matched, self.later.positions - self.matched)

    def change_at(self, positions: np.ndarray) -> np.ndarray:
        """In diameter, at positions on the later vessel. It is NaN where either visit has no section."""
        beside = np.interp(positions, self.later.positions, self.beside) > 0
        change = self.later.diameter_at(positions) - self.earlier.diameter_at(self.to_earlier(positions))
        return np.where(beside, change, np.nan)
