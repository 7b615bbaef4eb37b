"""Reading what earlier releases stored."""

from dataclasses import replace
from typing import Any

import torch

from ..errors import Fault, UserError
from .recipe import Recipe

LABELS_IN_VERSION_1 = {"uia_mtmu": ["aneurysm"], "aaa_cacunet": ["lumen", "thrombus"]}
MTMU_BEFORE_VERSION_3 = {"bounded": False, "use_points": False}


def require_format(found: Any, newest: int) -> None:
    if found not in range(1, newest + 1):
        raise UserError(
            f"it has format version {found!r}, and this release reads up to {newest}. Upgrade aneurysm-bundles.",
            Fault.MODEL,
        )


def upgraded_recipe(recipe: dict[str, Any], version: int) -> dict[str, Any]:
    """The recipe in a ``recipe.json`` or a ``checkpoint.pt`` of that format version, as today's."""
    if version == 1:
        recipe = recipe | {"labels": LABELS_IN_VERSION_1[recipe["bundle"]]}
        recipe["optimizer_name"] = recipe.pop("optimizer")
    if version < 3 and recipe["network_name"] == "MTMU":
        recipe = recipe | {"network_args": MTMU_BEFORE_VERSION_3 | recipe.get("network_args", {})}
    return recipe


def upgraded_identity(identity: dict[str, Any], version: int) -> dict[str, Any]:
    """What a ``checkpoint.pt`` of that format version says about its run, as today's."""
    identity = identity | {"recipe": upgraded_recipe(identity["recipe"], version)}
    if version < 4 and "parameter_groups" in identity["recipe"].get("parts", {}).get("optimizer", ()):
        del identity["optimizer"]  # a hash of the bundle's own optimiser, which train.json then wrote differently
    return identity


def continues_run_of_0_1_0(checkpoint: str, settings: dict[str, Any], width: int) -> bool:
    """Whether these are the settings of a stopped run whose MTMU has neither the bound nor the pointer.

    The command that began such a run must continue it, though both have since become the default.
    """
    try:
        content = torch.load(checkpoint, map_location="cpu", weights_only=True)
        stored = Recipe.from_json(upgraded_recipe(content["identity"]["recipe"], content["format_version"]))
    except Exception:  # there is no run, or its checkpoint is damaged, which training then says
        return False
    is_earlier = MTMU_BEFORE_VERSION_3.items() <= stored.network_args.items()
    return is_earlier and not replace(stored, **settings, width=width).differences(stored)
