"""The centreline of the aortic trunk, or of an iliac artery."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ....io.volume import Volume
from ...curves import arc_length, evenly_spaced, smooth
from ...grid import sample
from ...result import Unmeasurable
from ...surface import LEVEL
from .course import TOO_SHORT, Course
from .ends import above_stumps, with_part_of_arch
from .faces import Entry, find_entry, meets, outward_normal, run_to_face
from .sections import BRANCH_RADIUS_MM
from .stack import cut_along
from .tree import VesselTree
from .trunk import Trunk

CENTRING_STEP_MM = 4.0
CENTRING_PASSES = 2
SECTION_STEP_MM = 2.0
MAX_SECTIONS = 375  # 750 mm at the full rate: more than any aorta, and a bound on the time that a tangle takes
BANDWIDTH_RADII = 0.5  # a vessel cannot turn within much less than its own radius
BULGE_LENGTH_MM = 90.0  # a swelling shorter than this is a sac on the vessel, and should not steer its axis
BULGE_POWER = 3  # higher ignores a winding sac and cuts it aslant; lower swerves into a lopsided one
FACE_WEIGHT = 10
ARCH_BRANCH_RADIUS_MM = 8.0
ARCH_LENGTH_MM = 60.0


def trace_trunk(field: Volume, tree: VesselTree, wall: np.ndarray, course: Course) -> Trunk:
    """``wall`` holds points of the field's surface."""
    points = _centred(field, tree, wall, course)
    summit = int(np.argmax(points[: -len(points) // 3, 2]))
    if course.starts_at_arch or points[summit, 2] > points[0, 2] + 1:
        course, points = replace(course, starts_at_arch=True), points[summit:]
    trunk = _section(field, tree, course, points, SECTION_STEP_MM)
    if not course.ends_at_bifurcation and (shortened := above_stumps(field, trunk)) is not None:
        trunk = _section(field, tree, replace(course, ends_at_bifurcation=True), shortened, SECTION_STEP_MM)
    if not any(trunk.sections):
        raise Unmeasurable(TOO_SHORT)
    return with_part_of_arch(trunk)


def trace_limb(field: Volume, tree: VesselTree, wall: np.ndarray, path: np.ndarray) -> Trunk:
    """Along a ``path`` from the bifurcation, in a ``field`` that holds this limb alone."""
    course = Course(evenly_spaced(path, 1.0), starts_at_fork=True)
    return _section(field, tree, course, _centred(field, tree, wall, course), SECTION_STEP_MM)


def _centred(field: Volume, tree: VesselTree, wall: np.ndarray, course: Course) -> np.ndarray:
    """Move the rough course to the centroids of its sections."""
    points, entries = course.points, {}
    for end, way in ((0, 1), (-1, -1)):
        if course.open_ends[end] and (
            entry := find_entry(field, tree, wall, evenly_spaced(points, 1.0)[::way], upper=end == 0)
        ):
            led = entry.leading(points[::way])
            if not course.open_ends[-1 - end] and len(led) == len(entry.centroids):  # the landmark is among the slices
                last = points[::way][-1]
                led = np.vstack([led[: max(1, np.count_nonzero(entry.depth(led) < entry.depth(last) - 1))], last])
            points, entries[end] = led[::way], entry
    points = _stations(points, CENTRING_STEP_MM)
    points = _fit(course, entries, points, points, tree.radius(points), np.ones(len(points), bool))
    for _ in range(CENTRING_PASSES):
        trunk = _section(field, tree, course, points, CENTRING_STEP_MM)
        if np.count_nonzero(trunk.whole) < 3:
            break
        centroids = [s.centroid if s else point for s, point in zip(trunk.sections, trunk.points, strict=True)]
        known = np.flatnonzero(trunk.whole)
        radii = np.interp(np.arange(len(centroids)), known, trunk.radii[known])
        points = _fit(course, entries, trunk.points, np.array(centroids), radii, trunk.whole)
    return evenly_spaced(points, 0.5)


def _stations(points: np.ndarray, step_mm: float) -> np.ndarray:
    return evenly_spaced(points, step_mm * max(1.0, arc_length(points)[-1] / (MAX_SECTIONS * SECTION_STEP_MM)))


def _fit(
    course: Course,
    entries: dict[int, Entry],
    stations: np.ndarray,
    targets: np.ndarray,
    radii: np.ndarray,
    trusted: np.ndarray,
) -> np.ndarray:
    """A smooth line through ``targets`` that passes a lopsided sac instead of swerving into it."""
    along = arc_length(stations)
    step = max(along[1], 0.1)
    targets, radii, trusted = targets.copy(), radii.copy(), trusted.copy()
    for end in (0, -1):
        to_end = np.abs(along - along[end])
        if entry := entries.get(end):
            among = (entry.depth(stations) <= 0) & (to_end < 3 * entry.radii.max())
            targets[among], radii[among] = entry.at(stations[among])
            trusted[among] = entry.depth(stations[among]) >= entry.depth(entry.centroids[0]) - 0.5
        elif course.open_ends[end]:  # the course hooks towards the rim, so the line goes straight on
            inner = trusted & (to_end >= min(radii[to_end < 20].max(), along[-1] / 4))
            trusted = inner if np.count_nonzero(inner) >= 3 else trusted
    radii = np.maximum(radii, CENTRING_STEP_MM)
    calibre = ndimage.grey_opening(radii, size=round(BULGE_LENGTH_MM / step) | 1, mode="reflect")
    weights = trusted * (calibre / radii) ** BULGE_POWER
    for end in entries:  # or the smoother would straighten a bend that runs into the face
        weights[np.flatnonzero(trusted)[end] if trusted.any() else end] *= FACE_WEIGHT
    for end, at_fork in ((0, course.starts_at_fork), (-1, course.ends_at_bifurcation)):
        if at_fork:  # a sac may reach it, and the line must still end there
            targets[end], weights[end] = course.points[end], 1
    # The line stays stiff a little way beyond a sac, or it would kink at the sac's shoulder.
    return smooth(targets, BANDWIDTH_RADII * ndimage.maximum_filter1d(radii, 5) / step, weights)


def _section(field: Volume, tree: VesselTree, course: Course, points: np.ndarray, step_mm: float) -> Trunk:
    faces = []
    if course.open_ends[0]:
        points = run_to_face(field, points[::-1])[::-1]
        faces.append((points[0], outward_normal(field, points[0])))
    if course.open_ends[1]:
        points = run_to_face(field, points)
        faces.append((points[-1], outward_normal(field, points[-1])))
    points = smooth(_stations(points, step_mm), 1.0)  # rounds the corners that resampling a polyline leaves
    positions, radii = arc_length(points), np.maximum(tree.radius(points), step_mm)
    if positions[-1] < step_mm:
        raise Unmeasurable(TOO_SHORT)
    in_mask = (sample(field, points) > LEVEL) | ~tree.contains(points)
    in_arch = course.starts_at_arch & (positions < ARCH_LENGTH_MM)
    sections = cut_along(field, points, radii, np.where(in_arch, ARCH_BRANCH_RADIUS_MM, BRANCH_RADIUS_MM))
    margin = field.spacing.max()
    near_gap = ndimage.binary_dilation(~in_mask[1:-1], iterations=2) if tree.has_gap else np.zeros(len(points) - 2)
    whole = [
        section is not None and not gap and not any(meets(section, *face, margin) for face in faces)
        for section, gap in zip(sections, np.pad(near_gap, 1), strict=True)
    ]
    return Trunk(points, sections, np.array(whole), course.starts_at_arch, course.ends_at_bifurcation)
