"""Reading what earlier releases stored."""

from typing import Any

from ..errors import Fault, UserError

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
