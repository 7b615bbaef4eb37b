"""Reasons to look at a mask, each with its weight."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

LEAST_WEIGHT = 0.1  # a fainter doubt is not worth a reader's time


@dataclass(frozen=True)
class Doubt:
    """``weight`` is the review score of a case with no other doubt. ``ras_mm`` is where to look, if anywhere."""

    code: str
    weight: float
    text: str
    ras_mm: tuple[float, ...] | None = None


class Sign(NamedTuple):
    """Something to measure, of which good masks have up to ``usual``. ``text`` takes the amount.

    ``most`` is below 1 for a sign that right masks also show now and then, however large it is.
    """

    code: str
    usual: float
    doubtful: float
    text: str
    most: float = 1.0

    def weight(self, amount: float) -> float:
        """0 up to ``usual`` and half of ``most`` at ``doubtful``. It keeps rising, so that worse cases rank higher.

        >>> [Sign("gap", 2, 10, "").weight(mm) for mm in (1, 10, 26)]
        [0.0, 0.5, 0.75]
        """
        excess = max(float(amount) - self.usual, 0.0)
        return self.most * excess / (excess + self.doubtful - self.usual)

    def doubt(self, amount: float, place: Iterable[float] | None = None, **details: object) -> Doubt:
        ras_mm = None if place is None else tuple(round(float(mm), 1) for mm in place)
        return Doubt(self.code, self.weight(amount), self.text.format(amount, **details), ras_mm)


def weighty(doubts: Iterable[Doubt]) -> list[Doubt]:
    """The heaviest of each code, heaviest first, without the faint ones."""
    heaviest: dict[str, Doubt] = {}
    for doubt in sorted(doubts, key=lambda doubt: -doubt.weight):
        heaviest.setdefault(doubt.code, doubt)
    return [doubt for doubt in heaviest.values() if doubt.weight >= LEAST_WEIGHT]


def joint_weight(doubts: Iterable[Doubt]) -> float:
    """As if each weight were the chance of an independent fault.

    >>> joint_weight([Doubt("a", 0.5, ""), Doubt("b", 0.5, "")])
    0.75
    """
    return float(1 - np.prod([1 - doubt.weight for doubt in doubts]))
