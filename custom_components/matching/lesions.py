"""Pairing the lesions of two registered heads, and naming those that are new or have vanished."""

from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..errors import Notice
from ..io.volume import Volume
from ..morphometry.grid import to_index
from .change import CHECK_VISITS, Change, Comparison, Mismatch, Size, Status, Visit
from .head_scans import register_heads
from .scatter import lesion_scatter

LEAST_LIKENESS = 0.6  # different heads were at most 0.51 alike
SLACK_MM = 2  # what registration and a sac's own shift may add to the distance at which two lesions touch
CUT_OFF = "The edge of a scan cuts it, so a change in size could be one in coverage."
CROWDED = Notice(
    "pairing_uncertain", "It touches more than one lesion of the other scan, so it may have split or merged."
)
Lesion = dict[str, Any]


@dataclass(frozen=True, eq=False)
class LesionComparison(Comparison):
    """``names`` has the N of ``lesion_N`` for each number in the later report. ``last_name`` is the highest yet."""

    names: dict[int, int]
    last_name: int


def compare_lesions(earlier: Visit, later: Visit, previous: Comparison | None = None) -> LesionComparison:
    """With the patient's ``previous`` comparison, a lesion keeps its name from visit to visit."""
    if earlier.scan is None or later.scan is None:
        raise ValueError("Heads are registered by their scans, so both visits must have one.")
    for visit in (earlier, later):
        if "wrong_body_part" in visit.values.get("warning_codes", ()):
            raise Mismatch("not_measured", f"{visit.case} has no head to compare: {visit.values['finding']}.")
    pose, likeness = register_heads(earlier.scan, later.scan)
    if likeness < LEAST_LIKENESS:
        raise Mismatch(
            "not_alike",
            f"The scans do not match: their bones and vessels are {likeness:.2f} alike, and one patient's are at least "
            f"{LEAST_LIKENESS}. They may be of different patients, or share too little of the head. {CHECK_VISITS}",
        )
    before, after = earlier.values["lesions"], later.values["lesions"]
    partners, touching = pair_lesions(before, after, pose)
    known, last_name = _names_so_far(earlier, previous)
    fresh, voxel_mm = count(last_name + 1), float(max(earlier.scan.spacing.max(), later.scan.spacing.max()))
    changes, names = {}, {}
    for index, lesion in enumerate(before):
        name = known.get(lesion["number"]) or next(fresh)
        if (partner := partners.get(index)) is None:
            change, crowded = _lone(lesion, Status.VANISHED, later, pose), touching[index].any()
        else:
            change, names[after[partner]["number"]] = _paired(lesion, after[partner], voxel_mm), name
            crowded = _shares_a_partner(touching, partners, index)
        changes[name] = replace(change, warnings=(CROWDED,) * bool(crowded))
    for index, lesion in enumerate(after):
        if index not in partners.values():
            name = names[lesion["number"]] = next(fresh)
            change = _lone(lesion, Status.NEW, earlier, np.linalg.inv(pose))
            changes[name] = replace(change, warnings=(CROWDED,) * bool(touching[:, index].any()))
    named = [replace(changes[name], target=f"lesion_{name}") for name in sorted(changes)]
    return LesionComparison(earlier, later, pose, likeness, named, [], names, next(fresh) - 1)


def pair_lesions(before: list[Lesion], after: list[Lesion], pose: np.ndarray) -> tuple[dict[int, int], np.ndarray]:
    """Each earlier lesion's partner by index, and which lesions (before, after) are near enough to be one."""
    centres = [np.reshape([lesion["centroid_ras_mm"] for lesion in part], (-1, 3)) for part in (before, after)]
    radii = [np.array([_radius(lesion) for lesion in part]) for part in (before, after)]
    apart = cdist(apply_affine(pose, centres[0]), centres[1]) / (np.add.outer(*radii) + SLACK_MM)
    # Of two near lesions, the one of like size is the likelier: a speck beside a sac must not take its place.
    unlike = np.abs(np.subtract.outer(*radii)) / np.add.outer(*radii)
    rows, columns = linear_sum_assignment(np.where(apart < 1, apart + unlike, 2))
    return {
        int(row): int(column) for row, column in zip(rows, columns, strict=True) if apart[row, column] < 1
    }, apart < 1


def _shares_a_partner(touching: np.ndarray, partners: dict[int, int], index: int) -> bool:
    """Whether a lesion with no partner of its own touches either of this pair."""
    lone_after = set(np.flatnonzero(touching[index])) - set(partners.values())
    return bool(lone_after or set(np.flatnonzero(touching[:, partners[index]])) - set(partners))


def _names_so_far(earlier: Visit, previous: Comparison | None) -> tuple[dict[int, int], int]:
    """After a pair that could not be compared, nobody knows which lesion is which, so all get new names."""
    if not isinstance(previous, LesionComparison):
        return {}, 0
    return previous.names if previous.later.case == earlier.case else {}, previous.last_name


def _radius(lesion: Lesion) -> float:
    """Of the ball of equal volume, which even a speck has."""
    return float(np.cbrt(3 * lesion["volume_mm3"] / (4 * np.pi)))


def _size(lesion: Lesion) -> Size:
    return Size(lesion["max_diameter_mm"], lesion["volume_mm3"], lesion["number"])


def _paired(before: Lesion, after: Lesion, voxel_mm: float) -> Change:
    if before["cut_off"] or after["cut_off"]:
        return Change(
            "", Status.NOT_COMPARED, Size(lesion=before["number"]), Size(lesion=after["number"]), reason=CUT_OFF
        )
    reason = before["reasons"].get("max_diameter_mm") or after["reasons"].get("max_diameter_mm")
    scatter = lesion_scatter(voxel_mm, max(before["volume_mm3"], after["volume_mm3"]))
    return Change("", Status.COMPARED, _size(before), _size(after), *scatter, reason=reason)


def _lone(lesion: Lesion, status: Status, other: Visit, onto_other: np.ndarray) -> Change:
    """A lesion is new, or has vanished, only if the other scan could have shown it."""
    assert other.scan is not None
    sizes, when = ((Size(), _size(lesion)), "earlier") if status == Status.NEW else ((_size(lesion), Size()), "later")
    if not _shows(other.scan, apply_affine(onto_other, lesion["centroid_ras_mm"]), _radius(lesion)):
        return Change("", Status.NOT_COMPARED, *sizes, reason=f"It lies outside the {when} scan, or at its edge.")
    if other.is_plain:
        return Change("", Status.NOT_COMPARED, *sizes, reason=f"The {when} scan has no arterial contrast to show it.")
    return Change("", status, *sizes, reason=f"The {when} mask has no lesion there, or missed it.")


def _shows(scan: Volume, centre: np.ndarray, radius_mm: float) -> bool:
    index, margin = to_index(scan, centre), radius_mm / scan.spacing
    return bool(((index - margin > -0.5) & (index + margin < np.subtract(scan.array.shape, 0.5))).all())
