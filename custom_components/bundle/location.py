"""What MONAI knows about the running config but does not hand to it. All use of the call stack is here."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow
from monai.utils import ensure_tuple


def _monai_variables() -> Iterator[dict[str, Any]]:
    """The local variables of each ``monai.bundle`` function that led here, innermost first."""
    frame = inspect.currentframe()
    while frame:
        if frame.f_globals.get("__name__", "").startswith("monai.bundle."):
            yield frame.f_locals
        frame = frame.f_back


def monai_variable(name: str) -> Any:
    return next((found[name] for found in _monai_variables() if found.get(name) is not None), None)


def running_workflow() -> ConfigWorkflow | None:
    selves = (found.get("self") for found in _monai_variables())
    return next((candidate for candidate in selves if isinstance(candidate, ConfigWorkflow)), None)


def find_root() -> str:
    """The folder of the bundle whose config is being read, whatever the current directory."""
    if workflow := running_workflow():
        return str(workflow.config_root_path.resolve().parent)
    files = monai_variable("config_file_")  # the export and verify commands have no workflow
    return str(Path(ensure_tuple(files)[0]).resolve().parent.parent if files else Path.cwd())
