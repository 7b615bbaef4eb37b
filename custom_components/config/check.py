"""Refusing an id that would have no effect. MONAI ignores a mistyped one, and one whose part was replaced."""

import re

from monai.bundle import ConfigParser, ConfigWorkflow

from ..errors import Fault, UserError
from ..model.recipe import SETTINGS
from ..rules import suggestion
from .call_stack import given_flags, overlay_files, running_workflow
from .flags import is_path, typed_flags
from .parts import INFERENCE_PARTS, TRAINING_PARTS, training_parts
from .references import Config, as_typed, entries, is_wiring, lookup, normalised, overlap, reached_from, strings

# What MONAI and MONAI Label add to a config, or read from it, themselves.
PLATFORM_IDS = {"_meta_", "bundle_root", "device", "displayable_configs", "is_not_rank0"}
TRACKING_IDS = {"tracking_uri", "experiment_name", "run_name", "save_execute_config", "output_dir"}
# A part that uses these is not fed by their settings.
SHARED = {"recipe", "model", "task", "network", "network_def", "optimizer", "inherited", "default_switches"}
ALWAYS_READ = {"spacing", "crop", "patch_size", "window", "epochs"}
LOADER = "train::dataloader"  # it has settings, but a run may change it and still be the same run

Layers = list[set[str]]  # the ids that each overlay sets, and last those of the flags


def check_ids(config: str) -> None:
    """``config`` names the bundle's file that the others overlay."""
    if not (workflow := running_workflow()):
        return
    live, base = workflow.parser.get(), ConfigParser.load_config_file(workflow.config_root_path / config)
    overlays = map(ConfigParser.load_config_file, overlay_files())
    layers = [set(map(normalised, ids)) for ids in (*overlays, {*given_flags(), *typed_flags()})]
    if isinstance(name := live.get("optimizer"), str) and not is_wiring(name):
        raise UserError(
            f"--optimizer takes a _target_, as in the model zoo. Use --optimizer_name {name}.", Fault.SETTING
        )
    _refuse_settings_of_replaced_parts(live, base, layers)
    _refuse_unused(workflow, live, base, layers)


def _last_to_set(id: str, layers: Layers) -> int:
    """The number of that layer, from 1, or 0 if the id is as the bundle's own file has it."""
    return max((number for number, ids in enumerate(layers, 1) if any(overlap(id, one) for one in ids)), default=0)


def _refuse_unused(workflow: ConfigWorkflow, live: Config, base: Config, layers: Layers) -> None:
    runs = [name for name, value in live.items() if value == "@run"]
    if workflow.run_id and workflow.run_id not in workflow.parser:
        raise UserError(
            f"This config has no run {workflow.run_id!r}. {suggestion(str(workflow.run_id), runs)}", Fault.SETTING
        )
    imports = [
        id for id in entries(live) if any(re.match(r"\$(import|from) ", text) for text in strings(lookup(live, id)))
    ]
    roots = [*runs, *imports, workflow.init_id, workflow.run_id or "run", workflow.final_id]
    if is_training := "epochs" in base:
        # The recipe reads every setting. A shared overlay may switch off what this bundle does not have.
        roots += [name for name, setting in SETTINGS.items() if name in base or live.get(name, ()) == setting.default]
    allowed = reached_from(live, roots) | PLATFORM_IDS | (TRACKING_IDS if "save_execute_config" in live else set())
    # The bundle's own ids may have served only a part that was replaced.
    own = reached_from(base, roots) if is_training else base
    allowed |= {id for id in entries(base) if ("::" in id or id in own) and not _last_to_set(id, layers)}
    # A training overlay may follow any config: the model's stored recipe already has its values.
    allowed |= ConfigParser.load_config_file(workflow.config_root_path / "train.json").keys() - base.keys() - layers[-1]
    for id in sorted({*entries(live), *layers[-1]}):
        if not any(overlap(id, other) for other in allowed):
            choices = [as_typed(key) for key in entries(base) if key not in (id, *runs) and _is_for_users(key, base)]
            raise UserError(
                f"--{as_typed(id)} is not a setting of this run. {suggestion(as_typed(id), choices, '--')}",
                Fault.SETTING,
            )


def _is_for_users(id: str, base: Config) -> bool:
    named = (*SETTINGS, *TRAINING_PARTS, *INFERENCE_PARTS, LOADER, "network_def", "device")
    return id in named or is_path(id) or not is_wiring(lookup(base, id))


def _refuse_settings_of_replaced_parts(live: Config, base: Config, layers: Layers) -> None:
    """A setting that an earlier overlay gave is no mistake: the part was replaced after it."""
    before, now = (_settings_by_part(config, "epochs" in base) for config in (base, live))
    if "network" in now and _last_to_set("network_def", layers):
        raise UserError("network_def has no effect, as network does not refer to it. Give only one.", Fault.SETTING)
    for name in sorted(set().union(*before.values()) - set().union(*now.values()) - ALWAYS_READ - SHARED):
        fed = [part for part in before if name in before[part]]
        replaced_by = max(_last_to_set(part, layers) for part in (*fed, *now.keys() - before.keys()))
        if lookup(live, name) != {} and _last_to_set(name, layers) >= max(1, replaced_by):
            raise UserError(
                f"--{as_typed(name)} has no effect, as it is a setting of the bundle's own {as_typed(fed[0])}, which "
                f'was replaced. Give only one of the two, or refer to it in yours as "@{as_typed(name)}".',
                Fault.SETTING,
            )


def _settings_by_part(config: Config, is_training: bool) -> dict[str, set[str]]:
    parts = (*training_parts(config).values(), LOADER) if is_training else INFERENCE_PARTS
    return {part: _settings_of(config, part) for part in parts}


def _settings_of(config: Config, part: str) -> set[str]:
    """The ids that a part refers to, and the settings that it takes from a stored recipe."""
    shared = SHARED - {part}
    reached = reached_from(config, [part], stop={*shared, *SETTINGS})
    texts = [text for id in reached - shared for text in strings(lookup(config, id))]
    stored = {name for text in texts for name in re.findall(r"@recipe\.(\w+)", text)}
    return {id.partition("::")[0] for id in reached - {part, *TRAINING_PARTS}} | stored
