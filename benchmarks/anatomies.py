"""The two shipped bundles, and the parts that their training configs build."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from custom_components.config.bundles import load_config
from custom_components.locations import BUNDLES
from custom_components.tasks import AortaTask, HeadTask, Task

HEAD, AORTA = HeadTask.name, AortaTask.name
TASKS: dict[str, Task] = {HEAD: HeadTask(), AORTA: AortaTask()}
REAL = Path(os.environ.get("ANEURYSM_TEST_DATA", "../shared/data"))


def parts_of(bundle: str, *overlays: str) -> Callable[[str], Any]:
    return load_config(BUNDLES / bundle, "train.json", overlays).parser.get_parsed_content
