"""Sacs: the stretches where a vessel is wider than its segment's limit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy.spatial import KDTree

from ...io.volume import Volume
from ..curves import tangents
from ..grid import to_index
from ..result import Unmeasurable, missing
from .labels import THROMBUS
from .landmarks import Landmarks
from .structure import Stretch
from .vessels import ILIACS, TRUNK, Vessel

LIMITS_MM = {"thoracic": 40, "suprarenal": 40, "abdominal": 30, "infrarenal": 30, **dict.fromkeys(ILIACS, 18)}
SAC_KEYS = (
    *("segment", "max_diameter_mm", "max_diameter_ends_ras_mm", "max_diameter_normal_ras", "max_diameter_position_mm"),
    *("volume_mm3", "thrombus_volume_mm3", "length_mm", "limits_mm", "limits_ras_mm", "cut_off"),
)
WALL_MARGIN_MM = 2.0  # a voxel this far outside its section's outline belongs to a branch or another limb
LEAST_DIP_MM = 1.5  # a diameter that falls less below the limit does not part two sacs
SHORTEST_SAC_MM = 4.0  # two sections; one alone that passes the limit by less than that dip is a rough wall
NO_SAC = "No stretch of the abdominal aorta is over the limit for a sac: 30 mm below the renal arteries, 40 mm above."


@dataclass(frozen=True, eq=False)
class Sac:
    """``within`` is all that was measured of the vessel."""

    vessel: str
    segment: str
    stretch: Stretch
    within: Stretch


def find_sacs(vessels: dict[str, Vessel], landmarks: Landmarks, z_range: tuple[float, float]) -> list[Sac]:
    """From the top down, and the iliac ones last."""
    sacs = []
    for name, vessel in vessels.items():
        trunk = vessel.outer
        segments = [landmarks.segment_at(position) if name == TRUNK else name for position in trunk.positions]
        try:
            within = Stretch.within(trunk, z_range)
        except Unmeasurable:
            continue
        for stretch in _over(within, trunk.diameters - [LIMITS_MM[segment] for segment in segments]):
            sacs.append(Sac(name, segments[stretch.widest], stretch, within))
    return sacs


def _over(within: Stretch, excess: np.ndarray) -> list[Stretch]:
    # A section that an end face or a gap cuts short says nothing about where a sac ends, unless it is wide anyway.
    known = within.trunk.whole | (excess >= 0)
    positions, excess, measured = within.trunk.positions[known], excess[known], within.measured[known]
    runs, stretches = np.cumsum(excess < -LEAST_DIP_MM), []
    for run in np.unique(runs[(excess >= 0) & measured]):
        first, last = np.flatnonzero((runs == run) & (excess >= 0))[[0, -1]]
        above, below = [first - 1, first], [last + 1, last]
        start = np.interp(0, excess[above], positions[above]) if first else -np.inf
        end = np.interp(0, excess[below], positions[below]) if last + 1 < len(excess) else np.inf
        stretch = within.part(start - 1e-6, end + 1e-6)
        if stretch.end - stretch.start >= SHORTEST_SAC_MM or excess[first : last + 1].max() >= LEAST_DIP_MM:
            stretches.append(stretch)
    return stretches


def measure_sacs(
    sacs: list[Sac], landmarks: Landmarks, labels: Volume, vessels: dict[str, Vessel], scan_grid: Volume
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Every sac's measures, and those of the widest that reaches the abdominal aorta."""
    measures = [_measure(sac, labels) | {"cut_off": bool(cuts_of(scan_grid, sac))} for sac in sacs]
    top = landmarks.limits()["abdominal"][0]
    abdominal = [one for sac, one in zip(sacs, measures, strict=True) if sac.vessel == TRUNK and sac.stretch.end > top]
    none = missing(SAC_KEYS, NO_SAC if top < vessels[TRUNK].outer.positions[-1] else "The mask ends in the chest.")
    return measures, max(abdominal, key=lambda one: one["max_diameter_mm"], default=none)


def _measure(sac: Sac, labels: Volume) -> dict[str, Any]:
    found = _labels_within(labels, sac.stretch)
    limits = np.array([sac.stretch.start, sac.stretch.end])
    return {
        "segment": sac.segment,
        **sac.stretch.diameter_measures(),
        "volume_mm3": found.size * labels.voxel_mm3,
        "thrombus_volume_mm3": np.count_nonzero(found == THROMBUS) * labels.voxel_mm3,
        "length_mm": limits[1] - limits[0],
        "limits_mm": limits,
        "limits_ras_mm": sac.stretch.trunk.point_at(limits),
    }


def _labels_within(labels: Volume, stretch: Stretch) -> np.ndarray:
    """Those of the voxels that lie between the sections at the stretch's ends."""
    trunk, cells = stretch.trunk, np.argwhere(labels.array)
    points = apply_affine(labels.affine, cells)
    stations = [(index, section) for index, section in enumerate(trunk.sections) if section][::2]
    indices = np.array([index for index, _ in stations])
    reach = np.array([np.linalg.norm(section.outline - trunk.points[i], axis=1).max() for i, section in stations])
    reach = np.maximum.reduce([reach, np.r_[reach[1:], 0], np.r_[0, reach[:-1]]]) + WALL_MARGIN_MM
    own = trunk.points[stretch.stations]
    near = ((points > own.min(axis=0) - reach.max()) & (points < own.max(axis=0) + reach.max())).all(axis=1)
    cells, points = cells[near], points[near]
    distances, nearest = KDTree(trunk.points[indices]).query(points)
    station = indices[nearest]
    along = trunk.positions[station] + np.sum((points - trunk.points[station]) * tangents(trunk.points)[station], 1)
    within = (along >= stretch.start) & (along <= stretch.end) & (distances <= reach[nearest])
    return labels.array[tuple(cells[within].T)]


def cuts_of(scan_grid: Volume, sac: Sac) -> list[str]:
    """Whatever ends the sac before it has narrowed. Every aorta leaves the scan somewhere; that alone is no cut."""
    trunk, cuts = sac.stretch.trunk, []
    at_landmarks = (trunk.starts_at_arch or sac.vessel != TRUNK, trunk.ends_at_bifurcation)
    limits, measured = ((one.start, one.end) for one in (sac.stretch, sac.within))
    for end in (0, -1):
        if limits[end] != measured[end]:
            continue
        if measured[end] != trunk.positions[end]:
            cuts.append("the z range")
        elif not at_landmarks[end]:
            cuts.append("the edge of the scan" if _at_edge(scan_grid, trunk.points[[end]]) else "the end of the mask")
    sections = (trunk.sections[index] for index in np.flatnonzero(sac.stretch.stations))
    if any(section and _at_edge(scan_grid, section.outline) for section in sections):
        cuts.append("the edge of the scan")
    return cuts


def _at_edge(scan_grid: Volume, points: np.ndarray) -> bool:
    index = to_index(scan_grid, points)
    return bool(((index < 0) | (index > np.subtract(scan_grid.array.shape, 1))).any())
