"""MTMU, from "MTMU: Multi-domain Transformation based Mamba-UNet designed for unruptured intracranial aneurysm
segmentation" (2025)."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from ..transforms.high_pass import GaussianHighPass
from .blocks import ConvBlock, ResidualBlock, UpBlock, class_head, in_float16
from .mf_block import MFBlock

STEM_LEVELS = 2  # convolution alone at full and half resolution, where there are too many tokens for a scan
# Telling a sac from a bend takes depth at the scale of a few millimetres, which a scan over tokens does not give.
LOCAL_CONVOLUTIONS = {1: (1,), 2: (1, 1)}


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
        width: 16 gives levels of 8, 24, 48, 96 and 192 channels.
        use_mamba: MF blocks at the three deepest levels; residual convolutions otherwise.
        use_flips: four views in each MF block; one plain Mamba pass otherwise.
        use_ft: the FT connection on the two deepest skips.
        ft_sigma: its cut-off in cycles per sample.
        ft_axes: ``space``, or ``all`` to filter along the channels too, as published.
        bounded: keep each MF block's output in range, so that the network can run in float16.
        use_points: take one more input channel, which marks a point in a lesion. Left out, it marks none.
    """

    takes_any_size = True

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
        bounded: bool = False,
        use_points: bool = False,
    ) -> None:
        super().__init__()
        self.bounded, self.takes_points, self.in_channels = bounded, use_points, in_channels
        self.infers_in_bfloat16 = bounded  # an unbounded MF block leaves too few digits for its residual
        base = 8 * math.ceil(1.5 * width / 8)  # multiples of 8 fill the processor's vectors
        channels = [max(8, width // 2), base, 2 * base, 4 * base, 8 * base]
        self.encoder = nn.ModuleList([ConvBlock(in_channels + use_points, channels[0])])
        self.skips = nn.ModuleList()
        self.decoder = nn.ModuleList()
        for level, (fine, coarse) in enumerate(pairwise(channels), start=1):
            layers: list[nn.Module] = [ConvBlock(fine, coarse, stride=2)]
            if level in LOCAL_CONVOLUTIONS:
                layers.append(ResidualBlock(coarse, LOCAL_CONVOLUTIONS[level]))
            if level >= STEM_LEVELS:
                layers.append(
                    MFBlock(coarse, use_flips=use_flips, bounded=bounded) if use_mamba else ResidualBlock(coarse)
                )
            self.encoder.append(nn.Sequential(*layers))
            self.skips.append(FTConnection(ft_sigma, ft_axes) if use_ft and level > STEM_LEVELS else nn.Identity())
            refine = ResidualBlock(fine, (1, 1)) if level == STEM_LEVELS + 1 else ConvBlock(fine, fine)
            self.decoder.insert(0, UpBlock(coarse, fine, refine))
        self.head = class_head(channels[0], out_channels)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, x: Tensor) -> Tensor:
        if self.takes_points and x.shape[1] == self.in_channels:
            x = torch.cat([x, torch.zeros_like(x[:, :1])], 1)
        if not torch.jit.is_scripting() and not self.bounded and in_float16(x):
            return self._in_float32(x)
        return self._logits(x)

    @torch.jit.unused
    def _in_float32(self, x: Tensor) -> Tensor:
        """Trained MF blocks with no bound reach far past float16's 65,504."""
        with torch.autocast(x.device.type, enabled=False):
            return self._logits(x.float())

    def _logits(self, x: Tensor) -> Tensor:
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
