"""Copying the bundles out of the installed package."""

import shutil
from pathlib import Path

from ..errors import Fault, UserError
from ..io.atomic import writing
from ..locations import BUNDLES
from ..tasks import SHIPPED


def init(target: Path) -> None:
    """Without any models trained into them."""
    names = [*SHIPPED, "baselines"]
    if taken := [name for name in names if (target / name).exists()]:
        raise UserError(
            f"{target / taken[0]} exists already, and is left as it is. Choose another folder.", Fault.PROTECTED
        )
    with writing(target):
        for name in names:
            shutil.copytree(
                BUNDLES / name, target / name, ignore=shutil.ignore_patterns("models"), copy_function=shutil.copyfile
            )
