"""The measures of each named part of the aorta, and of the iliac arteries."""

from typing import Any

import numpy as np

from ...io.volume import Volume
from ..result import Unmeasurable, entry, missing
from .calcium import calcium_by_station
from .labels import Labels
from .landmarks import Landmarks
from .structure import NO_BIFURCATION, Stretch
from .tracing.sections import BRANCH_RADIUS_MM, cut
from .vessels import ILIACS, TRUNK, Vessel

SEGMENTS = ("thoracic", "abdominal", "suprarenal", "infrarenal", *ILIACS)
TOO_LITTLE = "The mask holds too little of it."
NO_SCAN = "Calcium is found in the scan, and none was given."
CLIPPED = "The scan's values were clipped below the brightness of calcium. Measure on the original CT."
UPWARDS = np.array([0.0, 0.0, 1.0])
TAPER_MM = 10  # a mask often tapers this far before it ends, which is no stenosis
STEEPEST = np.cos(np.radians(60))  # an axial slice runs along a vessel that leans more


def measure_segments(
    vessels: dict[str, Vessel], landmarks: Landmarks, labels: Labels, scan: Volume | None, z_range: tuple[float, float]
) -> dict[str, Any]:
    calcium = scan and calcium_by_station(vessels, labels.outer, scan)
    limits = landmarks.limits() | dict.fromkeys(ILIACS, (-np.inf, np.inf))
    segments: dict[str, Any] = {}
    for name in SEGMENTS:
        vessel = vessels.get(name if name in ILIACS else TRUNK)
        try:
            if vessel is None:
                raise Unmeasurable(TOO_LITTLE if landmarks.bifurcation else NO_BIFURCATION)
            if name not in limits:
                raise Unmeasurable("Nothing shows where the renal arteries are.")
            stretch = Stretch.within(vessel.outer, z_range).part(*limits[name])
            if vessel.outer.whole.any() and not vessel.outer.whole[stretch.stations].any():
                raise Unmeasurable(TOO_LITTLE)
        except Unmeasurable as reason:
            segments[name] = reason
        else:
            deposits = _total(calcium[vessel.name][stretch.stations]) if calcium else Unmeasurable(NO_SCAN)
            segments[name] = entry(_measure(vessel, stretch) | {"calcium_mm3": deposits})
    return segments


def _total(calcium_mm3: np.ndarray) -> float | Unmeasurable:
    return Unmeasurable(CLIPPED) if np.isnan(calcium_mm3).any() else float(calcium_mm3.sum())


def _measure(vessel: Vessel, stretch: Stretch) -> dict[str, Any]:
    return {
        **stretch.diameter_measures(),
        **_short_axes(vessel, stretch),
        **_axial(vessel, stretch),
        **stretch.course_measures(),
        **({} if vessel.name == TRUNK else {"profile": stretch.profile()}),
    }


def _axial(vessel: Vessel, stretch: Stretch) -> dict[str, Any]:
    widest, keys = stretch.widest_section, ("axial_transverse_mm", "axial_ap_mm")
    section = cut(vessel.field, widest.centroid, UPWARDS, widest.radius, BRANCH_RADIUS_MM)
    if section is None or abs(widest.normal @ UPWARDS) < STEEPEST:
        return missing(keys, "The vessel runs nearly within the axial plane there.")
    return dict(zip(keys, np.ptp(section.wall_without_branches()[:, :2], axis=0), strict=True))


def _short_axes(vessel: Vessel, stretch: Stretch) -> dict[str, Any]:
    """That of the widest section, and the lumen's least, which is 0 in an occlusion.

    Both are taken from the same sections. One that an end face trims, or in which the mask tapers, reads too narrow.
    """
    outer = vessel.outer
    to_ends = np.minimum(
        outer.positions, np.inf if outer.ends_at_bifurcation else outer.positions[-1] - outer.positions
    )
    clear = np.flatnonzero(stretch.stations & outer.whole & (to_ends > TAPER_MM))
    pairs = [(wall, vessel.lumen.sections[index]) for index in clear if (wall := outer.sections[index])]
    widest = max((wall for wall, _ in pairs), key=lambda wall: wall.diameter, default=stretch.widest_section)
    # The lumen is cut in a plane of its own. Of two cuts through a tube, the one that runs more aslant is the wider.
    lumens = [min(lumen.width, wall.width) if lumen else 0.0 for wall, lumen in pairs]
    narrowest = min(lumens) if lumens else Unmeasurable("Every section lies at an end of the mask.")
    return {"short_axis_mm": widest.width, "min_lumen_mm": narrowest}
