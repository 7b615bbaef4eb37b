"""The centreline of the aortic trunk, and its sections."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..io.volume import Volume
from .curves import arc_length, evenly_spaced, interpolate, smooth, tangents
from .grid import sample, unit
from .landmarks import TOO_SHORT, Course, find_course
from .result import Unmeasurable
from .sections import BRANCH_RADIUS_MM, Section, cut, unfold
from .surface import LEVEL
from .tree import VesselTree

CENTRING_STEP_MM = 3.0
CENTRING_PASSES = 2
SECTION_STEP_MM = 1.5
MAX_SECTIONS = 500  # 750 mm at the full rate: more than any aorta, and a bound on the time that a tangle takes
BANDWIDTH_RADII = 0.5  # a vessel cannot turn within much less than its own radius
BULGE_LENGTH_MM = 90.0  # a swelling shorter than this is a sac on the vessel, and should not steer its axis
BULGE_POWER = 6  # a section twice as wide as the vessel around it counts 1/64
ARCH_BRANCH_RADIUS_MM = 8.0
ARCH_LENGTH_MM = 60.0
MAX_RUN_TO_FACE_MM = 80.0


@dataclass(frozen=True, eq=False)
class Trunk:
    """Evenly spaced ``points`` from the top down, each with its section (None in a gap).

    ``whole`` is False where the section is missing, or runs into an end face.
    """

    points: np.ndarray
    sections: list[Section | None]
    whole: np.ndarray
    starts_at_arch: bool
    ends_at_bifurcation: bool

    @property
    def positions(self) -> np.ndarray:
        return arc_length(self.points)

    @property
    def diameters(self) -> np.ndarray:
        return np.array([section.diameter if section else np.nan for section in self.sections])

    @property
    def radii(self) -> np.ndarray:
        return np.array([section.radius if section else np.nan for section in self.sections])


def trace_trunk(field: Volume, tree: VesselTree) -> Trunk:
    """Move the tree's rough course to the centroids of its sections, and run it out to the end faces."""
    course = find_course(tree)
    points = _stations(course.points, CENTRING_STEP_MM)
    points = _fit(points, points, tree.radius(points), np.ones(len(points)))
    for _ in range(CENTRING_PASSES):
        trunk = _section(field, tree, course, points, CENTRING_STEP_MM)
        if np.count_nonzero(trunk.whole) < 3:
            break
        centroids = [cut.centroid if cut else point for cut, point in zip(trunk.sections, trunk.points, strict=True)]
        known = np.flatnonzero(trunk.whole)
        radii = np.interp(np.arange(len(centroids)), known, trunk.radii[known])
        points = _fit(trunk.points, np.array(centroids), radii, trunk.whole)
        first = 0 if course.starts_at_arch else known[0]
        points = points[first : None if course.ends_at_bifurcation else known[-1] + 1]
    trunk = _section(field, tree, course, points, SECTION_STEP_MM)
    if not any(trunk.sections):
        raise Unmeasurable(TOO_SHORT)
    return trunk


def _stations(points: np.ndarray, step_mm: float) -> np.ndarray:
    return evenly_spaced(points, step_mm * max(1.0, arc_length(points)[-1] / (MAX_SECTIONS * SECTION_STEP_MM)))


def _fit(stations: np.ndarray, targets: np.ndarray, radii: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """A smooth line through ``targets`` that passes a lopsided sac instead of swerving into it."""
    step = max(arc_length(stations)[1], 0.1)
    radii = np.maximum(radii, CENTRING_STEP_MM)
    calibre = ndimage.grey_opening(radii, size=round(BULGE_LENGTH_MM / step) | 1, mode="reflect")
    return smooth(targets, BANDWIDTH_RADII * radii / step, trusted * (calibre / radii) ** BULGE_POWER)


def _section(field: Volume, tree: VesselTree, course: Course, points: np.ndarray, step_mm: float) -> Trunk:
    faces = []
    if not course.starts_at_arch:
        points = _run_to_face(field, points[::-1])[::-1]
        faces.append((points[0], _outward_normal(field, points[0])))
    if not course.ends_at_bifurcation:
        points = _run_to_face(field, points)
        faces.append((points[-1], _outward_normal(field, points[-1])))
    points = smooth(_stations(points, step_mm), 1.0)  # rounds the corners that resampling a polyline leaves
    positions, normals, radii = arc_length(points), tangents(points), np.maximum(tree.radius(points), step_mm)
    if positions[-1] < step_mm:
        raise Unmeasurable(TOO_SHORT)
    curvatures = np.gradient(normals, positions[1], axis=0)
    in_mask = (sample(field, points) > LEVEL) | ~tree.contains(points)
    sections: list[Section | None] = []
    for point, normal, radius, position, curvature in zip(points, normals, radii, positions, curvatures, strict=True):
        in_arch = course.starts_at_arch and position < ARCH_LENGTH_MM
        section = cut(field, point, normal, radius, ARCH_BRANCH_RADIUS_MM if in_arch else BRANCH_RADIUS_MM)
        sections.append(section and unfold(section, field, curvature))
    margin = field.spacing.max()
    near_gap = ndimage.binary_dilation(~in_mask[1:-1], iterations=2) if tree.has_gap else np.zeros(len(points) - 2)
    whole = [
        section is not None and not gap and not any(_meets(section, *face, margin) for face in faces)
        for section, gap in zip(sections, np.pad(near_gap, 1), strict=True)
    ]
    return Trunk(points, sections, np.array(whole), course.starts_at_arch, course.ends_at_bifurcation)


def _run_to_face(field: Volume, points: np.ndarray) -> np.ndarray:
    """Lengthen or shorten the line's far end, so that it stops where it leaves the mask."""
    inside = np.flatnonzero(sample(field, points) > LEVEL)
    if not inside.size:
        raise Unmeasurable(TOO_SHORT)
    last = inside[-1]
    ray = points[last] + np.arange(0, MAX_RUN_TO_FACE_MM, 0.1)[:, None] * tangents(points)[last]
    return np.vstack([points[: last + 1], ray[np.argmax(sample(field, ray) <= LEVEL)]])


def _outward_normal(field: Volume, point: np.ndarray) -> np.ndarray:
    """The way out of the mask, averaged over a few voxels around a point on its surface."""
    offsets = np.mgrid[-4:5, -4:5, -4:5].reshape(3, -1).T
    offsets = offsets[np.linalg.norm(offsets, axis=1) <= 4] * max(1.0, field.spacing.max() / 2)
    return -unit(sample(field, point + offsets) @ offsets)


def _meets(section: Section, face_point: np.ndarray, face_normal: np.ndarray, margin_mm: float) -> bool:
    nearby = np.linalg.norm(section.centroid - face_point) < section.diameter
    return bool(nearby and ((section.outline - face_point) @ face_normal).max() > -margin_mm)


def point_at(trunk: Trunk, positions: np.ndarray) -> np.ndarray:
    """The points at these distances down the centreline."""
    return interpolate(positions, trunk.positions, trunk.points)
