"""CACU-Net's anisotropy context module."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .blocks import Conv3d, ConvBlock


class PooledBranch(nn.Module):
    """Short range: max pooling, a 3³ convolution, and back to the input's size. It takes maps of any size."""

    def __init__(self, channels: int, factor: int) -> None:
        super().__init__()
        self.factor = factor
        self.conv = Conv3d(channels, channels, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        padding: list[int] = []
        for axis in (4, 3, 2):
            padding += [0, (self.factor - x.shape[axis] % self.factor) % self.factor]
        pooled = F.max_pool3d(F.pad(x, padding), self.factor)  # x follows a ReLU, so zeros never win
        spread = F.interpolate(F.relu(self.conv(pooled)), scale_factor=float(self.factor), mode="trilinear")
        return spread[:, :, : x.shape[2], : x.shape[3], : x.shape[4]]


class StripBranch(nn.Module):
    """Long range: the mean over whole planes, which leaves a strip along one axis, convolved along it."""

    def __init__(self, channels: int, axis: int) -> None:
        super().__init__()
        self.plane = [other for other in (2, 3, 4) if other != axis]
        x, y, z = (int(axis == other) for other in (2, 3, 4))
        self.conv = Conv3d(channels, channels, (1 + 2 * x, 1 + 2 * y, 1 + 2 * z), padding=(x, y, z))

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.conv(x.mean(self.plane, keepdim=True))).expand_as(x)


class ContextModule(nn.Module):
    """Adds short-range and long-range context to (B, C, X, Y, Z)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = max(1, channels // 4)
        self.reduce = nn.Sequential(Conv3d(channels, narrow, 1, bias=False), nn.BatchNorm3d(narrow), nn.ReLU())
        self.branches = nn.ModuleList(
            [
                ConvBlock(narrow, narrow),
                *(PooledBranch(narrow, factor) for factor in (2, 4)),
                *(StripBranch(narrow, axis) for axis in (2, 3, 4)),
            ]
        )
        self.merge = Conv3d(len(self.branches) * narrow, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        reduced = self.reduce(x)
        return x + self.merge(torch.cat([branch(reduced) for branch in self.branches], 1))
