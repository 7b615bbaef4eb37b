"""Reading a config's references, without building anything."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from monai.bundle import ConfigParser, ReferenceResolver

PACKAGE = __name__.partition(".config")[0]  # a packed bundle carries it under another name
Config = dict[str, Any]


def normalised(id: str) -> str:
    return ReferenceResolver.normalize_id(id.lstrip("+"))


def as_typed(id: str) -> str:
    return id.replace("::", "#")


def overlap(first: str, second: str) -> bool:
    """Whether one id is the other, or lies within it."""
    return f"{first}::".startswith(f"{second}::") or f"{second}::".startswith(f"{first}::")


def lookup(config: Config, id: str) -> Any:
    return ConfigParser(config, globals=False).get(id)


def is_wiring(value: Any) -> bool:
    return "_target_" in repr(value) or (isinstance(value, str) and value.startswith(("$", "@")))


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def references(value: Any) -> set[str]:
    return {id for text in strings(value) for id in ReferenceResolver.match_refs_pattern(text)}


def reached_from(config: Config, roots: Iterable[str], stop: Iterable[str] = ()) -> set[str]:
    """The roots and all that they refer to, except by way of ``stop``."""
    parser, reached, waiting, ends = ConfigParser(config, globals=False), set(), list(roots), set(stop)
    while waiting:
        if (id := waiting.pop()) not in reached:
            reached.add(id)
            waiting += [] if id in ends else references(parser.get(id))
    return reached


def entries(config: Config, prefix: str = "") -> Iterator[str]:
    """The ids that stand for something by themselves: a plain dictionary, such as ``train``, only groups them."""
    for key, value in config.items():
        if isinstance(value, dict) and value and "_target_" not in value:
            yield from entries(value, f"{prefix}{key}::")
        else:
            yield f"{prefix}{key}"


def portable(value: Any) -> Any:
    """The same for a config as written, as MONAI has read it, and as it is packed."""
    if isinstance(value, dict):
        return {str(key): portable(item) for key, item in value.items() if key not in ("_requires_", "_desc_")}
    if isinstance(value, list | tuple):
        return [portable(item) for item in value]
    if isinstance(value, str):
        return re.sub(rf"^(custom_components|{PACKAGE})\.", ".", value.replace("#", "::"))
    return value if isinstance(value, bool | int | float | None) else type(value).__name__


def literal(text: str) -> str:
    """The config value that stands for exactly this text. MONAI rewrites #, and reads a first $, @ or % itself.

    >>> literal("out"), literal("out#1")
    ('out', '$"out\\\\x231"')
    """
    if "#" not in text and not text.startswith(("$", "@", "%")):
        return text
    return "$" + json.dumps(text, ensure_ascii=False).replace("#", r"\x23").replace("@", r"\x40")
