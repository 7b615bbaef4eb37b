"""The aortic arch in a vessel tree."""

import numpy as np
from scipy.spatial import KDTree

from .tree import VesselTree

MIN_ARCH_RADIUS_MM = 9.0  # wider than the arch's branches
MIN_ARCH_DROP_MM = 20.0  # how far both limbs must descend from the top
MAX_ASCENDING_DROP_MM = 160.0  # a limb in front is the ascending aorta, unless it descends farther than this
PART_ARCH_DEPTH_MM = 40.0  # an ascending limb that descends farther is found as a whole arch
ARCH_LEAD_MM = 25  # the course starts this far before the top, which is found once the line is centred


def top_of_arch(tree: VesselTree, paths: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
    """Where two wide limbs hang from a bend with no trunk above: a point before its top, and one far beyond it."""
    wide = tree.depths >= MIN_ARCH_RADIUS_MM
    if not wide.any():
        return None
    ceiling = tree.points[wide, 2].max()
    main = tree.bulkiest(paths)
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
        if tree.contains(np.linspace(alongside, limb[-1], 20)).all():  # two sides of one wide sac
            continue
        heading = (alongside - limb[-1]) * (1, 1, 0)
        main_ascends = apex[2] - main[-1, 2] < MAX_ASCENDING_DROP_MM and heading[1] > abs(heading[0])
        ascending = bend[top:] if main_ascends else bend[top::-1]
        start = ascending[np.argmax(np.linalg.norm(ascending - apex, axis=1) >= ARCH_LEAD_MM)]
        return start, limb[-1] if main_ascends else alongside
    return None


def end_of_part_arch(tree: VesselTree, root: int, main: np.ndarray) -> int | None:
    """The cell where the vessel ends, if it runs on beyond its highest cell, as a mask that stops in the arch does."""
    below_root = tree.points[root, 2] - tree.points[:, 2]
    calibre = tree.depths[below_root < PART_ARCH_DEPTH_MM / 2].max()
    if np.ptp(main[:, 2]) < 2 * PART_ARCH_DEPTH_MM:
        return None
    reach, _ = tree.routes(tree.nearest_cell(main[len(main) // 2]))
    tip = int(np.argmax(reach * ((below_root < PART_ARCH_DEPTH_MM) & (tree.depths >= 0.6 * calibre))))
    return tip if reach[tip] > reach[root] - tree.step and below_root[tip] > 0 else None
