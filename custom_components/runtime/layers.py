"""Who set what: the bundle's own file, each overlay in turn, and last the flags."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from ..console import started_by_monai
from ..io import read_json, write_json
from .monai_call import MONAI_FLAGS, overlay_files, overrides
from .wiring import Config, entries, fingerprint, lookup, normalised, overlap

RELEASED = "train.released"
FORMAT_VERSION = 1
UNSET, EDITED = -1, 0  # the levels below the first overlay's


@dataclass
class Layers:
    """``released`` fingerprints ``train.json`` as it was shipped, since an edit to it is a choice like any other."""

    base: Config
    live: Config
    named: list[set[str]]
    released: dict[str, str]

    @classmethod
    def read(cls, folder: Path, name: str, live: Config) -> "Layers":
        overlays = [ConfigParser.load_config_file(file) for file in overlay_files()]
        named = [set(map(normalised, ids)) for ids in (*overlays, {*overrides(), *typed_flags()})]
        released = read_json(folder / RELEASED)["fingerprints"] if (folder / RELEASED).is_file() else {}
        return cls(ConfigParser.load_config_file(folder / name), live, named, released)

    @property
    def flags(self) -> set[str]:
        return self.named[-1]

    def named_level(self, id: str, *, whole: bool = False) -> int:
        """The last overlay to set the id, from 1, or one more for the flags. ``whole`` ignores parts of it."""

        def sets(name: str) -> bool:
            return overlap(name, id) and (not whole or len(name) <= len(id) or name == f"{id}::_target_")

        return max((level for level, names in enumerate(self.named, 1) if any(map(sets, names))), default=UNSET)

    def is_as_released(self, id: str) -> bool:
        return self.released.get(id) == fingerprint(lookup(self.live, id))

    def level(self, id: str) -> int:
        return max(self.named_level(id), UNSET if self.is_as_released(id) else EDITED)


def released_record(config: Config) -> dict[str, Any]:
    """The content of ``train.released``."""
    ids = dict.fromkeys([*config, *entries(config)])
    return {"format_version": FORMAT_VERSION, "fingerprints": {id: fingerprint(lookup(config, id)) for id in ids}}


def typed_flags() -> dict[str, str]:
    """The flags as they were typed, before fire read them as Python."""
    words = sys.argv[1:] if started_by_monai() else []
    typed = {}
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            typed[name.replace("-", "_")] = value if equals else "" if following.startswith("--") else following
    return {name: value for name, value in typed.items() if name not in MONAI_FLAGS}


if __name__ == "__main__":
    for configs in map(Path, sys.argv[1:]):
        write_json(configs / RELEASED, released_record(read_json(configs / "train.json")))
