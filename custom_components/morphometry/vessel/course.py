"""Where the aortic trunk starts and ends in its vessel tree."""

from dataclasses import dataclass, field

import numpy as np

from ..curves import arc_length
from ..result import Unmeasurable
from .arch import MIN_ARCH_RADIUS_MM, end_of_part_arch, top_of_arch
from .forks import find_bifurcation, fork_at
from .tree import VesselTree

ROOT_RADIUS_MM = 5.0  # wider than a visceral branch, narrower than an aorta
TOO_SHORT = "The mask is too short to have a centreline."


@dataclass(frozen=True, eq=False)
class Course:
    """A rough path down a vessel. It starts before the top of an arch, and may end anywhere on an end face.

    ``limbs`` leave its bifurcation, and ``branches`` are all the paths of its tree.
    """

    points: np.ndarray
    starts_at_arch: bool = False
    starts_at_fork: bool = False
    ends_at_bifurcation: bool = False
    limbs: list[np.ndarray] = field(default_factory=list)
    branches: list[np.ndarray] = field(default_factory=list)

    @property
    def open_ends(self) -> tuple[bool, bool]:
        """Whether the vessel leaves the mask at the top, and at the bottom."""
        return not (self.starts_at_arch or self.starts_at_fork), not self.ends_at_bifurcation


def find_course(tree: VesselTree, bifurcation: np.ndarray | None = None) -> Course:
    thick = tree.depths >= min(ROOT_RADIUS_MM, tree.depths.max() / 2)
    root = int(np.argmax(np.where(thick, tree.points[:, 2] + tree.depths / 100, -np.inf)))
    paths = tree.branches(root)
    top = top_of_arch(tree, paths)
    if top is not None:
        start, descending = top
        paths = tree.branches(tree.nearest_cell(start))
        misses = [np.linalg.norm(path - descending, axis=1).min() for path in paths]
        paths = [path for path, miss in zip(paths, misses, strict=True) if miss <= min(misses) + MIN_ARCH_RADIUS_MM]
    elif (tip := end_of_part_arch(tree, root, tree.bulkiest(paths))) is not None:
        paths = tree.branches(tip)
    main = tree.bulkiest(paths)
    fork = find_bifurcation(tree, main, paths) if bifurcation is None else fork_at(tree, main, paths, bifurcation)
    points = fork.trunk if fork else main
    if arc_length(points)[-1] < tree.step:
        raise Unmeasurable(TOO_SHORT)
    return Course(points, top is not None, False, fork is not None, fork.limbs if fork else [], paths)
