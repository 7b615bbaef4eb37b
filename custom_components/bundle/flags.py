"""Vetting a run's flags. MONAI ignores a mistyped one, reads ``false`` as a true string, and ``2024`` as a number."""

import logging
import re
import sys
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow
from monai.utils import ensure_tuple

from ..console import as_boolean, report_mistakes_briefly, started_by_monai
from ..errors import UserError
from ..rules import BOOLEAN, RANGE, number, one_of, optional, suggestion, whole
from .location import monai_variable, running_workflow

# What MONAI and MONAI Label add to a config themselves.
PLATFORM_IDS = {"_meta_", "tracking_uri", "experiment_name", "run_name", "save_execute_config", "finalize"}
MONAI_FLAGS = {"config_file", "meta_file", "logging_file", "args_file", "run_id", "init_id", "final_id", "tracking"}
RULES = {
    "seed": whole(0, 2**32 - 1),
    "hu_offset": number(),
    "workers": optional(whole(0)),
    "val_interval": optional(whole(1)),
    "amp": optional(BOOLEAN),
    "z_range_mm": optional(RANGE),
    "split": optional(one_of("unseen", "train", "val", "test", "all")),
}


def begin(config: str) -> None:
    """The first step of every run. ``config`` names the bundle's file that the others overlay."""
    report_mistakes_briefly()
    workflow = running_workflow()
    if workflow is None:
        return
    logging.getLogger("monai.bundle.scripts").setLevel(logging.WARNING)  # it would echo the flags and every case
    base = _read(workflow, config)
    _refuse_unknown(workflow, base)
    settings, typed = _settings(workflow), _typed_flags()
    changed = False
    for name in settings.keys() & base.keys() - {"bundle_root"}:
        value = _cleaned(name, settings[name], base[name], typed.get(name))
        rule = BOOLEAN if isinstance(base[name], bool) else RULES.get(name)
        if rule and not _is_wiring(value):
            rule.check(f"--{name}", value)
        if repr(value) != repr(settings[name]):
            settings[name], changed = value, True
    if changed:
        workflow.parser.parse(reset=True)


def chosen_settings() -> list[str]:
    """The ids of ``train.json`` that a flag or an overlay has set."""
    workflow = running_workflow()
    if workflow is None:
        return []
    base = _read(workflow, "train.json")
    overlays = [ConfigParser.load_config_file(file) for file in ensure_tuple(monai_variable("config_file") or ())[1:]]
    named = {_top_level(name) for source in (_flags(), _typed_flags(), *overlays) for name in source}
    return [name for name in base if name in named or _settings(workflow).get(name) != base[name]]


def _settings(workflow: ConfigWorkflow) -> Any:
    return workflow.parser.config


def _read(workflow: ConfigWorkflow, name: str) -> dict[str, Any]:
    return ConfigParser.load_config_file(workflow.config_root_path / name)


def _top_level(name: str) -> str:
    return re.split("#|::", name.lstrip("+"))[0]


def _flags() -> dict[str, Any]:
    return monai_variable("override") or {}


def _typed_flags() -> dict[str, str]:
    """The flags as they were typed, before fire read them as Python."""
    words = sys.argv[1:] if started_by_monai() else []
    typed = {}
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            typed[name.replace("-", "_")] = value if equals else "" if following.startswith("--") else following
    return typed


def _refuse_unknown(workflow: ConfigWorkflow, base: dict[str, Any]) -> None:
    if workflow.run_id and workflow.run_id not in workflow.parser:
        runs = [name for name, value in base.items() if value == "@run"]
        raise UserError(f"This config has no run {workflow.run_id!r}. {suggestion(str(workflow.run_id), runs)}")
    settings = _settings(workflow)
    flagged = {_top_level(name) for name in (*_flags(), *_typed_flags())} - MONAI_FLAGS
    referenced = set(re.findall(r"@(\w+)", repr(settings)))  # an overlay's own helpers
    # A training overlay may follow any config: the model's stored recipe already has its values.
    from_recipes = _read(workflow, "train.json").keys() - flagged
    written = set() if monai_variable("tracking") else settings.keys()  # experiment tracking adds ids of its own
    for name in sorted((written | flagged) - base.keys() - PLATFORM_IDS - referenced - from_recipes):
        choices = [key for key, value in base.items() if not _is_wiring(value) or key in ("ckpt_dir", "device")]
        raise UserError(f"--{name} is not a setting of this run. {suggestion(name, choices, '--')}")


def _is_wiring(value: Any) -> bool:
    return "_target_" in repr(value) or (isinstance(value, str) and value.startswith(("$", "@")))


def _cleaned(name: str, value: Any, default: Any, typed: str | None) -> Any:
    if name.endswith("_dir") or name == "pretrained":
        if typed == "":
            raise UserError(f"--{name} needs a path.")
        if typed is None and (not value or _is_wiring(value)):
            return value
        # A Path, because MONAI rewrites the # in any string.
        return Path(str(value) if typed is None else typed).expanduser()
    if typed in ("None", "null"):
        return None
    if isinstance(default, bool) or name == "amp":
        return as_boolean(value)
    if name == "network_args" and isinstance(value, dict):
        return {key: as_boolean(item) if key.startswith("use_") else item for key, item in value.items()}
    return value
