"""From a recipe to its network, through a fixed list."""

import inspect

from torch import nn

from ..errors import UserError
from ..recipe import Recipe
from ..rules import BOOLEAN, number, one_of, suggestion
from ..transforms.high_pass import AXES
from .baselines import build_baseline
from .cacunet import CACUNet
from .mtmu import MTMU

OURS = {"MTMU": MTMU, "CACUNet": CACUNet}
RULES = {"ft_sigma": number(1e-3, 10), "ft_axes": one_of(*AXES)}  # every other argument is a switch


def build_network(recipe: Recipe) -> nn.Module:
    """The recipe's network, with fresh weights."""
    name, classes = recipe.network_name, len(recipe.labels) + 1
    known = set(inspect.signature(OURS[name]).parameters) if name in OURS else set()
    known -= {"in_channels", "out_channels", "width"}
    for key, value in recipe.network_args.items():
        if key not in known:
            raise UserError(f"{name} has no setting {key!r} in network_args. {suggestion(key, known)}")
        RULES.get(key, BOOLEAN).check(key, value)
    if name in OURS:
        return OURS[name](1, classes, width=recipe.width, **recipe.network_args)
    return build_baseline(name, classes, recipe.width, recipe.patch_size)


def is_cascade(recipe: Recipe) -> bool:
    return recipe.network_name == "CACUNet" and recipe.network_args.get("use_cascade", True)
