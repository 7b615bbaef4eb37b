"""The aortic trunk: a centreline with its sections."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...curves import arc_length, interpolate
from .sections import Section


@dataclass(frozen=True, eq=False)
class Trunk:
    """Evenly spaced ``points`` from the top down, each with its section (None in a gap).

    ``whole`` is False where the section is missing, or runs into an end face.
    """

    points: np.ndarray
    sections: list[Section | None]
    whole: np.ndarray
    starts_at_arch: bool
    ends_at_bifurcation: bool

    @cached_property
    def positions(self) -> np.ndarray:
        return arc_length(self.points)

    @cached_property
    def diameters(self) -> np.ndarray:
        return np.array([section.diameter if section else np.nan for section in self.sections])

    @cached_property
    def radii(self) -> np.ndarray:
        return np.array([section.radius if section else np.nan for section in self.sections])

    def with_radii(self) -> np.ndarray:
        """Rows of x, y, z and radius. Where a section is not whole, its neighbours give the radius."""
        known = self.whole if self.whole.any() else np.isfinite(self.radii)
        return np.c_[self.points, np.interp(self.positions, self.positions[known], self.radii[known])]

    def point_at(self, positions: np.ndarray) -> np.ndarray:
        """The points at these distances down the centreline."""
        return interpolate(positions, self.positions, self.points)
