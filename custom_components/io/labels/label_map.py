"""The ``--label_map`` flag."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from ...errors import UserError
from .names import Role, meaning_of, plain

NUMBER = r"-?\d+(?:\.0*)?(?![\w.])"
NAME = r"[^\W\d][\w-]*"
PAIR = re.compile(rf"({NUMBER}|{NAME}(?: [\w-]+)*?)\s*(?::|=|->)\s*((?!-){NUMBER}|{NAME})")
LabelMap = Mapping[int | str, int | str]


def parse_label_map(value: object) -> dict[int | str, int | str] | None:
    """Stored value or name to label, from a dict or from text. Nothing given is ``None``.

    >>> parse_label_map("255=1, 128=2, left ILT:thrombus")
    {128: 2, 255: 1, 'left ILT': 'thrombus'}
    """
    if value is None:
        return None
    if isinstance(value, Mapping):
        text = ",".join(f"{stored}:{label}" for stored, label in value.items())
    else:
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    text = re.sub(r"""[{}\[\]"']""", "", text)
    pairs = {(_number_or_name(stored), _number_or_name(label)) for stored, label in PAIR.findall(text)}
    if PAIR.sub(" ", text).strip(",; \t\n") or len(dict(pairs)) < len(pairs):
        raise UserError(
            "--label_map must give each stored value or name one label, such as 255:1 or 255:1,128:2 or ILT:thrombus; "
            f"it was {value!r}."
        )
    return dict(sorted(pairs, key=lambda pair: (isinstance(pair[0], str), pair[0]))) or None


def _number_or_name(text: str) -> int | str:
    return int(float(text)) if re.fullmatch(NUMBER, text) else text


def describe_labels(labels: Mapping[int, str]) -> str:
    return ", ".join(f"{value} = {name}" for value, name in {0: "background", **labels}.items())


@dataclass(frozen=True)
class Numbering:
    """A task's labels, and what the user's ``flag`` converts to them."""

    labels: Mapping[int, str]
    given: LabelMap
    flag: str

    @cached_property
    def by_value(self) -> dict[int, int | Role]:
        return {key: self._target(label) for key, label in self.given.items() if isinstance(key, int)}

    @cached_property
    def by_name(self) -> dict[str, int | Role]:
        return {plain(key): self._target(label) for key, label in self.given.items() if isinstance(key, str)}

    def meaning_of(self, name: str) -> int | Role:
        return self.by_name.get(plain(name), meaning_of(name, self.labels))

    def _target(self, label: int | str) -> int | Role:
        target = label if isinstance(label, int) else 0 if label == "background" else meaning_of(label, self.labels)
        if target not in (0, *self.labels, Role.OUTER):
            raise UserError(f"{self.flag} converts to {label}, but the labels are {describe_labels(self.labels)}.")
        return target
