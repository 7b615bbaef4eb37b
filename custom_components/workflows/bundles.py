"""Finding the bundles, in a checkout or in an installed package, and running their configs from Python."""

import shutil
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..recipe import Recipe
from ..tasks import LABELS, bundle_name

PACKAGE = Path(__file__).resolve().parents[1]
BUNDLES = PACKAGE / "bundles" if (PACKAGE / "bundles").is_dir() else PACKAGE.parent / "bundles"


def bundle_folder(bundle: str) -> Path:
    """The user's own copy if they name its folder, and otherwise the one that came with the package."""
    name = bundle_name(bundle)
    if (Path(bundle) / "configs").is_dir():
        return Path(bundle).resolve()
    if name != bundle.rstrip("/"):
        raise UserError(f"{bundle} is not a bundle's folder. Give the folder that holds configs/, or just {name}.")
    return BUNDLES / name


def init(target: Path) -> None:
    """Copy the bundles, without any models trained into them, to where they can be edited."""
    names = [*LABELS, "baselines"]
    if taken := [name for name in names if (target / name).exists()]:
        raise UserError(f"{target / taken[0]} exists already, and is left as it is. Choose another folder.")
    try:
        for name in names:
            shutil.copytree(
                BUNDLES / name, target / name, ignore=shutil.ignore_patterns("models"), copy_function=shutil.copyfile
            )
    except OSError as error:
        raise UserError(f"Could not copy the bundles to {target}: {error}") from error


def config_files(root: Path, base: str, overlays: Sequence[str] = ()) -> list[str]:
    """An overlay is a path, or the name of a file among the bundle's configs, its ablations or the baselines."""
    files = [root / "configs" / base]
    for overlay in overlays:
        name = overlay.removesuffix(".json") + ".json"
        folders = (root / "configs", root / "configs" / "ablations", root.parent / "baselines")
        found = [path for path in (Path(overlay), *(folder / name for folder in folders)) if path.is_file()]
        if not found:
            raise UserError(f"There is no overlay {overlay}: it is neither a file nor in {root / 'configs'}.")
        files.append(found[0])
    return [str(file) for file in files]


def recipe_of(bundle: str, *overlays: str, **changes: Any) -> Recipe:
    """The recipe that training would use with these overlays and flags."""
    from monai.bundle import ConfigParser

    parser = ConfigParser()
    parser.read_config(config_files(BUNDLES / bundle, "train.json", overlays))
    return replace(parser.get_parsed_content("recipe"), **changes)


def run_config(root: Path, base: str, overlays: Sequence[str] = (), **flags: Any) -> None:
    """What ``python -m monai.bundle run`` does, in this process."""
    from monai.bundle import run

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "parsing config_file")  # MONAI's caution about other people's configs
        run(config_file=config_files(root, base, overlays), **flags)
