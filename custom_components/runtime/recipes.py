"""Between a config and a recipe: what training records of its config, and what inference builds from the record."""

import inspect
from pathlib import Path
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
from .monai_call import running_parser, weights_in_hand
from .parts import class_names, component_class
from .wiring import as_typed, literal

REPLACED = "replaced_parts"  # the id under which ``begin`` lists the parts that are not the bundle's own


def configured_recipe() -> Recipe:
    """The running training config's settings, as its model will carry them."""
    return recipe_in(running_parser())


def recipe_in(parser: ConfigParser) -> Recipe:
    task = parser.get_parsed_content("task")
    names = [name for name in SETTINGS if name in parser and name not in ARCHITECTURE]
    settings = {name: parser.get_parsed_content(name) for name in names}
    settings["optimizer_name"] = "muon" if str(parser.get("optimizer::_target_")).endswith(".Muon") else "adam"
    parts = {as_typed(part): class_names(parser[part]) for part in parser.get(REPLACED, [])}
    identity = {"bundle": task.name, "labels": list(task.labels.values()), "parts": parts}
    return Recipe.from_json(settings | identity | _architecture(parser))


def _architecture(parser: ConfigParser) -> dict[str, Any]:
    """What ``network_def`` builds. Of a class that no stored model may build by itself, only the name is kept."""
    definition = parser["network_def"]
    if not ConfigComponent.is_instantiable(definition):
        raise UserError("network_def needs a _target_, so that the model can say what it is.", Fault.SETTING)
    built = component_class(parser, "network_def")
    keys = definition.keys() - ConfigComponent.non_arg_keys
    given = {key: parser.get_parsed_content(f"network_def::{key}") for key in sorted(keys)}
    if built is model_network:
        return {name: getattr(given["model"].card.recipe, name) for name in ARCHITECTURE}
    if built is build_network:
        return {"network_name": given["name"], "width": given["width"], "network_args": given["arguments"]}
    for name, known in OURS.items():
        if built is known:
            width = given.get("width", inspect.signature(known).parameters["width"].default)
            arguments = {key: given.get(key, default) for key, default in switches(name).items()}
            return {"network_name": name, "width": width, "network_args": arguments}
    for name, known in MONAI.items():
        if built is known and is_plain(given):
            return {"network_name": name, "network_args": given}
    return {"network_name": f"{built.__module__}.{built.__name__}"}


def model_recipe(model: StoredModel) -> Recipe:
    """The stored one. With no model it is the bundle's default, so that MONAI can build and check a config."""
    report_mistakes_briefly()
    return model.card.recipe if model.exists() else recipe_in(_training_config(model.bundle_root))


def model_network(model: StoredModel) -> nn.Module:
    """The stored network with its weights. With no model it is the bundle's default, on which no inference runs."""
    report_mistakes_briefly()
    if weights := weights_in_hand():
        model = StoredModel(weights.parent, model.bundle, model.bundle_root)
    if model.exists():
        return StoredModel(model.members()[0], model.bundle).load()[0]
    return _training_config(model.bundle_root).get_parsed_content("network_def")


def _training_config(root: Path) -> ConfigParser:
    return ConfigParser(
        ConfigParser.load_config_file(root / "configs" / "train.json") | {"bundle_root": literal(str(root))}
    )
