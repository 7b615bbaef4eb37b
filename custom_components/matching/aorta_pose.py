"""The pose between two visits' aortas: from the scans if there are any, and otherwise from the masks' shapes."""

import numpy as np

from ..errors import Notice
from .aorta_scans import register_spines
from .aorta_shape import LANDMARK_MM, LEAST_SHARED_MM, Slide, landmark_offsets, slides
from .change import CHECK_VISITS, Mismatch, Visit
from .profile import Profile

# On real scans, one patient's were at least 0.74 alike, and two patients' at most 0.47.
LEAST_LIKENESS = 0.6
# One patient's masks differed by at most 0.9 mm in course and 2.1 mm in width, at a cost of under 10.
MOST_COURSE_MM, MOST_WIDTH_MM, MOST_COST = 2.0, 4.0, 14
LEAST_SHARE = 0.5
RIVAL_APART_MM, RIVAL_COST = 15, 1.0  # another fit this far off and nearly as good leaves the level open
BY_SHAPE = Notice(
    "matched_by_shape",
    "Without the scans, levels were matched by the masks' shapes, which tell patients apart less surely. "
    "Give the scans with --image_dir.",
)
UNCERTAIN = Notice(
    "levels_uncertain",
    f"The masks fit about as well at levels over {RIVAL_APART_MM} mm apart, so unlike levels may have been compared.",
)


def aorta_pose(
    visits: tuple[Visit, Visit], trunks: tuple[Profile, Profile]
) -> tuple[np.ndarray, float | None, list[Notice]]:
    """The pose, the scans' likeness under it, and what limits it."""
    earlier, later = visits
    marks = landmark_offsets(earlier.values, later.values)
    found = slides(*trunks, marks)
    if not found:
        raise Mismatch("no_shared_stretch", f"Matching needs {LEAST_SHARED_MM} mm of aorta in both masks.")
    if earlier.scan is None or later.scan is None:
        return _by_shape(visits, [slide for slide in found if _is_credible(slide, marks)])
    pose, likeness = register_spines((earlier.scan, later.scan), trunks, found)
    if likeness < LEAST_LIKENESS:
        raise Mismatch(
            "not_alike",
            f"The scans do not match: around the spine they are {likeness:.2f} alike, and one patient's are at least "
            f"{LEAST_LIKENESS}. They may be of different patients, or of different parts of the aorta. {CHECK_VISITS}",
        )
    return pose, likeness, []


def _is_credible(slide: Slide, marks: list[tuple[float, float]]) -> bool:
    """Any two healthy ends fit each other, so a short overlap needs a landmark that was seen in both."""
    seen = [expected for expected, spread in marks if spread < LANDMARK_MM["estimated"]]
    return slide.share >= LEAST_SHARE or any(abs(slide.offset_mm - expected) < RIVAL_APART_MM for expected in seen)


def _by_shape(visits: tuple[Visit, Visit], found: list[Slide]) -> tuple[np.ndarray, None, list[Notice]]:
    if not any(all(visit.values["segments"][part] for visit in visits) for part in ("thoracic", "abdominal")):
        raise Mismatch("no_shared_stretch", "One mask is of the chest and the other of the abdomen.")
    best = found[0] if found else None
    if not best or best.course_mm > MOST_COURSE_MM or best.width_mm > MOST_WIDTH_MM or best.cost > MOST_COST:
        raise Mismatch(
            "not_alike",
            "The aortas do not match in course, width and landmarks. They may be of different patients, or a mask may "
            f"be wrong. {CHECK_VISITS} If it is right, give the scans with --image_dir, which are a surer guide.",
        )
    rivals = (slide for slide in found if abs(slide.offset_mm - best.offset_mm) > RIVAL_APART_MM)
    return best.pose, None, [BY_SHAPE] + [UNCERTAIN] * any(rival.cost < best.cost + RIVAL_COST for rival in rivals)
