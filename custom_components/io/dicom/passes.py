"""Several passes over one range, such as contrast or cardiac phases, that are stored under one series UID."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from .headers import Frame
from .stack import SAME_POSITION_MM

EVEN_STEPS = 1.2  # a pass's longest step over its shortest
Slices = list[Frame]


def passes_of(series: Slices) -> dict[str, Slices]:
    """Each pass by the suffix of its case's name, which is empty if there is only one."""
    normal = series[0].normal
    acquisitions = _acquisitions(series, normal)
    if all(len({frame.timing.phases for frame in one}) == 1 for one in acquisitions.values()):
        return acquisitions
    # The times of a gated scan's slabs say nothing of which belong together, so its phases come first.
    phases = _phases(series, normal)
    groups, divide = (phases, _acquisitions) if len(phases) > 1 else (acquisitions, _phases)
    return {first + second: own for first, group in groups.items() for second, own in divide(group, normal).items()}


def _acquisitions(series: Slices, normal: np.ndarray) -> dict[str, Slices]:
    for key in (lambda frame: frame.timing.acquisition, lambda frame: frame.timing.time):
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


def _phases(series: Slices, normal: np.ndarray) -> dict[str, Slices]:
    """The slabs of one triggered scan may differ in phase too. But they follow each other, and phases share a range."""
    divisions = []
    for names in zip(*(frame.timing.phases for frame in series), strict=True):
        phases = defaultdict(list)
        for name, frame in zip(names, series, strict=True):
            phases[f"_phase-{name or 'none'}"].append(frame)
        levels = [_levels(phase, normal) for phase in phases.values()]
        if len(phases) > 1 and min(own[-1] for own in levels) - max(own[0] for own in levels) > SAME_POSITION_MM:
            repeats = len(np.unique(np.concatenate(levels))) < sum(map(len, levels)) - min(map(len, levels)) / 2
            if repeats or all(_is_even(phase, normal) for phase in phases.values()):
                divisions.append(phases)
    # At a fixed delay the percentage varies from beat to beat, and the other way round.
    return min(divisions, key=len, default={"": series})


def _in_order(series: Slices, key: Callable[[Frame], Any]) -> list[Slices]:
    groups = defaultdict(list)
    for frame in series:
        groups[key(frame)].append(frame)
    return [groups[value] for value in sorted(groups)]


def _chained(acquisitions: list[Slices], normal: np.ndarray) -> list[Slices]:
    """Acquisitions that follow each other along the table are one pass. They may share the slice at their joint."""
    chains: list[Slices] = []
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


def _levels(series: Slices, normal: np.ndarray) -> np.ndarray:
    return np.unique(np.round([normal @ frame.position for frame in series], 2))


def _is_even(series: Slices, normal: np.ndarray) -> bool:
    steps = np.diff(_levels(series, normal))
    return bool(steps.max() <= EVEN_STEPS * steps.min())


def _named(passes: list[Slices]) -> dict[str, Slices]:
    if len(passes) == 1:
        return {"": passes[0]}
    numbers = [one[0].timing.acquisition[-1] for one in passes]
    if len(set(numbers)) < len(numbers):
        numbers = list(range(1, len(passes) + 1))
    return {f"_acquisition-{number}": one for number, one in zip(numbers, passes, strict=True)}
