"""The measures of one tubular structure: the lumen, or the lumen with its thrombus."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from trimesh import Trimesh

from ..io.volume import Volume
from .centreline import trace_trunk
from .result import Unmeasurable, missing
from .surface import MIN_VOXELS, TOO_SMALL, level_surface, smooth_field, undulation_index
from .tree import VesselTree
from .trunk import Trunk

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


@dataclass(eq=False)
class Structure:
    """``span`` is the measured stretch of the trunk, and ``widest`` the index of its section of greatest diameter."""

    measures: dict[str, Any]
    surface: Trimesh | None = None
    tree: VesselTree | None = None
    trunk: Trunk | None = None
    span: tuple[float, float] = (0.0, 0.0)
    widest: int = 0


def absent(reason: str) -> Structure:
    return Structure(missing(("volume_mm3", *SURFACE_KEYS, *TRUNK_KEYS), reason))


def measure_structure(whole: Volume, part: Volume, volume_mm3: float, z_range: tuple[float, float]) -> Structure:
    """Measure ``part``, the voxels of ``whole`` within ``z_range``. Landmarks are sought in all of ``whole``."""
    if np.count_nonzero(part.array) < MIN_VOXELS:
        return Structure({**absent(TOO_SMALL).measures, "volume_mm3": volume_mm3})
    field = smooth_field(whole)
    surface = level_surface(field if np.array_equal(part.array, whole.array) else smooth_field(part))
    shape = {"volume_mm3": volume_mm3, "surface_mm2": surface.area, "undulation_index": undulation_index(surface)}
    try:
        tree = VesselTree(field)
        trunk = trace_trunk(field, tree)
        span = _span(trunk, z_range)
        measured = (trunk.positions >= span[0]) & (trunk.positions <= span[1]) & np.isfinite(trunk.diameters)
        if not measured.any():
            raise Unmeasurable("No section of the trunk lies in the measured range.")
    except Unmeasurable as reason:
        return Structure({**shape, **missing(TRUNK_KEYS, reason)}, surface)
    widest = int(np.argmax(np.where(measured, trunk.diameters, 0)))
    return Structure({**shape, **_trunk_measures(trunk, span, measured, widest)}, surface, tree, trunk, span, widest)


def _span(trunk: Trunk, z_range: tuple[float, float]) -> tuple[float, float]:
    positions = np.linspace(0, trunk.positions[-1], 20 * len(trunk.points))
    heights = trunk.point_at(positions)[:, 2]
    within = positions[(heights >= z_range[0]) & (heights <= z_range[1])]
    if within.size < 2:
        raise Unmeasurable("The trunk does not pass through the measured range.")
    return within[0], within[-1]


def _trunk_measures(trunk: Trunk, span: tuple[float, float], measured: np.ndarray, widest: int) -> dict[str, Any]:
    section = trunk.sections[widest]
    assert section is not None
    positions, radii = trunk.positions, trunk.radii
    ends = trunk.point_at(np.array(span))
    whole = measured & trunk.whole
    shown = (positions >= span[0]) & (positions <= span[1])
    trusted = trunk.whole | (np.arange(len(positions)) == widest)
    measures = {
        "length_mm": span[1] - span[0],
        "tortuosity": (span[1] - span[0]) / np.linalg.norm(ends[1] - ends[0]),
        "max_radius_mm": radii[measured].max(),
        "mean_radius_mm": radii[whole].mean() if whole.any() else Unmeasurable("Every section meets an end face."),
        "max_diameter_mm": section.diameter,
        "max_diameter_ends_ras_mm": section.chord,
        "max_diameter_normal_ras": section.normal,
        "max_diameter_position_mm": positions[widest],
        "max_diameter_above_bifurcation_mm": positions[-1] - positions[widest],
        "bifurcation_ras_mm": trunk.points[-1],
        "profile": {
            "position_mm": positions[shown],
            "diameter_mm": np.where(trusted, trunk.diameters, np.nan)[shown],
            "radius_mm": np.where(trusted, radii, np.nan)[shown],
            "centreline_ras_mm": trunk.points[shown],
        },
    }
    if not trunk.ends_at_bifurcation:
        keys = ("max_diameter_above_bifurcation_mm", "bifurcation_ras_mm")
        measures.update(missing(keys, "No iliac bifurcation was found."))
    return measures
