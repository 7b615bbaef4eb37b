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
MAX_ASCENDING_DROP_MM = 120.0
MIN_ILIAC_RADIUS_MM = 2.5
MIN_ILIAC_RATIO = 0.4  # of the other limb's radius; a renal or mesenteric artery is thinner beside the aorta
ILIAC_RADIUS_MM = 4.5  # a limb this wide that runs as far as the other is an iliac, however swollen the other is
LIMB_STRETCH_MM = 60  # a limb's calibre is judged over about the length of a common iliac artery
WAIST = 0.87  # two equal tubes narrow to this share of their radius when their axes are one radius apart
MIN_LIMB_MM = 6
TOO_SHORT = "The mask is too short to have a centreline."


@dataclass(frozen=True, eq=False)
class Course:
    """A rough path down the trunk. An end that is no landmark stops short of the end face."""

    points: np.ndarray
    starts_at_arch: bool
    ends_at_bifurcation: bool


def find_course(tree: VesselTree) -> Course:
    thick = tree.depths >= min(ROOT_RADIUS_MM, tree.depths.max() / 2)
    paths = tree.branches(int(np.argmax(np.where(thick, tree.points[:, 2] + tree.depths / 100, -np.inf))))
    top = _top_of_arch(tree, paths)
    if top is not None:
        apex, heading = top
        paths = tree.branches(int(np.argmin(np.linalg.norm(tree.points - apex, axis=1))))
        paths = [path for path in paths if (path[:30][-1] - apex) @ heading > 0] or paths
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
    """Where two wide limbs hang from a bend with no trunk above it: its top, and the way to the descending limb."""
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
        apex = bend[np.argmax(np.where(near_top, clearance, -1))]
        if ceiling - apex[2] > clearance[near_top].max() or limb[-1, 2] > apex[2] - MIN_ARCH_DROP_MM:
            continue
        alongside = main[np.argmin(np.abs(main[:, 2] - limb[-1, 2]))]
        heading = (alongside - limb[-1]) * (1, 1, 0)
        main_ascends = apex[2] - main[-1, 2] < MAX_ASCENDING_DROP_MM and heading[1] > abs(heading[0])
        return apex, -heading if main_ascends else heading
    return None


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
    thin, thick = sorted([np.median(main_radii[limbs]), np.median(other_radii[limbs])])
    lowest = main[:, 2].min()
    descends = other[waist, 2] - other[waist:, 2].min() >= 0.4 * (main[waist, 2] - lowest)
    alike = thin >= MIN_ILIAC_RATIO * thick or thin >= ILIAC_RADIUS_MM
    if not (descends and alike and thin >= MIN_ILIAC_RADIUS_MM):
        return None
    return evenly_spaced(middle[: max(_junction(apart, waist, narrower[waist]), 2) + 1], 1.0)


def _junction(apart: np.ndarray, waist: int, radius: float) -> int:
    """Follow the two axes back from the waist to where they meet, but no more than two radii."""
    ahead = apart[waist : waist + max(round(radius), MIN_LIMB_MM)]
    spread = max(np.polyfit(np.arange(len(ahead)), ahead, 1)[0], 1e-3)
    return waist - round(min(apart[waist] / spread, 2 * radius))
