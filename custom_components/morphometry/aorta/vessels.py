"""An aorta's labels as vessels: the trunk and the iliac arteries, each with its outer wall and its lumen."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial import KDTree

from ...io.volume import Volume
from ...voxels import crop
from ..curves import evenly_spaced, smooth
from ..grid import box_around, sample
from ..result import Unmeasurable
from .tracing.centreline import BANDWIDTH_RADII, SECTION_STEP_MM, trace_limb, trace_trunk
from .tracing.course import Course, find_course
from .tracing.sections import BRANCH_RADIUS_MM, Section, cut
from .tracing.tree import VesselTree
from .tracing.trunk import Trunk

TRUNK, LEFT_ILIAC, RIGHT_ILIAC = "trunk", "left_iliac", "right_iliac"
ILIACS = (LEFT_ILIAC, RIGHT_ILIAC)
SHORTEST_ILIAC_MM = 10
FUNNEL_MM = 8
LIMB_REACH_MM = 45  # the radius of the largest iliac aneurysm
RIVAL_RADIUS_MM = 2.0  # sections leave out a thinner branch by themselves
# A section is searched for thrombus on spokes from its centroid to its outline.
SPOKE_EVERY = 3  # of the outline's points, as a deposit spans many
SPOKE_SHARES = (0.3, 0.7, 0.97)  # of a spoke's length; the last meets a thin lining, and is still inside the wall
LEAST_THROMBUS_SHARE = 0.2  # below a half, as interpolation dilutes a lining of one voxel


@dataclass(frozen=True, eq=False)
class Fields:
    """The smooth fields of the whole envelope and of its lumen, the thrombus's voxels, and points of the wall."""

    outer: Volume
    lumen: Volume | None
    thrombus: Volume
    wall: np.ndarray


@dataclass(frozen=True, eq=False)
class Vessel:
    """``lumen`` has a section for each of ``outer``'s, or None where it is closed. ``field`` is this vessel's alone."""

    name: str
    outer: Trunk
    lumen: Trunk
    field: Volume

    @cached_property
    def is_open(self) -> np.ndarray:
        return np.isfinite(self.lumen.diameters)


def trace_vessels(fields: Fields, tree: VesselTree, bifurcation: np.ndarray | None) -> dict[str, Vessel]:
    """The trunk, and those iliac arteries that are long enough to follow."""
    course = find_course(tree, bifurcation)
    trunk = trace_trunk(fields.outer, tree, fields.wall, course)
    vessels = {TRUNK: Vessel(TRUNK, trunk, _lumen_of(trunk, fields), fields.outer)}
    limbs = [evenly_spaced(limb, 1.0) for limb in course.limbs if len(limb) > 1]
    if len(limbs) < len(ILIACS):
        return vessels
    shared = min(map(len, limbs))
    for name, limb in zip(ILIACS, sorted(limbs, key=lambda limb: limb[:shared, 0].mean()), strict=True):
        try:
            field = _alone(fields.outer, tree, limb, course, trunk)
            outer = _clear_of_aorta(trace_limb(field, tree, fields.wall, limb), tree, trunk, limbs)
        except Unmeasurable:
            continue
        vessels[name] = Vessel(name, outer, _lumen_of(outer, fields), field)
    return vessels


def _alone(field: Volume, tree: VesselTree, limb: np.ndarray, course: Course, trunk: Trunk) -> Volume:
    """The field without what lies deeper in another vessel's inscribed balls than in the limb's."""
    own, radii = KDTree(limb), tree.radius(limb)
    others = np.vstack([trunk.points, *(path[::2] for path in course.branches)])
    others = others[own.query(others)[0] < LIMB_REACH_MM]
    distances, nearest = own.query(others)
    rival_radii = tree.radius(others)
    # A path that only wanders within a wide sac belongs to no other vessel.
    is_rival = (distances > radii[nearest]) & (rival_radii > RIVAL_RADIUS_MM)
    is_rival &= tree.radius((others + limb[nearest]) / 2) < np.maximum(rival_radii, radii[nearest])
    part = crop(field, box_around(field, limb, min(2 * radii.max() + 10, LIMB_REACH_MM)))
    array, cells = part.array.copy(), np.argwhere(part.array > 0.05)
    if is_rival.any() and len(cells):
        points = apply_affine(part.affine, cells)
        theirs = _outside(points, others[is_rival], rival_radii[is_rival]) < _outside(points, limb[::2], radii[::2])
        array[tuple(cells[theirs].T)] = 0
    return Volume(array, part.affine)


def _outside(points: np.ndarray, centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """The least power of each point to the balls. Two balls' powers are equal on the plane where they meet."""
    squares = radii**2  # the square of the greatest radius may round to less than the greatest of these
    lifted = np.c_[centres, np.sqrt(squares.max() - squares)]
    return KDTree(lifted).query(np.c_[points, np.zeros(len(points))])[0] ** 2 - squares.max()


def _clear_of_aorta(limb: Trunk, tree: VesselTree, trunk: Trunk, paths: list[np.ndarray]) -> Trunk:
    """Without the first sections, which still cut the aorta, both limbs, or the funnel between them."""
    beyond_aorta = _outside(limb.points, trunk.points, tree.radius(trunk.points)) > 0
    apart = np.maximum(*(KDTree(path).query(limb.points)[0] for path in paths)) > 1.5 * tree.radius(limb.points)
    clear = np.flatnonzero(np.maximum.accumulate(beyond_aorta & apart) & limb.whole)
    if not clear.size or limb.positions[-1] < SHORTEST_ILIAC_MM:
        raise Unmeasurable("It is too short.")
    funnel = clear[limb.positions[clear] <= limb.positions[clear[0]] + FUNNEL_MM]
    kept = np.arange(len(limb.points)) >= funnel[np.argmax(limb.diameters[funnel] < limb.diameters[funnel].min() + 0.3)]
    sections = [section if keep else None for section, keep in zip(limb.sections, kept, strict=True)]
    return replace(limb, sections=sections, whole=limb.whole & kept)


def _lumen_of(outer: Trunk, fields: Fields) -> Trunk:
    """Found within the outer sections, so that both have the same ends and the lumen is never the wider."""
    clotted = np.array([section is not None and _has_thrombus(section, fields) for section in outer.sections])
    if not clotted.any():
        return outer
    clotted = ndimage.binary_dilation(clotted) & np.isfinite(outer.diameters)
    across = {
        int(index): _lumen_cut(fields, section.centroid, section.normal, section)
        for index in np.flatnonzero(clotted)
        if (section := outer.sections[index])
    }
    targets, radii, weights = outer.points.copy(), np.nan_to_num(outer.radii), np.ones(len(clotted))
    for index, section in across.items():
        if section and outer.whole[index]:
            targets[index], radii[index] = section.centroid, section.radius
        else:
            weights[index] = 0 if section else 0.01
    points = smooth(targets, np.maximum(BANDWIDTH_RADII * radii / SECTION_STEP_MM, 2), weights)
    normals, sections = np.gradient(points, axis=0), list(outer.sections)
    for index, section in across.items():
        normal = normals[index] / max(np.linalg.norm(normals[index]), 1e-9)
        own = section and _lumen_cut(fields, points[index], normal, section)
        # Of two cuts through a tube, the one that runs more aslant is the wider.
        sections[index] = section and min(
            (one for one in (own, section, outer.sections[index]) if one), key=lambda one: one.diameter
        )
    whole = outer.whole & [section is not None for section in sections]
    return replace(outer, points=points, sections=sections, whole=whole)


def _has_thrombus(section: Section, fields: Fields) -> bool:
    spokes = section.outline[::SPOKE_EVERY] - section.centroid
    points = section.centroid + np.multiply.outer(SPOKE_SHARES, spokes)
    return bool(sample(fields.thrombus, points).max() > LEAST_THROMBUS_SHARE)


def _lumen_cut(fields: Fields, point: np.ndarray, normal: np.ndarray, around: Section) -> Section | None:
    section = fields.lumen and cut(fields.lumen, point, normal, around.radius, BRANCH_RADIUS_MM)
    return section if section and np.linalg.norm(section.centroid - point) < around.diameter / 2 else None
