"""The ``network_def`` of the configs, for MONAI's export, verify and load commands and for MONAI Label."""

from pathlib import Path

from torch import nn

from ..console import report_mistakes_briefly
from ..networks import MTMU, CACUNet
from ..networks.factory import build_network
from ..recipe import Recipe
from ..tasks import HEAD
from ..training.store import WEIGHTS, load_model
from .location import monai_variable


def network_def(bundle: str, ckpt_dir: Path | str, recipe: Recipe | None = None) -> nn.Module:
    """The stored model, so that its weights always fit. With none, a fresh network, on which no inference runs."""
    report_mistakes_briefly()
    exported = monai_variable("ckpt_file_")
    folder = Path(exported).parent if exported else Path(ckpt_dir)
    if (folder / WEIGHTS).is_file():
        return load_model(folder, bundle)[0]
    if recipe:
        return build_network(recipe)
    return MTMU() if bundle == HEAD else CACUNet()
