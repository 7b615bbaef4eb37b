"""Telling whether the parts that a config names are those of an earlier run."""

import inspect
from collections.abc import Iterable
from pathlib import Path
from pydoc import locate
from typing import Any

from monai.bundle import ConfigComponent, ConfigParser

from ..errors import Fault, UserError
from ..io.digests import bytes_digest, digest_of
from ..rules import is_plain
from .monai_call import running_parser
from .wiring import PACKAGE, as_typed, is_wiring, portable, references

# Each run accounts for these itself, or may change them and still be the same run.
ACCOUNTED_FOR = {"task", "model", "recipe", "network", "optimizer", "device", "epochs", "decay_epochs", "hu_offset"}
VERSIONED = (PACKAGE, "monai", "torch", "builtins")


def component_class(parser: ConfigParser, id: str) -> Any:
    target = parser.get_parsed_content(f"{id}::_target_")
    name = ConfigComponent({"_target_": target}, locator=parser.locator).resolve_module_name()
    found = locate(name) if isinstance(name, str) else name
    if found is None:
        raise UserError(
            f"{as_typed(id)} names {target}, which cannot be imported. Give one of MONAI's classes, or the full name "
            "of one on your PYTHONPATH.",
            Fault.SETTING,
        )
    return found


def class_names(part: Any) -> list[str]:
    """Only the names: arguments may hold paths, and recipes get shared."""
    if isinstance(part, list):
        return [name for item in part for name in class_names(item)]
    if isinstance(part, dict):
        own = [str(part["_target_"]).rpartition(".")[2]] if "_target_" in part else []
        return own + class_names(list(part.values()))
    return []


def parts_digest(ids: Iterable[str], *, with_source: bool = False, skipping: str | None = None) -> str:
    """Changes with any class or argument in the running config's ``ids``, however deep, or behind a reference.

    Args:
        with_source: also with the source files of the user's own classes and functions.
        skipping: the name of a class that makes no difference.
    """
    parser = running_parser()

    def source(thing: Any) -> str | None:
        owner = thing if inspect.isclass(thing) or inspect.isfunction(thing) else type(thing)
        file = getattr(inspect.getmodule(owner), "__file__", None)
        wanted = with_source and file and str(owner.__module__).partition(".")[0] not in VERSIONED
        return bytes_digest(Path(str(file))).hex() if wanted else None

    def spelled_out(id: str) -> Any:
        value = parser[id]
        if isinstance(value, list):
            return [item for index in range(len(value)) if (item := spelled_out(f"{id}::{index}")) != {}]
        if isinstance(value, dict):
            built = parser.get_parsed_content(id) if "_target_" in value else value
            if built is None or type(built).__name__ == skipping:
                return {}
            keys = portable(value).keys() - {"_disabled_"}
            return {key: spelled_out(f"{id}::{key}") for key in keys} | {"_source_": source(built)}
        if not is_wiring(value):
            return portable(value)
        others, result = references(value), parser.get_parsed_content(id)
        if is_plain(result) and not others & ACCOUNTED_FOR:
            return portable(result)
        return [portable(value), source(result), *map(spelled_out, sorted(others - ACCOUNTED_FOR))]

    return digest_of([spelled_out(id) for id in ids])
