"""The change in each segment of an aorta, over the stretch that both visits show."""

from dataclasses import dataclass

import numpy as np

from ..errors import Notice
from ..morphometry.aorta.sacs import LIMITS_MM
from ..morphometry.aorta.segments import SEGMENTS
from ..morphometry.aorta.vessels import ILIACS, TRUNK
from .aorta_pose import aorta_pose
from .change import Change, Comparison, Mismatch, Size, Status, Visit
from .profile import Levels, Profile
from .scatter import Scatter, aorta_scatter

SHORTEST_SEGMENT_MM = 10
END_MARGIN_MM = 5  # a section this near the end of a mask leans, or is cut short
SLAB_MM = 0.5
NOT_SHARED = "The {} scan shows {:.1f} mm where the other has no section, so its widest part was not compared."
UNEVEN = "By area, the diameter has changed by {:+.1f} mm. The rest is a local bulge, or an error in one outline."
SOURCES = ("given", "found", "estimated")  # the most trusted first
# The segments on either side of each landmark, which show where it is when it lies outside the mask.
SIDES = {"diaphragm": ("thoracic", "abdominal"), "lowest_renal": ("suprarenal", "infrarenal")}
Span = tuple[float, float]


@dataclass(frozen=True, eq=False)
class AortaComparison(Comparison):
    """Positions are on the later visit's vessel: of the segments' ``borders``, and of each one's ``widest`` level."""

    levels: dict[str, Levels]
    borders: dict[str, float]
    widest: dict[str, float]
    scatter_mm: float


def compare_aortas(earlier: Visit, later: Visit) -> AortaComparison:
    trunks = _trunk(earlier), _trunk(later)
    pose, likeness, warnings = aorta_pose((earlier, later), trunks)
    if (trunk := Levels.between(*trunks, pose)) is None:
        raise Mismatch("no_shared_stretch", "The scans match, but their masks do not lie side by side. Check both.")
    levels = {TRUNK: trunk}
    for name in ILIACS:
        before, after = (Profile.of(visit.values["segments"][name]) for visit in (earlier, later))
        if before and after and (iliac := Levels.between(before, after, pose)):
            levels[name] = iliac
    borders = {name: at for name in SIDES if (at := _border(name, earlier, later, trunk)) is not None}
    spans, changes, widest = _spans(borders), [], {}
    for name in SEGMENTS:
        vessel = levels.get(name if name in ILIACS else TRUNK)
        scatter = aorta_scatter(earlier, later, is_iliac=name in ILIACS)
        forked = [name not in ILIACS and visit.values["aneurysm"]["bifurcation_found"] for visit in (earlier, later)]
        if vessel and name in spans and (found := _compare(name, vessel, spans[name], all(forked), scatter)):
            change, widest[name] = found
        else:
            change = Change(name, Status.NOT_COMPARED, reason=_why_not(name, earlier, later))
        changes.append(change)
    if not widest:
        raise Mismatch("no_shared_stretch", "The two masks share too little of the aorta to compare.")
    scatter_mm = aorta_scatter(earlier, later).diameter_mm
    return AortaComparison(earlier, later, pose, likeness, changes, warnings, levels, borders, widest, scatter_mm)


def _trunk(visit: Visit) -> Profile:
    if (profile := Profile.of(visit.values["aneurysm"])) is None:
        raise Mismatch("not_measured", f"{visit.case} has no aorta to compare: {visit.values['finding']}.")
    return profile


def _border(name: str, earlier: Visit, later: Visit, trunk: Levels) -> float | None:
    """One level for both visits, or a segment would grow when its landmark was placed elsewhere."""
    marks = [
        (SOURCES.index(mark["source"]), float(onto_later(mark["position_mm"])))
        for visit, onto_later in ((earlier, trunk.to_later), (later, float))
        if (mark := visit.values["landmarks"][name])
    ]
    if marks:
        return float(np.mean([position for rank, position in marks if rank == min(marks)[0]]))
    above, below = (any(visit.values["segments"][side] for visit in (earlier, later)) for side in SIDES[name])
    return None if above == below else np.inf if above else -np.inf


def _spans(borders: dict[str, float]) -> dict[str, Span]:
    spans: dict[str, Span] = dict.fromkeys(ILIACS, (-np.inf, np.inf))
    if (top := borders.get("diaphragm")) is not None:
        spans |= {"thoracic": (-np.inf, top), "abdominal": (top, np.inf)}
        if (renal := borders.get("lowest_renal")) is not None:
            spans |= {"suprarenal": (top, renal), "infrarenal": (max(top, renal), np.inf)}
    return spans


def _compare(name: str, levels: Levels, span: Span, forked: bool, scatter: Scatter) -> tuple[Change, float] | None:
    """The change and the later visit's widest level, or None if too little of the segment is shared."""
    earlier, later = levels.earlier, levels.later
    stations = levels.to_later(earlier.positions), later.positions
    first = max(span[0], max(at[0] for at in stations) + END_MARGIN_MM)
    last = min(span[1], min(at[-1] for at in stations) - END_MARGIN_MM * (not forked))
    if last - first < SHORTEST_SEGMENT_MM:
        return None

    def shared(positions: np.ndarray) -> np.ndarray:
        return positions[(positions >= first) & (positions <= last) & np.isfinite(levels.change_at(positions))]

    # Both are read at the sections of both, or on a sac's flank the one that reached further would seem the wider.
    sections, slabs = shared(np.concatenate(stations)), shared(np.arange(first, last, SLAB_MM))
    if len(slabs) * SLAB_MM < SHORTEST_SEGMENT_MM or not len(sections):
        return None
    before, after = earlier.diameter_at(levels.to_earlier(sections)), later.diameter_at(sections)
    thickness = levels.to_earlier(slabs + SLAB_MM / 2) - levels.to_earlier(slabs - SLAB_MM / 2)
    before_mm3 = float(np.sum(np.pi * earlier.radius_at(levels.to_earlier(slabs)) ** 2 * thickness))
    after_mm3 = float(np.sum(np.pi * later.radius_at(slabs) ** 2 * SLAB_MM))
    warnings = [
        Notice("widest_not_shared", NOT_SHARED.format(when, widest))
        for when, widest, compared in (
            ("earlier", _widest_in(span, stations[0], earlier), before.max()),
            ("later", _widest_in(span, stations[1], later), after.max()),
        )
        if widest > max(compared + scatter.diameter_mm, LIMITS_MM[name])
    ]
    equal_area = 2 * (later.radius_at(sections).max() - earlier.radius_at(levels.to_earlier(sections)).max())
    if abs(after.max() - before.max() - equal_area) > scatter.diameter_mm:
        warnings.append(Notice("uneven_change", UNEVEN.format(equal_area)))
    change = Change(
        name,
        Status.COMPARED,
        Size(float(before.max()), before_mm3),
        Size(float(after.max()), after_mm3),
        scatter_mm=scatter.diameter_mm,
        scatter_mm3=scatter.volume_share * before_mm3,
        shared_length_mm=len(slabs) * SLAB_MM,
        same_level_from_mm=float(before[after.argmax()]),
        equal_area_change_mm=float(equal_area),
        warnings=tuple(warnings),
    )
    return change, float(sections[after.argmax()])


def _widest_in(span: Span, positions: np.ndarray, profile: Profile) -> float:
    """Of one visit alone, whether the other shows that level or not."""
    first, last = max(span[0], positions[0] + END_MARGIN_MM), min(span[1], positions[-1] - END_MARGIN_MM)
    return float(profile.diameters[(positions >= first) & (positions <= last) & profile.measured].max(initial=0))


def _why_not(name: str, earlier: Visit, later: Visit) -> str:
    lacking = [visit for visit in (earlier, later) if not visit.values["segments"][name]]
    if not lacking:
        return f"The two scans share under {SHORTEST_SEGMENT_MM} mm of it."
    where = "either scan" if len(lacking) > 1 else "the earlier scan" if lacking[0] is earlier else "the later scan"
    return f"It was not measured in {where}. {lacking[0].values['segments']['reasons'][name]}"
