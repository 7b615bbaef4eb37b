"""Rules that settings must meet, each with the words that explain it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from .errors import Fault, UserError


@dataclass(frozen=True)
class Rule:
    text: str
    accepts: Callable[[Any], bool]

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise UserError(f"{name} must be {self.text}, but got {value!r}.", Fault.SETTING)


def _span(low: float, high: float) -> str:
    if high < math.inf:
        return f" from {low:g} to {high:g}"
    return f" of at least {low:g}" if low > -math.inf else ""


def number(low: float = -math.inf, high: float = math.inf) -> Rule:
    return Rule(
        f"a number{_span(low, high)}", lambda x: type(x) in (int, float) and math.isfinite(x) and low <= x <= high
    )


def whole(low: int, high: float = math.inf) -> Rule:
    return Rule(f"a whole number{_span(low, high)}", lambda x: type(x) is int and low <= x <= high)


def one_of(*choices: str) -> Rule:
    return Rule(f"one of {', '.join(choices)}", lambda x: x in choices)


def several(count: int | None, rule: Rule) -> Rule:
    def accepts(x: Any) -> bool:
        return isinstance(x, list | tuple) and len(x) == (count or len(x)) and all(map(rule.accepts, x))

    return Rule(f"{f'{count} values' if count else 'a list'}, each {rule.text}", accepts)


def optional(rule: Rule) -> Rule:
    return Rule(f"null or {rule.text}", lambda x: x is None or rule.accepts(x))


def is_plain(value: Any) -> bool:
    """Whether JSON can hold it."""
    if isinstance(value, dict):
        return all(isinstance(key, str) for key in value) and all(map(is_plain, value.values()))
    return all(map(is_plain, value)) if isinstance(value, list | tuple) else type(value) in PLAIN_TYPES


PLAIN_TYPES = (bool, int, float, str, type(None))
PLAIN_VALUES = Rule("a dictionary of plain values", lambda x: isinstance(x, dict) and is_plain(x))
BOOLEAN = Rule("true or false", lambda x: type(x) is bool)
RANGE = Rule("a low and a higher number", lambda x: several(2, number()).accepts(x) and x[0] < x[1])


def suggestion(name: str, known: Iterable[str], prefix: str = "") -> str:
    """The sentence that points from a mistyped name to the nearest right one."""
    names = sorted(known)
    nearest = get_close_matches(name, names, n=1, cutoff=0.5)
    return f"Did you mean {prefix}{nearest[0]}?" if nearest else f"The choices are: {', '.join(names) or 'none'}."
