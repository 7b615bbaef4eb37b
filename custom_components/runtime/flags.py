"""Reading flags as they were meant. MONAI reads ``false`` as a true string, and the folder ``2024`` as a number."""

import os
from pathlib import Path
from typing import Any

from ..console import as_boolean
from ..errors import Fault, UserError
from ..rules import BOOLEAN, RANGE, number, one_of, optional, whole
from .layers import Layers, typed_flags
from .monai_call import overrides
from .wiring import Config, is_wiring, literal, references

RULES = {
    "seed": whole(0, 2**32 - 1),
    "hu_offset": number(),
    "workers": optional(whole(0)),
    "val_interval": optional(whole(1)),
    "amp": optional(BOOLEAN),
    "z_range_mm": optional(RANGE),
    "split": optional(one_of("unseen", "train", "val", "test", "all")),
    "optimizer_name": optional(one_of("adam", "muon")),
}


def is_path(name: str) -> bool:
    return name.endswith("_dir") or name in ("pretrained", "points")


def clean_flags(layers: Layers) -> None:
    config, typed, given = layers.live, typed_flags(), overrides()
    for name in config.keys() & layers.base.keys() - {"bundle_root"}:
        if is_path(name):
            config[name] = _path(name, typed.get(name, given.get(name, config[name])), config, name in typed)
        else:
            config[name] = _cleaned(name, config[name], layers.base[name], typed.get(name))
        rule = BOOLEAN if isinstance(layers.base[name], bool) else RULES.get(name)
        if rule and not is_wiring(config[name]):
            rule.check(f"--{name}", config[name])


def _path(name: str, value: Any, config: Config, was_typed: bool) -> Any:
    """Text, as the zoo's expressions add to it."""
    if was_typed and not value:
        raise UserError(f"--{name} needs a path.", Fault.SETTING)
    is_reference = any(id.partition("::")[0] in config for id in references(value))
    if value is None or is_reference or (is_wiring(value) and not was_typed):
        return value
    return literal(os.fspath(Path(str(value)).expanduser()))


def _cleaned(name: str, value: Any, default: Any, typed: str | None) -> Any:
    if typed in ("None", "null"):
        return None
    if isinstance(default, bool) or name == "amp":
        return as_boolean(value)
    if name == "network_args" and isinstance(value, dict):
        return {key: as_boolean(item) if key.startswith("use_") else item for key, item in value.items()}
    return value
