"""Between a config and a recipe: what training records of its config, and what inference builds from the record."""

import inspect
from pathlib import Path
from pydoc import locate
from typing import Any

from monai.bundle import ConfigComponent, ConfigParser
from torch import nn

from ..console import report_mistakes_briefly
from ..errors import Fault, UserError
from ..model import Recipe, StoredModel
from ..model.recipe import ARCHITECTURE, SETTINGS
from ..networks import build_network
from ..networks.catalogue import MONAI, OURS, switches
from ..rules import is_plain
from .call_stack import running_parser, weights_in_hand
from .parts import replaced_parts, training_parts
from .references import literal, reached_from


def configured_settings() -> dict[str, Any]:
    """The running training config's settings, other than the network's."""
    parser = running_parser()
    settings = {name: parser.get_parsed_content(name) for name in SETTINGS.keys() - ARCHITECTURE if name in parser}
    settings["epochs"] = parser.get_parsed_content("train::trainer::max_epochs")  # MONAI Label sets this id
    if "optimizer_name" not in reached_from(parser.get(), ["optimizer"], stop=["network"]):
        settings["optimizer_name"] = "muon" if str(parser.get("optimizer::_target_")).endswith(".Muon") else "adam"
    return settings


def configured_recipe() -> Recipe:
    """All that the running training config's model will carry."""
    parser = running_parser()
    task = parser.get_parsed_content("task")
    identity = {"bundle": task.name, "labels": list(task.labels.values()), "parts": replaced_parts(parser)}
    network = _architecture(parser, training_parts(parser.get())["network_def"])
    return Recipe.from_json(configured_settings() | identity | network)


def _architecture(parser: ConfigParser, id: str) -> dict[str, Any]:
    """What that id builds. Of a class that no stored model may build by itself, only the name is kept."""
    built, keys = _class_of(parser, id), parser[id].keys() - ConfigComponent.non_arg_keys
    given = {key: parser.get_parsed_content(f"{id}::{key}") for key in sorted(keys)}
    if built is build_network:
        if unknown := keys - inspect.signature(build_network).parameters.keys():
            raise UserError(f"{id} has no argument {min(unknown)}. Use --network_args#{min(unknown)}.", Fault.SETTING)
        width = None if given["name"] in MONAI else given["width"]
        return {"network_name": given["name"], "width": width, "network_args": given["arguments"]}
    for name, known in OURS.items():
        if built is known:
            width = given.get("width", inspect.signature(known).parameters["width"].default)
            arguments = {key: given.get(key, default) for key, default in switches(name).items()}
            return {"network_name": name, "width": width, "network_args": arguments}
    for name, known in MONAI.items():
        if built is known and is_plain(given):
            return {"network_name": name, "network_args": given}
    return {"network_name": f"{built.__module__}.{built.__name__}"}


def _class_of(parser: ConfigParser, id: str) -> Any:
    if not ConfigComponent.is_instantiable(parser[id]):
        raise UserError(f"{id} needs a _target_, so that the model can say what it is.", Fault.SETTING)
    target = parser.get_parsed_content(f"{id}::_target_")
    name = ConfigComponent({"_target_": target}, locator=parser.locator).resolve_module_name()
    if (found := locate(name) if isinstance(name, str) else name) is None:
        raise UserError(
            f"{id} names {target}, which cannot be imported. Give one of MONAI's classes, or the full name of one on "
            "your PYTHONPATH.",
            Fault.SETTING,
        )
    return found


def model_recipe(model: StoredModel) -> Recipe:
    """The stored one. With no model it is the bundle's default, so that MONAI can build and check a config."""
    report_mistakes_briefly()
    return model.card.recipe if model.exists() else default_part(model.bundle_root, "recipe")


def model_network(model: StoredModel) -> nn.Module:
    """The stored network with its weights. With no model it is the bundle's default, on which no inference runs."""
    report_mistakes_briefly()
    if weights := weights_in_hand():
        model = StoredModel(weights.parent, model.bundle, model.bundle_root)
    if model.exists():
        return StoredModel(model.members()[0], model.bundle).load()[0]
    return default_part(model.bundle_root, "network_def")


def default_part(root: Path, id: str) -> Any:
    """What that id of a bundle's ``train.json`` builds, with no overlay or flag."""
    config = ConfigParser.load_config_file(root / "configs" / "train.json")
    return ConfigParser(config | {"bundle_root": literal(str(root))}).get_parsed_content(id)
