"""The centreline of the aortic trunk."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..io.volume import Volume
from .curves import arc_length, evenly_spaced, smooth
from .ends import above_stumps, meets, outward_normal, run_to_face, with_part_of_arch
from .grid import sample
from .landmarks import TOO_SHORT, Course, find_course
from .result import Unmeasurable
from .sections import BRANCH_RADIUS_MM
from .stack import cut_along
from .surface import LEVEL
from .tree import VesselTree
from .trunk import Trunk

CENTRING_STEP_MM = 4.0
CENTRING_PASSES = 2
SECTION_STEP_MM = 2.0
MAX_SECTIONS = 375  # 750 mm at the full rate: more than any aorta, and a bound on the time that a tangle takes
BANDWIDTH_RADII = 0.5  # a vessel cannot turn within much less than its own radius
BULGE_LENGTH_MM = 90.0  # a swelling shorter than this is a sac on the vessel, and should not steer its axis
BULGE_POWER = 3  # higher ignores a winding sac and cuts it aslant; lower swerves into a lopsided one
ARCH_BRANCH_RADIUS_MM = 8.0
ARCH_LENGTH_MM = 60.0


def trace_trunk(field: Volume, tree: VesselTree) -> Trunk:
    """Move the tree's rough course to the centroids of its sections, and run it out to the end faces."""
    course = find_course(tree)
    points = _stations(course.points, CENTRING_STEP_MM)
    points = _fit(course, points, points, tree.radius(points), np.ones(len(points), bool))
    for _ in range(CENTRING_PASSES):
        trunk = _section(field, tree, course, points, CENTRING_STEP_MM)
        if np.count_nonzero(trunk.whole) < 3:
            break
        centroids = [s.centroid if s else point for s, point in zip(trunk.sections, trunk.points, strict=True)]
        known = np.flatnonzero(trunk.whole)
        radii = np.interp(np.arange(len(centroids)), known, trunk.radii[known])
        points = _fit(course, trunk.points, np.array(centroids), radii, trunk.whole)
        first = 0 if course.starts_at_arch else known[0]
        points = points[first : None if course.ends_at_bifurcation else known[-1] + 1]
    points = evenly_spaced(points, 0.5)
    summit = int(np.argmax(points[: -len(points) // 3, 2]))
    if course.starts_at_arch or points[summit, 2] > points[0, 2] + 1:
        course, points = replace(course, starts_at_arch=True), points[summit:]
    trunk = _section(field, tree, course, points, SECTION_STEP_MM)
    if not course.ends_at_bifurcation and (shortened := above_stumps(field, trunk)) is not None:
        trunk = _section(field, tree, replace(course, ends_at_bifurcation=True), shortened, SECTION_STEP_MM)
    if not any(trunk.sections):
        raise Unmeasurable(TOO_SHORT)
    return with_part_of_arch(trunk)


def _stations(points: np.ndarray, step_mm: float) -> np.ndarray:
    return evenly_spaced(points, step_mm * max(1.0, arc_length(points)[-1] / (MAX_SECTIONS * SECTION_STEP_MM)))


def _fit(
    course: Course, stations: np.ndarray, targets: np.ndarray, radii: np.ndarray, trusted: np.ndarray
) -> np.ndarray:
    """A smooth line through ``targets`` that passes a lopsided sac instead of swerving into it."""
    along = arc_length(stations)
    step = max(along[1], 0.1)
    radii = np.maximum(radii, CENTRING_STEP_MM)
    calibre = ndimage.grey_opening(radii, size=round(BULGE_LENGTH_MM / step) | 1, mode="reflect")
    # Beside an end face the course hooks towards the rim and centroids mislead, so the line goes straight on there.
    inner = (along >= min(radii[0], along[-1] / 4)) | course.starts_at_arch
    inner &= (along <= max(along[-1] - radii[-1], along[-1] * 3 / 4)) | course.ends_at_bifurcation
    if np.count_nonzero(trusted & inner) >= 3:
        trusted = trusted & inner
    weights = trusted * (calibre / radii) ** BULGE_POWER
    if course.ends_at_bifurcation:  # a sac may reach down to it, and the line must still end there
        targets, weights[-1] = np.vstack([targets[:-1], course.points[-1]]), 1
    # The line stays stiff a little way beyond a sac, or it would kink at the sac's shoulder.
    return smooth(targets, BANDWIDTH_RADII * ndimage.maximum_filter1d(radii, 5) / step, weights)


def _section(field: Volume, tree: VesselTree, course: Course, points: np.ndarray, step_mm: float) -> Trunk:
    faces = []
    if not course.starts_at_arch:
        points = run_to_face(field, points[::-1])[::-1]
        faces.append((points[0], outward_normal(field, points[0])))
    if not course.ends_at_bifurcation:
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
