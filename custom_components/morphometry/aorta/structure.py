"""The measures of one tubular structure: the lumen, or the lumen with its thrombus."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from trimesh import Trimesh

from ..result import Unmeasurable, missing
from ..surface import undulation_index
from .tracing.sections import Section
from .tracing.trunk import Trunk

SURFACE_KEYS = ("surface_mm2", "undulation_index")
TRUNK_KEYS = (
    "length_mm",
    "tortuosity",
    "max_radius_mm",
    "mean_radius_mm",
    "max_diameter_mm",
    "max_diameter_ends_ras_mm",
    "max_diameter_normal_ras",
    "max_diameter_position_mm",
    "max_diameter_above_bifurcation_mm",
    "bifurcation_ras_mm",
    "profile",
)
KEYS = ("volume_mm3", *SURFACE_KEYS, *TRUNK_KEYS)
NO_BIFURCATION = "No iliac bifurcation was found."


@dataclass(frozen=True, eq=False)
class Stretch:
    """A trunk between two distances down its centreline. It holds a section."""

    trunk: Trunk
    start: float
    end: float

    def __post_init__(self) -> None:
        if not (self.start < self.end and self.measured.any()):
            raise Unmeasurable("No section of it lies in the measured part of the mask.")

    @classmethod
    def within(cls, trunk: Trunk, z_range: tuple[float, float]) -> "Stretch":
        positions = np.linspace(0, trunk.positions[-1], 20 * len(trunk.points))
        heights = trunk.point_at(positions)[:, 2]
        inside = positions[(heights >= z_range[0]) & (heights <= z_range[1])]
        if inside.size < 2:
            raise Unmeasurable("It does not pass through the measured range.")
        return cls(trunk, inside[0], inside[-1])

    def part(self, start: float, end: float) -> "Stretch":
        return Stretch(self.trunk, max(start, self.start), min(end, self.end))

    @cached_property
    def stations(self) -> np.ndarray:
        return (self.trunk.positions >= self.start) & (self.trunk.positions <= self.end)

    @cached_property
    def measured(self) -> np.ndarray:
        return self.stations & np.isfinite(self.trunk.diameters)

    @cached_property
    def widest(self) -> int:
        return int(np.argmax(np.where(self.measured, self.trunk.diameters, 0)))

    @property
    def widest_section(self) -> Section:
        section = self.trunk.sections[self.widest]
        assert section is not None
        return section

    def course_measures(self) -> dict[str, Any]:
        first, last = self.trunk.point_at(np.array([self.start, self.end]))
        length = self.end - self.start
        return {"length_mm": length, "tortuosity": length / max(float(np.linalg.norm(last - first)), 1e-3)}

    def diameter_measures(self) -> dict[str, Any]:
        return {
            "max_diameter_mm": self.widest_section.diameter,
            "max_diameter_ends_ras_mm": self.widest_section.chord,
            "max_diameter_normal_ras": self.widest_section.normal,
            "max_diameter_position_mm": self.trunk.positions[self.widest],
        }

    def profile(self) -> dict[str, Any]:
        trunk, stations = self.trunk, self.stations
        trusted = trunk.whole | (np.arange(len(stations)) == self.widest)
        return {
            "position_mm": trunk.positions[stations],
            "diameter_mm": np.where(trusted, trunk.diameters, np.nan)[stations],
            "radius_mm": np.where(trusted, trunk.radii, np.nan)[stations],
            "centreline_ras_mm": trunk.points[stations],
        }


def measure_structure(
    volume_mm3: float, surface: Trimesh | Unmeasurable, stretch: Stretch | Unmeasurable
) -> dict[str, Any]:
    if isinstance(surface, Unmeasurable):
        return missing(KEYS, surface) | ({"volume_mm3": volume_mm3} if volume_mm3 else {})
    shape = {"volume_mm3": volume_mm3, "surface_mm2": surface.area, "undulation_index": undulation_index(surface)}
    return shape | (missing(TRUNK_KEYS, stretch) if isinstance(stretch, Unmeasurable) else _trunk_measures(stretch))


def _trunk_measures(stretch: Stretch) -> dict[str, Any]:
    trunk = stretch.trunk
    whole = stretch.measured & trunk.whole
    mean_radius = trunk.radii[whole].mean() if whole.any() else Unmeasurable("Every section meets an end face.")
    from_bifurcation = {
        "max_diameter_above_bifurcation_mm": trunk.positions[-1] - trunk.positions[stretch.widest],
        "bifurcation_ras_mm": trunk.points[-1],
    }
    return {
        **stretch.course_measures(),
        "max_radius_mm": trunk.radii[stretch.measured].max(),
        "mean_radius_mm": mean_radius,
        **stretch.diameter_measures(),
        **(from_bifurcation if trunk.ends_at_bifurcation else missing(from_bifurcation, NO_BIFURCATION)),
        "profile": stretch.profile(),
    }
