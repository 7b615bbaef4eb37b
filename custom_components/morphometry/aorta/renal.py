"""The renal arteries: the pair of branches that leave the aorta to either side."""

from dataclasses import dataclass

import numpy as np

from .branches import Branch

LEAST_STRENGTH, CLEAR_STRENGTH = 0.27, 0.45  # the right one may be faint, behind the vena cava
MAIN_SHARE = 0.8  # of the strongest on its side
RIVAL_SHARE = 0.6  # of the strongest of all: a lower branch this strong might be a main artery too
SIDEWAYS = np.sin(np.radians(28))  # the coeliac and mesenteric arteries leave nearer the front
BACKWARDS = {-1: -np.sin(np.radians(50)), 1: -np.sin(np.radians(25))}  # left and right; behind these lies the spine
HEADS_SIDEWAYS = 0.65
PAIR_APART_MM = 25
HALF_OSTIUM_MM = 3.0
LOWER_RIVAL_MM = 4


@dataclass(frozen=True)
class RenalLevel:
    position: float
    is_pair: bool
    is_certain: bool


def renal_level(branches: list[Branch]) -> RenalLevel | None:
    """The lower edge of the lowest main artery. It is certain if it is one of a clear pair, with no rival below."""
    lateral = [branch for branch in branches if branch.strength > LEAST_STRENGTH and _is_lateral(branch)]
    strongest = max(lateral, key=lambda branch: branch.strength, default=None)
    if strongest is None or strongest.strength < CLEAR_STRENGTH:
        return None
    main, strengths = [], []
    for side in (-1, 1):
        own = [
            b for b in lateral if b.leaves[0] * side > 0 and abs(b.position - strongest.position) < 2 * PAIR_APART_MM
        ]
        strengths.append(max((branch.strength for branch in own), default=0))
        main.append(max((b.position for b in own if b.strength >= MAIN_SHARE * strengths[-1]), default=-np.inf))
    is_pair = bool(min(strengths) > 0 and np.ptp(main) < PAIR_APART_MM)
    lower = [b.strength for b in lateral if LOWER_RIVAL_MM < b.position - max(main) < 2 * PAIR_APART_MM]
    is_certain = is_pair and max(lower, default=0) < RIVAL_SHARE * strongest.strength
    return RenalLevel(max(main) + HALF_OSTIUM_MM, is_pair, is_certain)


def _is_lateral(branch: Branch) -> bool:
    sideways, forwards, _ = branch.leaves
    side = 1 if sideways > 0 else -1
    return side * sideways > SIDEWAYS and forwards > BACKWARDS[side] and side * branch.heads[0] > HEADS_SIDEWAYS
