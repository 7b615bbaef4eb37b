"""Where the aortic trunk starts and ends in its vessel tree."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from .curves import arc_length, evenly_spaced
from .result import Unmeasurable
from .tree import VesselTree

ROOT_RADIUS_MM = 5.0  # wider than a visceral branch, narrower than an aorta
MIN_ARCH_RADIUS_MM = 9.0  # wider than the arch's branches
MIN_ARCH_DROP_MM = 20.0  # how far both limbs must descend from the top
MAX_ASCENDING_DROP_MM = 160.0  # a limb in front is the ascending aorta, unless it descends farther than this
PART_ARCH_DEPTH_MM = 40.0  # an ascending limb that descends farther is found as a whole arch
ARCH_LEAD_MM = 25  # the course starts this far before the top, which is found once the line is centred
# Taking a visceral branch for an iliac would end the trunk above the aneurysm. So a limb must be too wide for such a
# branch, or descend nearly as far as the other, and then not in front of a wider vessel as the mesenteric arteries do.
ILIAC_RADIUS_MM = 5.5
TWIN_RADIUS_MM = 3.5  # wide enough, where the other limb is its like
SIDE_BY_SIDE_RADIUS_MM = 2.6  # wide enough, where that like limb is also beside it
MIN_ILIAC_RADIUS_MM = 1.8
TWIN_LIKENESS, MIN_LIKENESS = 0.7, 0.35  # the thinner limb's radius over the wider's
SOME_DESCENT, FULL_DESCENT = 0.15, 0.6  # of the main limb's
LIMB_STRETCH_MM = 60  # a limb's calibre is judged over about the length of a common iliac artery
WAIST = 0.87  # two equal tubes narrow to this share of their radius when their axes are one radius apart
MIN_LIMB_MM = 6
TOO_SHORT = "The mask is too short to have a centreline."


@dataclass(frozen=True, eq=False)
class Course:
    """A rough path down the trunk. It stops short of an end face, and starts before the top of an arch."""

    points: np.ndarray
    starts_at_arch: bool
    ends_at_bifurcation: bool


def find_course(tree: VesselTree) -> Course:
    thick = tree.depths >= min(ROOT_RADIUS_MM, tree.depths.max() / 2)
    root = int(np.argmax(np.where(thick, tree.points[:, 2] + tree.depths / 100, -np.inf)))
    paths = tree.branches(root)
    top = _top_of_arch(tree, paths)
    if top is not None:
        start, descending = top
        paths = tree.branches(tree.nearest_cell(start))
        misses = [np.linalg.norm(path - descending, axis=1).min() for path in paths]
        paths = [path for path, miss in zip(paths, misses, strict=True) if miss <= min(misses) + MIN_ARCH_RADIUS_MM]
    elif (tip := _end_of_part_arch(tree, root, _bulkiest(tree, paths))) is not None:
        paths = tree.branches(tip)
    main = _bulkiest(tree, paths)
    to_bifurcation = _down_to_bifurcation(tree, main, paths)
    points = _from_the_axis(tree, main[::-1])[::-1] if to_bifurcation is None else to_bifurcation
    if top is None:
        points = _from_the_axis(tree, points)
    if arc_length(points)[-1] < tree.step:
        raise Unmeasurable(TOO_SHORT)
    return Course(points, top is not None, to_bifurcation is not None)


def _bulkiest(tree: VesselTree, paths: list[np.ndarray]) -> np.ndarray:
    """The path that runs through the most vessel. Capping the radius keeps a side trip into a sac from winning."""
    return max(paths, key=lambda path: np.sum(np.minimum(tree.radius(path[::2]), MIN_ARCH_RADIUS_MM) ** 2))


def _from_the_axis(tree: VesselTree, path: np.ndarray) -> np.ndarray:
    """Drop the start of a path, where it climbs from the rim of an end face to the vessel's axis."""
    radii = tree.radius(path)
    stride, least_rise = 4, 0.6
    level = np.flatnonzero(radii[stride:] - radii[:-stride] < least_rise)
    return path[min(level[0] if level.size else len(path), len(path) // 2) :]


def _top_of_arch(tree: VesselTree, paths: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
    """Where two wide limbs hang from a bend with no trunk above: a point before its top, and one far beyond it."""
    wide = tree.depths >= MIN_ARCH_RADIUS_MM
    if not wide.any():
        return None
    ceiling = tree.points[wide, 2].max()
    main = _bulkiest(tree, paths)
    beside_main = KDTree(main)
    main_radii = tree.radius(main)
    for path in paths:
        radii = tree.radius(path)
        distances, nearest = beside_main.query(path)
        hanging = (radii >= MIN_ARCH_RADIUS_MM) & (distances > radii + main_radii[nearest])
        if not (hanging & (path[:, 2] < ceiling - MIN_ARCH_DROP_MM)).any():
            continue
        # From the root both paths may share a branch of the arch; the bend is what is left without it.
        fork = max(int(np.argmax(distances > tree.step)) - 1, 0)
        limb = path[fork : np.flatnonzero(hanging)[-1] + 1]
        bend = np.vstack([limb[::-1], main[nearest[fork] :]])
        clearance = tree.radius(bend)
        # The root is near the wall, so paths climb to it. The axis is highest where the widest balls are.
        near_top = bend[:, 2] + clearance >= (bend[:, 2] + clearance).max() - tree.step
        top = int(np.argmax(np.where(near_top, clearance, -1)))
        apex = bend[top]
        if ceiling - apex[2] > clearance[near_top].max() or limb[-1, 2] > apex[2] - MIN_ARCH_DROP_MM:
            continue
        alongside = main[np.argmin(np.abs(main[:, 2] - limb[-1, 2]))]
        heading = (alongside - limb[-1]) * (1, 1, 0)
        main_ascends = apex[2] - main[-1, 2] < MAX_ASCENDING_DROP_MM and heading[1] > abs(heading[0])
        ascending = bend[top:] if main_ascends else bend[top::-1]
        start = ascending[np.argmax(np.linalg.norm(ascending - apex, axis=1) >= ARCH_LEAD_MM)]
        return start, limb[-1] if main_ascends else alongside
    return None


def _end_of_part_arch(tree: VesselTree, root: int, main: np.ndarray) -> int | None:
    """The cell where the vessel ends, if it runs on beyond its highest cell, as a mask that stops in the arch does."""
    below_root = tree.points[root, 2] - tree.points[:, 2]
    calibre = tree.depths[below_root < PART_ARCH_DEPTH_MM / 2].max()
    if np.ptp(main[:, 2]) < 2 * PART_ARCH_DEPTH_MM:
        return None
    reach, _ = tree.routes(tree.nearest_cell(main[len(main) // 2]))
    tip = int(np.argmax(reach * ((below_root < PART_ARCH_DEPTH_MM) & (tree.depths >= 0.6 * calibre))))
    return tip if reach[tip] > reach[root] - tree.step and below_root[tip] > 0 else None


def _down_to_bifurcation(tree: VesselTree, main: np.ndarray, paths: list[np.ndarray]) -> np.ndarray | None:
    """The trunk as far as the first fork into two limbs of like calibre that both lead away from it."""
    trunks = [trunk for path in paths if path is not main and (trunk := _fork(tree, main, path)) is not None]
    return min(trunks, key=len, default=None)


def _fork(tree: VesselTree, main: np.ndarray, other: np.ndarray) -> np.ndarray | None:
    """The course that two paths share, if they part as the iliac arteries do."""
    count = min(len(main), len(other))
    middle = (main[:count] + other[:count]) / 2
    apart = np.linalg.norm(main[:count] - other[:count], axis=1)
    main_radii, other_radii = tree.radius(main), tree.radius(other)
    narrower = np.minimum(main_radii[:count], other_radii[:count])
    # Paths also part inside a wide sac. Only a waist between them shows two vessels, even two that touch.
    split = (tree.radius(middle) < WAIST * narrower) & (apart > narrower / 2)
    if not split.any():
        return None
    waist = int(np.argmax(split))
    if count - waist < MIN_LIMB_MM:
        return None
    limbs = slice(waist, waist + LIMB_STRETCH_MM)
    thin, thick = sorted([main_radii[limbs], other_radii[limbs]], key=np.median)
    calibre = np.median(thin)
    likeness = calibre / max(np.quantile(thick, 0.25), calibre, 0.1)  # the quartile passes over an iliac aneurysm
    descent = (other[waist, 2] - other[waist:, 2].min()) / max(main[waist, 2] - main[:, 2].min(), 1)
    sideways, forwards, _ = np.abs(main[:count] - other[:count])[limbs].mean(axis=0)
    twins = likeness >= TWIN_LIKENESS
    twin_radius = SIDE_BY_SIDE_RADIUS_MM if sideways > forwards else TWIN_RADIUS_MM
    if calibre >= (twin_radius if twins else ILIAC_RADIUS_MM):
        is_iliac = descent >= SOME_DESCENT
    else:
        is_iliac = descent >= FULL_DESCENT and (twins or (likeness >= MIN_LIKENESS and sideways > forwards))
    if calibre < MIN_ILIAC_RADIUS_MM or not is_iliac:
        return None
    wider = max(main_radii[waist], other_radii[waist])
    in_mask = max(int(np.count_nonzero(middle[:, 2] > tree.floor)), waist + MIN_LIMB_MM // 2)
    return evenly_spaced(middle[: max(_junction(apart[:in_mask], waist, wider), 2) + 1], 1.0)


def _junction(apart: np.ndarray, waist: int, radius: float) -> int:
    """Follow the two axes back from the waist to where they meet. Parallel limbs never do: they get one radius."""
    ahead = apart[waist : waist + max(round(2 * radius), MIN_LIMB_MM)]
    spread, start = np.polyfit(np.arange(len(ahead)), ahead, 1)
    radii_back = start / max(spread, 1e-3) / max(radius, 1.0)
    return waist - round(radius * np.interp(radii_back, [0, 3, 4, 8], [0, 3, 3, 1]))
