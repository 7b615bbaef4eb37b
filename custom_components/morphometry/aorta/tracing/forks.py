"""The iliac bifurcation in a vessel tree."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...curves import evenly_spaced
from .tree import VesselTree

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
MAX_CROTCH_MM = 13  # wide limbs that part slowly would meet far up in a sac
STILL_AORTA = 0.85  # of the calibre above a fork
GIVEN_REACH_MM = 25  # a fork this near a given bifurcation is that bifurcation's


@dataclass(frozen=True, eq=False)
class Fork:
    """``trunk`` ends where the axes of the ``limbs`` meet. Each limb starts there, and goes on from the waist."""

    trunk: np.ndarray
    limbs: list[np.ndarray]
    both_descend: bool = True


def find_bifurcation(tree: VesselTree, main: np.ndarray, paths: list[np.ndarray]) -> Fork | None:
    """The first fork into two limbs of like calibre, unless one soon ends and the aorta goes on to another fork."""
    forks = _forks(tree, main, paths)
    for fork, lower in pairwise(forks):
        radii = tree.radius(lower.trunk)
        above, between = radii[: len(fork.trunk)], radii[len(fork.trunk) :]
        if fork.both_descend or not between.size or np.median(between) < STILL_AORTA * np.median(above):
            return fork
    return forks[-1] if forks else None


def fork_at(tree: VesselTree, main: np.ndarray, paths: list[np.ndarray], point: np.ndarray) -> Fork:
    """The trunk as far as a bifurcation that a person has pointed at, with the limbs that part near it."""
    forks = [fork for fork in _forks(tree, main, paths) if np.linalg.norm(fork.trunk[-1] - point) < GIVEN_REACH_MM]
    end = int(np.linalg.norm(main - point, axis=1).argmin())
    trunk = main[: max(end, 2) + 1]
    if not forks:
        return Fork(trunk, [])
    shared = forks[0].trunk
    if (above := np.linalg.norm(shared - point, axis=1).argmin()) < len(shared) - 1:
        trunk = shared[: max(above, 2) + 1]
    else:
        trunk = evenly_spaced(np.vstack([shared, point]), 1.0)
    return Fork(trunk, [np.vstack([trunk[-1], limb[limb[:, 2] < trunk[-1, 2]][1:]]) for limb in forks[0].limbs])


def _forks(tree: VesselTree, main: np.ndarray, paths: list[np.ndarray]) -> list[Fork]:
    forks = [fork for path in paths if path is not main and (fork := _fork(tree, main, path))]
    return sorted(forks, key=lambda fork: len(fork.trunk))


def _fork(tree: VesselTree, main: np.ndarray, other: np.ndarray) -> Fork | None:
    """Where two paths part, if they do so as the iliac arteries do."""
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
    junction = max(_junction(apart[:in_mask], waist, wider), 2)
    limbs_of = [np.vstack([middle[junction], path[max(waist, junction + 1) :]]) for path in (main, other)]
    return Fork(evenly_spaced(middle[: junction + 1], 1.0), limbs_of, descent >= FULL_DESCENT)


def _junction(apart: np.ndarray, waist: int, radius: float) -> int:
    """Follow the two axes back from the waist to where they meet. Parallel limbs never do: they get one radius."""
    ahead = apart[waist : waist + max(round(2 * radius), MIN_LIMB_MM)]
    spread, start = np.polyfit(np.arange(len(ahead)), ahead, 1)
    radii_back = start / max(spread, 1e-3) / max(radius, 1.0)
    return waist - round(min(radius * np.interp(radii_back, [0, 3, 4, 8], [0, 3, 3, 1]), MAX_CROTCH_MM))
