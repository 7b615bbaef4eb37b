"""The first step of every run: settling its config, before MONAI builds the parts from it."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from ..console import report_mistakes_briefly
from ..errors import Fault, UserError
from ..model.migrations import MTMU_BEFORE_VERSION_3
from ..model.recipe import ARCHITECTURE, SETTINGS
from ..model.store import WEIGHTS, checkpoint_recipe, read_card
from ..networks.catalogue import OURS, SCALED_BY_WIDTH, check_arguments
from ..rules import one_of
from .effects import TRAINING_PARTS, refuse_ineffective
from .flags import clean_flags
from .layers import EDITED, UNSET, Layers
from .monai_call import running_workflow, weights_in_hand
from .recipes import REPLACED, recipe_in
from .wiring import PACKAGE, is_wiring, literal, lookup, reached_from

OPTIMIZERS = {"adam": "torch.optim.Adam", "muon": f"{PACKAGE}.training.Muon"}

logger = logging.getLogger(__name__)


def begin(config: str) -> None:
    """``config`` names the bundle's file that the others overlay."""
    report_mistakes_briefly()
    workflow = running_workflow()
    if workflow is None:
        return
    logging.getLogger("monai.bundle.scripts").setLevel(logging.WARNING)  # it would echo the flags and every case
    parser, folder = workflow.parser, workflow.config_root_path
    layers = Layers.read(folder, config, parser.get())
    as_given = repr(layers.live)
    clean_flags(layers)
    _quiet_tracking(layers)
    if "epochs" in layers.base:
        _settle_training(parser, layers)
    refuse_ineffective(workflow, layers, ConfigParser.load_config_file(folder / "train.json"), REPLACED)
    if repr(layers.live) != as_given:  # MONAI Label has this run a second time, in the middle of building
        parser.parse(reset=True)


def _quiet_tracking(layers: Layers) -> None:
    if "is_not_rank0" in layers.live:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        layers.live["is_not_rank0"] = int(os.environ.get("RANK", 0)) > 0  # the ranks have not met yet


def _settle_training(parser: ConfigParser, layers: Layers) -> None:
    config = layers.live
    if isinstance(config["optimizer"], str) and not is_wiring(config["optimizer"]):
        raise UserError(
            f"--optimizer takes a _target_, as in the model zoo. Use --optimizer_name {config['optimizer']}.",
            Fault.SETTING,
        )
    _adopt_network(layers)
    config.setdefault(REPLACED, [part for part in TRAINING_PARTS if not layers.is_as_released(part)])
    recipe_only = _read_label_request(parser, layers)
    if weights := weights_in_hand():
        config["pretrained"] = literal(str(weights.parent))
    levels = {name: layers.level(name) for name in SETTINGS if name in layers.base}
    if config.get("pretrained"):
        _inherit(layers, Path(_value(parser, "pretrained")), levels)
    _name_network(layers, levels)
    _name_optimizer(layers)
    if levels.get("decay_epochs", levels["epochs"]) < levels["epochs"] and "lr_scheduler" not in config[REPLACED]:
        recipe = recipe_in(_copy(parser))
        if (apart := recipe.lasting(recipe.epochs).decay_epochs) != recipe.decay_epochs:
            logger.info(
                "To last %d epochs, the rate decays every %d, not every %d.", recipe.epochs, apart, recipe.decay_epochs
            )
            config["decay_epochs"] = apart
    _keep_network_of_stopped_run(parser, layers)
    if recipe_only:
        config |= {"pretrained": None, "fixed_norms": False}  # fresh norms have no statistics to keep


def _keep_network_of_stopped_run(parser: ConfigParser, layers: Layers) -> None:
    """The command that began a run continues it, though the defaults of some switches have changed since."""
    switches = layers.live.get("network_args", {})
    earlier = {
        key: value
        for key, value in MTMU_BEFORE_VERSION_3.items()
        if switches.get(key, value) != value and f"network_args::{key}" not in layers.flags
    }
    if earlier and (stored := checkpoint_recipe(Path(_value(parser, "ckpt_dir")))):
        recipe = recipe_in(_copy(parser))
        if not replace(recipe, network_args=recipe.network_args | earlier).differences(stored):
            layers.live["network_args"] = switches | earlier


def _copy(parser: ConfigParser) -> ConfigParser:
    """To evaluate ids while the config still changes."""
    return ConfigParser(dict(parser.get()))


def _value(parser: ConfigParser, id: str) -> Any:
    return _copy(parser).get_parsed_content(id)


def _adopt_network(layers: Layers) -> None:
    """``network`` may wrap ``network_def``. Where it stands alone, it is the definition."""
    config = layers.live
    if "network_def" not in reached_from(config, ["network"]):
        if layers.named_level("network_def") > EDITED:
            raise UserError("network_def has no effect, as network does not refer to it. Give only one.", Fault.SETTING)
        config["network_def"], config["network"] = config["network"], "@network_def"
        layers.named[layers.named_level("network") - 1].add("network_def")


def _read_label_request(parser: ConfigParser, layers: Layers) -> bool:
    """MONAI Label sets the trainer's epochs, and asks for fine-tuning with a loader that knows nothing of recipes.

    Returns whether the loader loads nothing, which asks for that model's recipe with fresh weights.
    """
    config, train = layers.live, layers.live["train"]
    if train["trainer"]["max_epochs"] != "@epochs":
        config["epochs"], train["trainer"]["max_epochs"] = train["trainer"]["max_epochs"], "@epochs"
        layers.flags.add("epochs")
    handlers = train["handlers"] if isinstance(train["handlers"], list) else []
    for index, handler in enumerate(handlers):
        if isinstance(handler, dict) and str(handler.get("_target_")).endswith("CheckpointLoader"):
            weights = Path(_value(parser, f"train::handlers::{index}::load_path"))
            if weights.name != WEIGHTS:
                raise UserError(
                    f"Only {WEIGHTS} has a recipe, so training cannot start from {weights.name}.", Fault.MODEL
                )
            config["pretrained"] = literal(str(weights.parent))
            config["overwrite"] |= weights.parent.resolve() == Path(_value(parser, "ckpt_dir")).resolve()
            train["handlers"] = [other for other in handlers if other is not handler]
            return handler.get("load_dict") == {}
    return False


def _inherit(layers: Layers, pretrained: Path, levels: dict[str, int]) -> None:
    """Every setting that the user did not choose is the pretrained model's."""
    if not (pretrained / WEIGHTS).is_file():
        raise UserError(
            f"--pretrained {pretrained} holds no {WEIGHTS}. Name the folder of a trained model.", Fault.MODEL
        )
    config = layers.live
    stored = read_card(pretrained, ConfigParser(dict(config)).get_parsed_content("task").name).recipe.as_json()
    own_network = "network_def" in config[REPLACED]
    scaled = stored["network_name"] in SCALED_BY_WIDTH
    for name in (name for name, level in levels.items() if level == UNSET):
        if name in ARCHITECTURE and (not scaled or (own_network and name == "network_name")):
            continue
        if stored[name] is not None or name not in ("learning_rate", "width"):
            config[name] = stored[name]
    if levels.get("network_args", UNSET) > UNSET and scaled:  # a flag sets one switch, and leaves the model's others
        named = {id.rpartition("::")[2] for names in layers.named for id in names}
        given = config["network_args"].items()
        kept = {key: value for key, value in given if key in named or value != layers.base["network_args"].get(key)}
        config["network_args"] = stored["network_args"] | kept
    if not scaled and not own_network:
        config["network_def"] = {
            "_target_": f"{PACKAGE}.runtime.model_network",
            "model": {"_target_": f"{PACKAGE}.model.StoredModel", "ckpt_dir": "@pretrained"},
        }


def _name_network(layers: Layers, levels: dict[str, int]) -> None:
    """``network_name`` is short for the ``network_def`` of a built-in network."""
    config, base = layers.live, layers.base
    name, own = config.get("network_name"), str(lookup(base, "network_def::_target_")).rpartition(".")[2]
    if name and _is_superseded(layers, "network_name", "network_def"):
        name = config["network_name"] = None
    if name not in (None, own):
        one_of(*SCALED_BY_WIDTH).check("--network_name", name)
        if levels.get("network_args") == UNSET and not config.get("pretrained"):
            config["network_args"] = {}
        config["network_def"] = {
            "_target_": f"{PACKAGE}.networks.build_network",
            **{"name": "@network_name", "classes": "$@task.classes", "width": "@width"},
            **{"patch_size": "@patch_size", "arguments": "@network_args"},
        }
    elif own in OURS and "network_args" in base:
        config["network_args"] = base["network_args"] | config["network_args"]
        if not is_wiring(config["width"]) and not any(map(is_wiring, config["network_args"].values())):
            check_arguments(own, config["width"], config["network_args"])


def _name_optimizer(layers: Layers) -> None:
    """``optimizer_name`` is short for the optimiser's ``_target_``."""
    config = layers.live
    if config.get("optimizer_name") and _is_superseded(layers, "optimizer_name", "optimizer"):
        config["optimizer_name"] = None
    if (target := OPTIMIZERS.get(config.get("optimizer_name", ""))) and target != config["optimizer"]["_target_"]:
        config["optimizer"] = {key: value for key, value in config["optimizer"].items() if key != "fused"}
        config["optimizer"]["_target_"] = target


def _is_superseded(layers: Layers, short: str, part: str) -> bool:
    """Whether the part itself was replaced later than its short form was given."""
    first, second = layers.named_level(short), layers.named_level(part, whole=True)
    if first == second > EDITED:
        raise UserError(f"--{short} and --{part} each name the {part}. Give only one.", Fault.SETTING)
    edited = part in layers.live[REPLACED] and layers.named_level(part) == UNSET
    return second > first or (edited and first == UNSET and not layers.base.get(short))
