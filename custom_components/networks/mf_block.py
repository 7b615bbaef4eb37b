"""The Mamba and flip block (MTMU's Eq. 1 and 2)."""

import torch
from torch import Tensor, nn

from .mamba import Mamba

FIRST_GAIN = 0.1  # the block starts out near the identity


class MFBlock(nn.Module):
    """One Mamba unit over four views of (B, C, X, Y, Z): as it is, channels flipped, space flipped, and both.

    Each result is flipped back before the mean. Eq. 2 leaves that out, and would mix mirrored positions.

    Args:
        bounded: normalise that mean. Otherwise it may grow in training until it drowns the residual.
    """

    def __init__(self, channels: int, *, use_flips: bool = True, bounded: bool = False) -> None:
        super().__init__()
        self.use_flips = use_flips
        self.norm = nn.LayerNorm(channels)
        self.mamba = Mamba(channels)
        self.bound = nn.LayerNorm(channels) if bounded else nn.Identity()
        for gain in list(self.bound.parameters())[:1]:
            nn.init.constant_(gain, FIRST_GAIN)

    def forward(self, x: Tensor) -> Tensor:
        voxels = x.permute(0, 2, 3, 4, 1)
        tokens = self.norm(voxels.flatten(1, 3))  # (B, L, C); reversing L flips all three axes of space
        if self.use_flips:
            views = torch.cat([tokens, tokens.flip([2]), tokens.flip([1]), tokens.flip([1, 2])])
            plain, channels, space, both = self.mamba(views).chunk(4)
            mixed = (plain + channels.flip([2]) + (space + both.flip([2])).flip([1])) / 4
        else:
            mixed = self.mamba(tokens)
        return x + self.bound(mixed).reshape(voxels.shape).permute(0, 4, 1, 2, 3)
