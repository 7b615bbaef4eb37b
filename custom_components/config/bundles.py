"""Finding a bundle, and running its configs from Python."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow, create_workflow

from ..errors import Fault, UserError
from ..locations import BUNDLES
from ..tasks import SHIPPED, Task
from .recipes import default_part
from .references import literal


def bundle_folder(bundle: str) -> Path:
    """The user's own bundle if they name its folder, and otherwise the one that came with the package."""
    if (Path(bundle) / "configs" / "train.json").is_file():
        return Path(bundle).resolve()
    if bundle.rstrip("/") not in SHIPPED:
        names = " or ".join(SHIPPED)
        raise UserError(
            f"The bundle is {names}, or a folder with configs/train.json, but got {bundle!r}.", Fault.SETTING
        )
    return BUNDLES / bundle


def model_folder(root: Path, model: str) -> Path:
    """The bundle's starter, unless another model is named. A folder of the user's named starter is theirs."""
    is_starter = model == "" or (model == "starter" and not Path(model).exists())
    return root / "starter" if is_starter else Path(model).expanduser()


def task_of(root: Path) -> Task:
    return default_part(root, "task")


def config_files(root: Path, base: str, overlays: Sequence[str] = ()) -> list[str]:
    """An overlay is a path, or the name of a file among the bundle's configs, its ablations or the baselines."""
    files = [root / "configs" / base]
    for overlay in overlays:
        name = overlay.removesuffix(".json") + ".json"
        folders = (root / "configs", root / "configs" / "ablations", root.parent / "baselines")
        found = [path for path in (Path(overlay), *(folder / name for folder in folders)) if path.is_file()]
        if not found:
            raise UserError(
                f"There is no overlay {overlay}: it is neither a file nor in {root / 'configs'}.", Fault.SETTING
            )
        files.append(found[0])
    return [str(file) for file in files]


def load_config(root: Path, base: str, overlays: Sequence[str] = (), **flags: Any) -> ConfigWorkflow:
    """The config with its flags read and its ids checked, and nothing built yet."""
    flags = {name: literal(str(value)) if isinstance(value, Path) else value for name, value in flags.items()}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "parsing config_file")  # MONAI's caution about other people's configs
        return create_workflow(config_file=config_files(root, base, overlays), **flags)


def run_config(root: Path, base: str, overlays: Sequence[str] = (), **flags: Any) -> None:
    """What ``python -m monai.bundle run`` does, in this process."""
    workflow = load_config(root, base, overlays, **flags)
    workflow.run()
    workflow.finalize()
