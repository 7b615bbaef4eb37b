"""Giving each flag the value that was typed.

MONAI's command line reads ``false`` as a true string, the folder ``2024.10`` as 2024.1 and ``out#1`` as ``out``, and it
drops ``None``. No part could repair that later, so this is the only place that writes into a running config.
"""

import logging
import os
import sys
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from ..console import as_boolean, report_mistakes_briefly, started_by_monai
from ..errors import Fault, UserError
from ..model.recipe import SETTINGS
from ..rules import BOOLEAN, PLAIN_VALUES, RANGE, number, one_of, optional, whole
from .call_stack import MONAI_FLAGS, given_flags, running_workflow
from .references import Config, is_wiring, literal, references

RULES = {name: BOOLEAN for name, setting in SETTINGS.items() if setting.metadata["rule"] is BOOLEAN} | {
    "network_args": PLAIN_VALUES,
    "seed": whole(0, 2**32 - 1),
    "hu_offset": number(),
    "workers": optional(whole(0)),
    "val_interval": optional(whole(1)),
    "amp": optional(BOOLEAN),
    "z_range_mm": optional(RANGE),
    "split": optional(one_of("unseen", "train", "val", "test", "all")),
}


def read_flags(config: str) -> None:
    """The first step of every run. ``config`` names the bundle's file that the others overlay."""
    report_mistakes_briefly()
    if not (workflow := running_workflow()):
        return
    logging.getLogger("monai.bundle.scripts").setLevel(logging.WARNING)  # it would echo the flags and every case
    parser, typed, given = workflow.parser, typed_flags(), given_flags()
    base, before = ConfigParser.load_config_file(workflow.config_root_path / config), repr(parser)
    for id in (id for id in {*base, *given, *typed} - {"bundle_root"} if id in parser):
        rule = BOOLEAN if isinstance(base.get(id), bool) else RULES.get(id)
        value = parser[id]
        if id in base and is_path(id):
            value = _path(id, typed.get(id, given.get(id, value)), parser.get(), id in typed)
        elif typed.get(id) in ("None", "null"):
            value = None
        elif rule and rule.accepts(True):
            value = as_boolean(value)
        elif id in given:
            value = _with_booleans(value)
        if rule and not is_wiring(value):
            rule.check(f"--{id}", value)
        if repr(value) != repr(parser[id]):  # MONAI Label has this run a second time, in the middle of building
            parser[id] = value
    if repr(parser) != before:
        parser.parse(reset=True)


def typed_flags() -> dict[str, str]:
    """The flags as they were typed, before fire read them as Python."""
    words = sys.argv[1:] if started_by_monai() else []
    typed = {}
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            if name == "points" and name in typed:  # for any other flag, the last one is what is meant
                raise UserError(
                    "--points is given twice. Put the points in one file, or run once with each.", Fault.SETTING
                )
            typed[name.replace("-", "_")] = value if equals else "" if following.startswith("--") else following
    return {name: value for name, value in typed.items() if name not in MONAI_FLAGS}


def is_path(name: str) -> bool:
    return name.endswith("_dir") or name in ("pretrained", "points")


def _path(name: str, value: Any, config: Config, was_typed: bool) -> Any:
    """Text, as the zoo's expressions add to it."""
    if was_typed and not value:
        raise UserError(f"--{name} needs a path.", Fault.SETTING)
    is_reference = any(id.partition("::")[0] in config for id in references(value))
    if value is None or is_reference or (is_wiring(value) and not was_typed):
        return value
    return literal(os.fspath(Path(str(value)).expanduser()))


def _with_booleans(value: Any) -> Any:
    if type(value) is dict:
        return {key: _with_booleans(item) for key, item in value.items()}
    return as_boolean(value) if isinstance(value, str) and value.lower() in ("true", "false") else value


def is_not_rank0() -> bool:
    """For ``--tracking``, whose own test asks before the ranks have met. It also switches MLflow's telemetry off."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    return int(os.environ.get("RANK", 0)) > 0
