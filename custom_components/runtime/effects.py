"""Refusing an id that would have no effect. MONAI ignores a mistyped one, and one whose part was replaced."""

import re

from monai.bundle import ConfigWorkflow

from ..errors import Fault, UserError
from ..model.recipe import SETTINGS
from ..rules import suggestion
from .layers import Layers
from .monai_call import PACKED_ROOT
from .wiring import Config, as_typed, entries, is_wiring, lookup, overlap, reached_from, strings

# What MONAI and MONAI Label add to a config, or read from it, themselves.
PLATFORM_IDS = {"_meta_", "bundle_root", "device", "displayable_configs"}
TRACKING_IDS = {"tracking_uri", "experiment_name", "run_name", "save_execute_config", "is_not_rank0", "output_dir"}
TRAINING_PARTS = ("network_def", "loss", "optimizer", "lr_scheduler", "train::random_transforms")
INFERENCE_PARTS = ("preprocessing", "inferer", "postprocessing")
# A part that uses these is not fed by their settings.
SHARED = {"recipe", "model", "task", "network", "network_def", "optimizer"}
ALWAYS_READ = {"patch_size", "window", "epochs"}


def refuse_ineffective(workflow: ConfigWorkflow, layers: Layers, training_base: Config, settled: str) -> None:
    config, base = layers.live, layers.base
    runs = [name for name, value in config.items() if value == "@run"]
    if workflow.run_id and workflow.run_id not in workflow.parser:
        raise UserError(
            f"This config has no run {workflow.run_id!r}. {suggestion(str(workflow.run_id), runs)}", Fault.SETTING
        )
    _refuse_unfed(layers)

    imports = [
        id for id in entries(config) if any(re.match(r"\$(import|from) ", text) for text in strings(lookup(config, id)))
    ]
    used = reached_from(config, [*runs, *imports, workflow.init_id, workflow.run_id or "run", workflow.final_id])
    used |= PLATFORM_IDS | {settled, *PACKED_ROOT} | (TRACKING_IDS if "save_execute_config" in config else set())
    if "epochs" in base:
        # A shared overlay may switch off what this bundle does not have.
        used |= {name for name, setting in SETTINGS.items() if name in base or config.get(name, ()) == setting.default}
    # A training overlay may follow any config: the model's stored recipe already has its values.
    from_training = {name for name in training_base.keys() - base.keys() if name not in layers.flags}
    superseded = {
        id for id in entries(base) if layers.named_level(id) < 0 and (id in layers.released or "epochs" not in base)
    }
    for id in sorted({*entries(config), *layers.flags}):
        if not any(overlap(id, other) for other in (*used, *from_training, *superseded)):
            choices = [
                as_typed(key)
                for key in entries(base)
                if key not in runs
                and (
                    not is_wiring(lookup(base, key))
                    or key.endswith("_dir")
                    or key in ("device", "inferer", *TRAINING_PARTS)
                )
            ]
            raise UserError(
                f"--{as_typed(id)} is not a setting of this run. {suggestion(as_typed(id), choices, '--')}",
                Fault.SETTING,
            )


def _refuse_unfed(layers: Layers) -> None:
    """A setting given along with, or after, the replacement of every part that it fed."""
    parts = TRAINING_PARTS if "epochs" in layers.base else INFERENCE_PARTS
    before, now = ({part: _settings_of(config, part) for part in parts} for config in (layers.base, layers.live))
    for name in sorted(set().union(*before.values()) - set().union(*now.values()) - ALWAYS_READ - SHARED):
        fed = [part for part in parts if name in before[part]]
        if lookup(layers.live, name) != {} and layers.named_level(name) >= max(1, *map(layers.named_level, fed)):
            raise UserError(
                f"--{as_typed(name)} has no effect, as it is a setting of the bundle's own {as_typed(fed[0])}, which "
                f'was replaced. Leave it out, or refer to it in yours as "@{as_typed(name)}".',
                Fault.SETTING,
            )


def _settings_of(config: Config, part: str) -> set[str]:
    reached = reached_from(config, [part], SHARED - {part})
    texts = [text for id in reached - (SHARED - {part}) for text in strings(lookup(config, id))]
    stored = {name for text in texts for name in re.findall(r"@recipe\.(\w+)", text)}
    return {id.partition("::")[0] for id in reached - {part}} | stored
