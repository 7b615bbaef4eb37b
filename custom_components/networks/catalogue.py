"""The networks that a stored model may name. Building one imports nothing and reads nothing."""

import inspect
from collections.abc import Sequence
from typing import Any

from monai.networks import nets
from torch import nn

from ..errors import Fault, UserError
from ..rules import BOOLEAN, number, one_of, suggestion, whole
from ..transforms.high_pass import AXES
from .baselines import BASELINES, build_baseline
from .cacunet import CACUNet
from .mtmu import MTMU

OURS = {"MTMU": MTMU, "CACUNet": CACUNet}
RULES = {"ft_sigma": number(1e-3, 10), "ft_axes": one_of(*AXES)}  # every other argument is a switch
# These are listed one by one, as some of MONAI's others download or unpickle files when an argument says so.
MONAI_NAMES = "AttentionUnet BasicUNet DynUNet HighResNet MedNeXt SegResNet SegResNetDS SwinUNETR UNet UNETR VNet"
MONAI = {f"monai.{name}": getattr(nets, name) for name in MONAI_NAMES.split()}
SCALED_BY_WIDTH = (*OURS, *BASELINES)
NETWORKS = (*SCALED_BY_WIDTH, *MONAI)


def build_network(
    name: str, classes: int, width: Any, patch_size: Sequence[int], arguments: dict[str, Any]
) -> nn.Module:
    """One of ``NETWORKS``, with fresh weights. ``classes`` counts the background."""
    if name not in NETWORKS:
        raise UserError(
            f"network_name must be built in, and it is {name}. A stored model never causes an import: for a class of "
            f"your own, add the overlay with its network_def. {suggestion(name, SCALED_BY_WIDTH)}",
            Fault.MODEL,
        )
    if name in MONAI:
        return MONAI[name](**arguments)
    whole(2, 64).check("width", width)
    for key, value in arguments.items():
        if key not in (known := switches(name)):
            raise UserError(f"{name} has no setting {key!r} in network_args. {suggestion(key, known)}", Fault.SETTING)
        RULES.get(key, BOOLEAN).check(key, value)
    if name in OURS:
        return OURS[name](1, classes, width=width, **arguments)
    return build_baseline(name, classes, width, patch_size)


def switches(name: str) -> dict[str, Any]:
    """A network's ``network_args``, each with its default."""
    parameters = inspect.signature(OURS[name]).parameters if name in OURS else {}
    return {
        key: value.default for key, value in parameters.items() if key not in ("in_channels", "out_channels", "width")
    }
