"""The parts of a config that a user may replace, and telling whether they are those of an earlier run."""

import inspect
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from ..io.digests import bytes_digest, digest_of
from ..rules import is_plain
from .call_stack import running_parser, running_workflow
from .references import PACKAGE, Config, as_typed, is_wiring, lookup, portable, reached_from, references

PREPROCESSING = "train::preprocessing"
TRAINING_PARTS = (
    *("loss", "optimizer", "lr_scheduler", "validate::key_metric"),
    *(PREPROCESSING, "train::deterministic_transforms", "train::random_transforms"),
)
INFERENCE_PARTS = ("preprocessing", "inferer", "postprocessing")
# Each run accounts for these itself, or may change them and still be the same run.
ACCOUNTED_FOR = {"task", "model", "recipe", "network", "optimizer", "device", "epochs", "decay_epochs", "hu_offset"}
VERSIONED = (PACKAGE, "monai", "torch", "builtins")


def training_parts(config: Config) -> dict[str, str]:
    """The id of each part by its name. ``network`` may wrap ``network_def``, or stand in its place."""
    definition = "network_def" if "network_def" in reached_from(config, ["network"]) else "network"
    return {"network_def": definition} | {as_typed(id): id for id in TRAINING_PARTS}


def replaced_parts(parser: ConfigParser) -> dict[str, list[str]]:
    """The classes in each part that an overlay or a flag has changed."""
    if not (workflow := running_workflow()):
        return {}
    own = ConfigParser.load_config_file(workflow.config_root_path / "train.json")
    parts = {name: (parser[id], lookup(own, id)) for name, id in training_parts(parser.get()).items()}
    return {name: class_names(part) for name, (part, shipped) in parts.items() if portable(part) != portable(shipped)}


def training_digests() -> dict[str, str]:
    return {name: parts_digest([id]) for name, id in training_parts(running_parser().get()).items()}


def class_names(part: Any) -> list[str]:
    """Only the names: arguments may hold paths, and recipes get shared."""
    if isinstance(part, list):
        return [name for item in part for name in class_names(item)]
    if isinstance(part, dict):
        target = part.get("_target_")
        own = [str(target).rpartition(".")[2]] if target and not is_wiring(target) else []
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
