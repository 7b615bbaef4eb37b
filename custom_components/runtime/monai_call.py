"""What MONAI knows about the running config but does not hand to it. All use of the call stack is here."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow
from monai.utils import ensure_tuple

# ``find_root`` as config entries, for a packed bundle: there the package can be imported only once its folder is known.
PACKED_ROOT = {
    "imports": ["$import inspect", "$import sys", "$from pathlib import Path"],
    "monai_variables": "$[call.frame.f_locals for call in inspect.stack(0)"
    " if call.frame.f_globals.get('__name__', '').startswith('monai.bundle.')]",
    "config_folders": "$[found['self'].config_root_path for found in @monai_variables"
    " if isinstance(found.get('self'), monai.bundle.ConfigWorkflow)]"
    " + [Path(monai.utils.ensure_tuple(found[name])[0]).parent for found in @monai_variables"
    " for name in ('config_file_', 'config_file') if found.get(name)]",
    "bundle_root": "$str(@config_folders[0].resolve().parent if @config_folders else Path.cwd())",
    "scripts_on_path": "$sys.path.insert(0, str(@bundle_root))",
}
MONAI_FLAGS = {
    *("config_file", "meta_file", "logging_file", "args_file", "run_id", "init_id", "final_id", "tracking"),
    *("workflow_name", "workflow_type", "properties_path"),
}


def _monai_variables() -> Iterator[dict[str, Any]]:
    """The local variables of each ``monai.bundle`` function that led here, innermost first."""
    frame = inspect.currentframe()
    while frame:
        if frame.f_globals.get("__name__", "").startswith("monai.bundle."):
            yield frame.f_locals
        frame = frame.f_back


def _variable(name: str) -> Any:
    return next((found[name] for found in _monai_variables() if found.get(name) is not None), None)


def _callers(kind: type) -> Iterator[Any]:
    return (found["self"] for found in _monai_variables() if isinstance(found.get("self"), kind))


def running_workflow() -> ConfigWorkflow | None:
    """Its ``parser`` and ``config_root_path`` are public, and serve wherever they can."""
    return next(_callers(ConfigWorkflow), None)


def running_parser() -> ConfigParser:
    """That of the config which is building the caller."""
    return next(_callers(ConfigParser))


def overlay_files() -> list[str]:
    files = _variable("config_file") or ()
    return list(files.split(",") if isinstance(files, str) and not Path(files).is_file() else ensure_tuple(files))[1:]


def overrides() -> dict[str, Any]:
    """The flags, with those of an ``--args_file``."""
    return {name: value for name, value in (_variable("_args") or {}).items() if name not in MONAI_FLAGS}


def weights_in_hand() -> Path | None:
    """Those that an export command or ``monai.bundle.load`` will copy into ``network_def``, whether they fit or not."""
    return Path(file) if (file := _variable("ckpt_file_") or _variable("full_path")) else None


def find_root() -> str:
    """The folder of the bundle whose config is being read, whatever the current directory."""
    if workflow := running_workflow():
        return str(workflow.config_root_path.resolve().parent)
    files = _variable("config_file_")  # the export and verify commands have no workflow
    return str(Path(ensure_tuple(files)[0]).resolve().parent.parent if files else Path.cwd())
