"""The ``--label_map`` flag."""

import re
from collections.abc import Mapping

from ...errors import UserError

PAIR = re.compile(r"(-?\d+)(?:\.0*)?\s*(?::|=|->)\s*(\d+)(?:\.0*)?(?![\d.])")


def parse_label_map(value: object) -> dict[int, int] | None:
    """Stored value to label, from a dict or from text. Nothing given is ``None``.

    >>> parse_label_map("255=1, 128=2")
    {128: 2, 255: 1}
    """
    if value is None:
        return None
    if isinstance(value, Mapping):
        text = ",".join(f"{stored}:{label}" for stored, label in value.items())
    else:
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    text = re.sub(r"""[{}\[\]"']""", "", text)
    pairs = {(int(stored), int(label)) for stored, label in PAIR.findall(text)}
    if PAIR.sub(" ", text).strip(",; \t\n") or len(dict(pairs)) < len(pairs):
        raise UserError(
            f"--label_map must give each stored value one label, such as 255:1 or 255:1,128:2; it was {value!r}."
        )
    return dict(sorted(pairs)) or None


def describe_labels(labels: Mapping[int, str]) -> str:
    return ", ".join(f"{value} = {name}" for value, name in {0: "background", **labels}.items())
