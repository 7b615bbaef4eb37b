"""Where the aortic trunk starts and ends in its vessel tree."""

from dataclasses import dataclass, field

import numpy as np

from ....errors import UserError
from ...curves import arc_length, evenly_spaced
from ...result import Unmeasurable
from .arch import MIN_ARCH_RADIUS_MM, end_of_part_arch, top_of_arch
from .forks import find_bifurcation, fork_at
from .tree import VesselTree

ROOT_RADIUS_MM = 5.0  # wider than a visceral branch, narrower than an aorta
# What a given bifurcation may leave below it. Iliac arteries that touch pass for an aorta for a few centimetres.
MOST_HIDDEN_MM = 60
AS_WIDE_AS_AORTA = 0.8  # of the radius at the point; an iliac artery has about 0.6
SAC_RADIUS_MM, WIDER_BY_MM = 15, 2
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
    fork = find_bifurcation(tree, main, paths)
    if bifurcation is not None:
        found, fork = fork, fork_at(tree, main, paths, bifurcation)
        if found or not fork.limbs:  # limbs are measured, so where only the point finds them, it hides nothing
            _refuse_hiding(tree, found.trunk if found else main, bifurcation, is_found=found is not None)
    points = fork.trunk if fork else main
    if arc_length(points)[-1] < tree.step:
        raise Unmeasurable(TOO_SHORT)
    return Course(points, top is not None, False, fork is not None, fork.limbs if fork else [], paths)


def _refuse_hiding(tree: VesselTree, trunk: np.ndarray, point: np.ndarray, *, is_found: bool) -> None:
    """Nothing below a bifurcation counts for the aorta's diameter, so a misplaced one gives a plausible wrong number.

    Args:
        trunk: as it runs without the point; to a bifurcation, if one ``is_found``.
    """
    trunk = evenly_spaced(trunk, 1.0)
    end, radii = int(np.linalg.norm(trunk - point, axis=1).argmin()), tree.radius(trunk)
    kept, hidden = radii[: end + 1], radii[end + 1 :]
    aortic_mm = len(hidden) if is_found else np.count_nonzero(hidden >= AS_WIDE_AS_AORTA * kept[-1])
    if hidden.max(initial=0) >= max(SAC_RADIUS_MM, kept[-1] + WIDER_BY_MM):
        cause = f"a sac of {2 * hidden.max():.0f} mm or more"
    elif aortic_mm > MOST_HIDDEN_MM:
        cause = f"{aortic_mm} mm of the aorta"
    elif np.sum(hidden**2) > np.sum(kept**2):
        cause = "most of the aorta"
    else:
        return
    raise UserError(
        f"The bifurcation point at RAS ({', '.join(f'{mm:.1f}' for mm in point)}) would hide {cause} below it. Check "
        "its kind and its place. To measure only a part of the aorta, give a z range."
    )
