"""Several passes over one range, such as contrast phases, that are stored under one series UID."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from .headers import Header
from .stack import SAME_POSITION_MM

EVEN_STEPS = 1.2  # a pass's longest step over its shortest
Series = list[Header]


def passes_of(series: Series) -> dict[str, Series]:
    """Each pass by the suffix of its case's name, which is empty if there is only one."""
    normal = np.cross(*np.reshape(series[0].frames[0].orientation, (2, 3)))
    for key in (lambda header: header.acquisition, lambda header: header.time):
        acquisitions = _in_order(series, key)
        chains = _chained(acquisitions, normal)
        passes = [chain for chain in chains if len(_levels(chain, normal)) > 1]  # a lone slice timed the contrast
        # Where nearly each slice has its own number or time, these may be in any order, so the result must bear it out.
        is_credible = 2 * len(acquisitions) <= len(series) or (
            len(passes) == len(chains) <= len(series) / 4 and all(_is_even(one, normal) for one in passes)
        )
        if len(chains) > 1 and passes and is_credible:
            return _named(passes)
    return {"": series}


def _in_order(series: Series, key: Callable[[Header], Any]) -> list[Series]:
    groups = defaultdict(list)
    for header in series:
        groups[key(header)].append(header)
    return [groups[value] for value in sorted(groups)]


def _chained(acquisitions: list[Series], normal: np.ndarray) -> list[Series]:
    """Acquisitions that follow each other along the table are one pass. They may share the slice at their joint."""
    chains: list[Series] = []
    low, high = -np.inf, np.inf
    for acquisition in acquisitions:
        first, last = _levels(acquisition, normal)[[0, -1]]
        shared = min(high, last) - max(low, first)
        if shared > SAME_POSITION_MM or (first == last and shared >= -SAME_POSITION_MM):
            chains.append([])
            low, high = first, last
        chains[-1] += acquisition
        low, high = min(low, first), max(high, last)
    return chains


def _levels(series: Series, normal: np.ndarray) -> np.ndarray:
    return np.unique(np.round([normal @ frame.position for header in series for frame in header.frames], 2))


def _is_even(series: Series, normal: np.ndarray) -> bool:
    steps = np.diff(_levels(series, normal))
    return bool(steps.max() <= EVEN_STEPS * steps.min())


def _named(passes: list[Series]) -> dict[str, Series]:
    if len(passes) == 1:
        return {"": passes[0]}
    numbers = [int(one[0].acquisition[-1]) for one in passes]
    if len(set(numbers)) < len(numbers):
        numbers = list(range(1, len(passes) + 1))
    return {f"_acquisition-{number}": one for number, one in zip(numbers, passes, strict=True)}
