"""Drawing from the simulator's tables."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

Range = tuple[float, float]
Option = TypeVar("Option")

FULL_TURN = (0, 2 * np.pi)


def choose(rng: np.random.Generator, shares: Mapping[Option, float]) -> Option:
    """One of the keys, each as often as its share."""
    return list(shares)[rng.choice(len(shares), p=list(shares.values()))]
