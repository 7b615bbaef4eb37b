"""CACU-Net, from Mu et al., "Automatic Segmentation of Abdominal Aortic Aneurysms from CT Angiography Using a
Context-Aware Cascaded U-Net" (2023)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .blocks import ConvBlock, ResidualBlock, UpBlock, class_head, crop_like
from .context import ContextModule


class Stage(nn.Module):
    """A residual U-Net of four levels. It returns the logits of each decoder level, finest first."""

    def __init__(self, in_channels: int, classes: int, width: int, *, use_context: bool, use_dilation: bool) -> None:
        super().__init__()
        third, fourth = ((1, 2, 4), (3, 4, 5)) if use_dilation else ((1, 1, 1), (1, 1, 1))
        self.encoder = nn.ModuleList(
            [
                nn.Sequential(ConvBlock(in_channels, width), ResidualBlock(width)),
                nn.Sequential(ConvBlock(width, 2 * width, stride=2), ResidualBlock(2 * width, (1, 1))),
                nn.Sequential(ConvBlock(2 * width, 4 * width, stride=2), ResidualBlock(4 * width, third)),
                nn.Sequential(
                    ConvBlock(4 * width, 8 * width, stride=2),
                    ResidualBlock(8 * width, fourth),
                    ConvBlock(8 * width, 16 * width),
                    ContextModule(16 * width) if use_context else nn.Identity(),
                ),
            ]
        )
        self.decoder = nn.ModuleList(
            [
                UpBlock(16 * width, 4 * width, ResidualBlock(4 * width, (1, 1))),
                UpBlock(4 * width, 2 * width, ResidualBlock(2 * width, (1, 1))),
                UpBlock(2 * width, width, ResidualBlock(width)),
            ]
        )
        self.heads = nn.ModuleList(class_head(factor * width, classes) for factor in (1, 2, 4, 16))

    def forward(self, x: Tensor) -> list[Tensor]:
        skips = []
        for level in self.encoder:
            x = level(x)
            skips.append(x)
        features = [skips.pop()]
        for block in self.decoder:
            features.insert(0, block(features[0], skips.pop()))
        logits = []
        for index, head in enumerate(self.heads):
            logits.append(head(features[index]))
        return logits


class CACUNet(nn.Module):
    """The dense cascade on (B, in_channels, X, Y, Z), for any size.

    In eval mode it returns logits (B, out_channels, X, Y, Z). In training it returns four heads a stage, finest
    first, stage 2's before stage 1's. The trainer and the inferer call the stages apart, to run stage 2 on a box.

    Args:
        width: the levels have 1, 2, 4 and 8 times ``width`` channels; the last widens to 16 times.
        use_cascade: both stages; stage 1 alone otherwise.
        use_context: the context module on each stage's deepest features.
        use_dilation: dilated convolutions in the last two encoder levels.
    """

    takes_any_size = True

    def __init__(
        self,
        in_channels: int = 1,
        out_channels: int = 3,
        *,
        width: int = 16,
        use_cascade: bool = True,
        use_context: bool = True,
        use_dilation: bool = True,
    ) -> None:
        super().__init__()
        parts = {"use_context": use_context, "use_dilation": use_dilation}
        self.stage1 = Stage(in_channels, out_channels, width, **parts)
        self.stage2 = Stage(in_channels + out_channels, out_channels, width, **parts) if use_cascade else None
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        heads = self.stage1(self.halve(x))
        if self.stage2 is not None:
            heads = self.stage2(self.with_prior(x, heads[0].softmax(1))) + heads
        if self.training:
            return heads
        return crop_like(self.upsample(heads[0]), x) if self.stage2 is None else heads[0]

    def halve(self, x: Tensor) -> Tensor:
        """What stage 1 sees: the scan at half its resolution in plane."""
        return F.avg_pool3d(x, (2, 2, 1), ceil_mode=True)

    def upsample(self, x: Tensor) -> Tensor:
        return F.interpolate(x, scale_factor=(2.0, 2.0, 1.0), mode="trilinear")

    def with_prior(self, x: Tensor, probabilities: Tensor) -> Tensor:
        """What stage 2 sees: the scan, and stage 1's probabilities over the same region."""
        return torch.cat([x, crop_like(self.upsample(probabilities), x).to(x.dtype)], 1)


def is_cascade(network: nn.Module) -> bool:
    """By its parts and not its class, since MONAI Label imports the package anew for each step."""
    return getattr(network, "stage2", None) is not None and hasattr(network, "with_prior")
