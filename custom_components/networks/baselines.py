"""MONAI's networks as baselines, at the same ``width`` as ours."""

import math
from collections.abc import Callable, Sequence

import torch.nn.functional as F
from monai.networks import nets
from torch import Tensor, nn

from .blocks import crop_like, favour_background


class Padded(nn.Module):
    """Pads its input with air to a multiple of ``multiple``, at least ``smallest``, and crops the result back."""

    def __init__(self, network: nn.Module, multiple: int, smallest: Sequence[int], takes_any_size: bool = True) -> None:
        super().__init__()
        self.takes_any_size = takes_any_size
        self.network = network
        self.multiple = multiple
        self.smallest = list(smallest)

    def forward(self, x: Tensor) -> Tensor:
        padding: list[int] = []
        for axis in (2, 1, 0):
            size = max(x.shape[axis + 2], self.smallest[axis])
            padding += [0, (size + self.multiple - 1) // self.multiple * self.multiple - x.shape[axis + 2]]
        return crop_like(self.network(F.pad(x, padding)), x)


def _levels(width: int) -> list[int]:
    return [width * 2**level for level in range(5)]


def _unet(classes: int, width: int, patch: Sequence[int]) -> nn.Module:
    return Padded(nets.UNet(3, 1, classes, _levels(width), (2, 2, 2, 2), num_res_units=2, norm="batch"), 16, (32,) * 3)


def _segresnet(classes: int, width: int, patch: Sequence[int]) -> nn.Module:
    norm = ("group", {"num_groups": math.gcd(8, width)})
    return Padded(nets.SegResNet(3, width, 1, classes, norm=norm), 8, (16,) * 3)


def _attention_unet(classes: int, width: int, patch: Sequence[int]) -> nn.Module:
    return Padded(nets.AttentionUnet(3, 1, classes, _levels(width), (2, 2, 2, 2)), 16, (32,) * 3)


def _dynunet(classes: int, width: int, patch: Sequence[int]) -> nn.Module:
    return Padded(nets.DynUNet(3, 1, classes, [3] * 5, [1, 2, 2, 2, 2], [2] * 4, _levels(2 * width)), 16, (32,) * 3)


def _unetr(classes: int, width: int, patch: Sequence[int]) -> nn.Module:
    size = [max(32, 16 * math.ceil(side / 16)) for side in patch]
    network = nets.UNETR(1, classes, size, width, hidden_size=48 * width, mlp_dim=192 * width)
    return Padded(network, 16, size, takes_any_size=False)  # it has a weight for each position


def _swin_unetr(classes: int, width: int, patch: Sequence[int]) -> nn.Module:
    # Its deepest instance norm needs more than one voxel, so one side is at least 64.
    return Padded(nets.SwinUNETR(1, classes, feature_size=12 * math.ceil(width / 8)), 32, (32, 32, 64))


def build_baseline(name: str, classes: int, width: int, patch: Sequence[int]) -> nn.Module:
    """With the same start as ours, or a short run would compare initialisations and not networks."""
    network = BASELINES[name](classes, width, patch)
    favour_background([m for m in network.modules() if isinstance(m, nn.Conv3d) and m.out_channels == classes][-1])
    return network


BASELINES: dict[str, Callable[[int, int, Sequence[int]], nn.Module]] = {
    "UNet": _unet,
    "SegResNet": _segresnet,
    "AttentionUnet": _attention_unet,
    "DynUNet": _dynunet,
    "UNETR": _unetr,
    "SwinUNETR": _swin_unetr,
}
