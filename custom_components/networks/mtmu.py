"""MTMU, from "MTMU: Multi-domain Transformation based Mamba-UNet designed for unruptured intracranial aneurysm
segmentation"."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ..transforms.high_pass import GaussianHighPass
from .blocks import ConvBlock, ResidualBlock, UpBlock, class_head
from .mf_block import MFBlock

STEM_LEVELS = 2  # convolution alone at full and half resolution, where there are too many tokens for a scan


class FTConnection(nn.Module):
    """A skip connection that adds its own high frequencies (Eq. 7)."""

    def __init__(self, sigma: float, axes: str) -> None:
        super().__init__()
        self.high_pass = GaussianHighPass(sigma, axes)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.high_pass(x)


class MTMU(nn.Module):
    """A U-Net of five levels from (B, in_channels, X, Y, Z) to logits (B, out_channels, X, Y, Z), for any size.

    Args:
        width: the levels have max(8, width / 2), then 2, 4, 8 and 16 times ``width`` channels.
        use_mamba: MF blocks at the three deepest levels; residual convolutions otherwise.
        use_flips: four views in each MF block; one plain Mamba pass otherwise.
        use_ft: the FT connection on the two deepest skips.
        ft_sigma: its cut-off in cycles per sample.
        ft_axes: ``space``, or ``all`` to filter along the channels too, as published.
    """

    def __init__(
        self,
        in_channels: int = 1,
        out_channels: int = 2,
        *,
        width: int = 16,
        use_mamba: bool = True,
        use_flips: bool = True,
        use_ft: bool = True,
        ft_sigma: float = 0.1,
        ft_axes: str = "space",
    ) -> None:
        super().__init__()
        channels = [max(8, width // 2), 2 * width, 4 * width, 8 * width, 16 * width]
        self.encoder = nn.ModuleList([ConvBlock(in_channels, channels[0])])
        self.skips = nn.ModuleList()
        self.decoder = nn.ModuleList()
        for level, (fine, coarse) in enumerate(pairwise(channels), start=1):
            layers: list[nn.Module] = [ConvBlock(fine, coarse, stride=2)]
            if level >= STEM_LEVELS:
                layers.append(MFBlock(coarse, use_flips=use_flips) if use_mamba else ResidualBlock(coarse))
            self.encoder.append(nn.Sequential(*layers))
            self.skips.append(FTConnection(ft_sigma, ft_axes) if use_ft and level > STEM_LEVELS else nn.Identity())
            self.decoder.insert(0, UpBlock(coarse, fine, ConvBlock(fine, fine)))
        self.head = class_head(channels[0], out_channels)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, x: Tensor) -> Tensor:
        levels = []
        for level in self.encoder:
            x = level(x)
            levels.append(x)
        skips = []
        for index, connection in enumerate(self.skips):
            skips.append(connection(levels[index]))
        for block in self.decoder:
            x = block(x, skips.pop())
        return self.head(x)
