"""The measures of each named part of the aorta, and of the iliac arteries."""

from typing import Any

import numpy as np

from ...io.volume import Volume
from ..result import Unmeasurable, entry, missing
from ..vessel.sections import BRANCH_RADIUS_MM, cut
from .calcium import calcium_by_station
from .labels import Labels
from .landmarks import Landmarks
from .structure import NO_BIFURCATION, Stretch
from .vessels import ILIACS, TRUNK, Vessel

SEGMENTS = ("thoracic", "abdominal", "suprarenal", "infrarenal", *ILIACS)
TOO_LITTLE = "The mask holds too little of it."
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
            unknown = Unmeasurable("Calcium is found in the scan, and none was given.")
            deposits = calcium[vessel.name][stretch.stations].sum() if calcium else unknown
            segments[name] = entry(_measure(vessel, stretch) | {"calcium_mm3": deposits})
    return segments


def _measure(vessel: Vessel, stretch: Stretch) -> dict[str, Any]:
    return {
        **stretch.diameter_measures(),
        "short_axis_mm": stretch.widest_section.width,
        **_axial(vessel, stretch),
        **stretch.course_measures(),
        "min_lumen_mm": _narrowest_lumen(vessel, stretch),
        **({} if vessel.name == TRUNK else {"profile": stretch.profile()}),
    }


def _axial(vessel: Vessel, stretch: Stretch) -> dict[str, Any]:
    widest, keys = stretch.widest_section, ("axial_transverse_mm", "axial_ap_mm")
    section = cut(vessel.field, widest.centroid, UPWARDS, widest.radius, BRANCH_RADIUS_MM)
    if section is None or abs(widest.normal @ UPWARDS) < STEEPEST:
        return missing(keys, "The vessel runs nearly within the axial plane there.")
    return dict(zip(keys, np.ptp(section.wall_without_branches()[:, :2], axis=0), strict=True))


def _narrowest_lumen(vessel: Vessel, stretch: Stretch) -> float | Unmeasurable:
    """The least short axis of the lumen's sections, which is 0 in an occlusion."""
    outer = vessel.outer
    to_ends = np.minimum(
        outer.positions, np.inf if outer.ends_at_bifurcation else outer.positions[-1] - outer.positions
    )
    sections = [vessel.lumen.sections[i] for i in np.flatnonzero(stretch.stations & outer.whole & (to_ends > TAPER_MM))]
    widths = [section.width if section else 0.0 for section in sections]
    return min(widths) if widths else Unmeasurable("Every section lies at an end of the mask.")
