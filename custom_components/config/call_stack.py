"""What MONAI knows about the running config but does not hand to it. All use of the call stack is here."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import monai
from monai.bundle import ConfigParser, ConfigWorkflow
from monai.bundle.scripts import ckpt_export, create_workflow, load, onnx_export, trt_export, verify_net_in_out
from monai.utils import ensure_tuple

from ..errors import Fault, UserError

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
MONAI_FLAGS = {*inspect.signature(ConfigWorkflow).parameters, "args_file", "workflow_name"}
EXPORTS = (ckpt_export, onnx_export, trt_export)


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame:
        yield frame
        frame = frame.f_back


def _variable(name: str, *functions: Callable[..., Any]) -> Any:
    """A local variable of the one among MONAI's ``functions`` that led here, or None if none did."""
    codes = [inspect.unwrap(function).__code__ for function in functions]
    for code in codes:
        if name not in (*code.co_varnames, *code.co_cellvars):
            raise UserError(
                f"MONAI {monai.__version__} has no variable {name} in {code.co_name}, which this bundle needs to read. "
                "Install the version of MONAI that configs/metadata.json names.",
                Fault.UNEXPECTED,
            )
    return next((frame.f_locals[name] for frame in _frames() if frame.f_code in codes), None)


def _caller(kind: type) -> Any:
    ours = (frame for frame in _frames() if frame.f_globals.get("__name__") == kind.__module__)
    return next((found for frame in ours if isinstance(found := frame.f_locals.get("self"), kind)), None)


def running_workflow() -> ConfigWorkflow | None:
    """Its ``parser`` and ``config_root_path`` are public, and serve wherever they can."""
    return _caller(ConfigWorkflow)


def running_parser() -> ConfigParser:
    """That of the config which is building the caller."""
    if (parser := _caller(ConfigParser)) is None:
        raise RuntimeError("Only a config can build this part, and no ConfigParser is among its callers.")
    return parser


def overlay_files() -> list[str]:
    files = _variable("config_file", create_workflow) or ()
    return list(files.split(",") if isinstance(files, str) and not Path(files).is_file() else ensure_tuple(files))[1:]


def given_flags() -> dict[str, Any]:
    """The flags, with those of an ``--args_file``."""
    flags = _variable("_args", create_workflow) or {}
    return {name: value for name, value in flags.items() if name not in MONAI_FLAGS}


def weights_in_hand() -> Path | None:
    """Those that an export command or ``monai.bundle.load`` will copy into ``network_def``, whether they fit or not."""
    return Path(file) if (file := _variable("ckpt_file_", *EXPORTS) or _variable("full_path", load)) else None


def find_root() -> str:
    """The folder of the bundle whose config is being read, whatever the current directory."""
    if workflow := running_workflow():
        return str(workflow.config_root_path.resolve().parent)
    files = _variable("config_file_", *EXPORTS, verify_net_in_out)  # these commands have no workflow
    return str(Path(ensure_tuple(files)[0]).resolve().parent.parent if files else Path.cwd())
