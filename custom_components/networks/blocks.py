"""Convolutional parts that both networks share.

They normalise by batch statistics, which are constants at inference: a voxel's features then do not depend on the
size or content of the window around it.
"""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights


def cpu_has_bfloat16() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@torch.jit.unused
def in_float16(x: Tensor) -> bool:
    kind = x.device.type
    return not x.is_meta and torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) == torch.float16


def _has_onednn_for(x: Tensor) -> bool:
    exporting = torch.jit.is_tracing() or torch.compiler.is_exporting()
    return x.is_cpu and not exporting and torch.backends.mkldnn.is_available()


class Conv3d(nn.Conv3d):
    """A convolution that stays on oneDNN. For one small or thin volume, torch picks a CPU kernel 20 times slower."""

    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting() and self._suits_onednn(input):
            return self._on_onednn(input)
        return self._conv_forward(input, self.weight, self.bias)

    @torch.jit.unused
    def _suits_onednn(self, x: Tensor) -> bool:
        # oneDNN's bfloat16 gradients can be garbage on a map two voxels wide, so such maps stay in float32.
        in_float32 = min(x.shape[2:]) <= 2 if torch.is_autocast_enabled("cpu") else x.dtype == torch.float32
        return in_float32 and _has_onednn_for(x)

    @torch.jit.unused
    def _on_onednn(self, x: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return torch.ops.aten.mkldnn_convolution(
                x.float(), self.weight, self.bias, self.padding, self.stride, self.dilation, self.groups
            )


class ConvBlock(nn.Sequential):
    """A 3³ convolution, a norm and a ReLU."""

    def __init__(self, in_channels: int, out_channels: int, *, stride: int = 1, dilation: int = 1) -> None:
        super().__init__(
            Conv3d(in_channels, out_channels, 3, stride, padding=dilation, dilation=dilation, bias=False),
            nn.BatchNorm3d(out_channels),
            nn.ReLU(inplace=True),
        )

    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting() and self._can_fold(input):
            return self._folded(input)
        for layer in self:
            input = layer(input)
        return input

    @torch.jit.unused
    def _can_fold(self, x: Tensor) -> bool:
        is_fixed = isinstance(self[1], nn.BatchNorm3d) and not self[1].training and not torch.is_grad_enabled()
        return is_fixed and x.dtype != torch.float64 and _has_onednn_for(x)

    @torch.jit.unused
    def _folded(self, x: Tensor) -> Tensor:
        """A fixed norm is a scale and a shift, which the convolution can apply without another pass over the map."""
        conv, norm = cast(tuple[nn.Conv3d, Any], (self[0], self[1]))
        statistics = norm.running_mean, norm.running_var, norm.eps
        weight, bias = fuse_conv_bn_weights(conv.weight, None, *statistics, norm.weight, norm.bias)
        in_bfloat16 = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
        precision = torch.bfloat16 if in_bfloat16 and cpu_has_bfloat16() else torch.float32
        tensors = [tensor.to(precision) for tensor in (x, weight, bias)]
        with torch.autocast("cpu", enabled=False):
            return torch.ops.aten.mkldnn_convolution(*tensors, conv.padding, conv.stride, conv.dilation, 1).relu_()


class ResidualBlock(nn.Module):
    """One ``ConvBlock`` for each dilation, added to their input."""

    def __init__(self, channels: int, dilations: tuple[int, ...] = (1,)) -> None:
        super().__init__()
        self.body = nn.Sequential(*(ConvBlock(channels, channels, dilation=dilation) for dilation in dilations))

    def forward(self, x: Tensor) -> Tensor:
        return _sum(self.body(x), x)


class UpBlock(nn.Module):
    """Doubles the resolution, adds the skip connection, and refines the sum."""

    def __init__(self, in_channels: int, out_channels: int, refine: nn.Module) -> None:
        super().__init__()
        self.up = nn.ConvTranspose3d(in_channels, out_channels, 2, 2)
        self.refine = refine

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return self.refine(_sum(crop_like(self.up(x), skip), skip))


def _sum(spare: Tensor, other: Tensor) -> Tensor:
    """In the place of ``spare`` if no gradient needs that, as one more map at full resolution is the peak of memory."""
    return spare + other if spare.requires_grad or spare.dtype != other.dtype else spare.add_(other)


def crop_like(x: Tensor, reference: Tensor) -> Tensor:
    """Halving rounds an odd size up, so doubling it again gives one voxel too many."""
    if x.shape[2:] == reference.shape[2:]:
        return x
    return x[:, :, : reference.shape[2], : reference.shape[3], : reference.shape[4]]


def class_head(in_channels: int, classes: int) -> nn.Module:
    return favour_background(Conv3d(in_channels, classes, 1))


def favour_background(head: nn.Conv3d) -> nn.Module:
    """Make a network's last convolution start out predicting background, as nearly all voxels are."""
    assert head.bias is not None
    with torch.no_grad():
        head.bias.zero_()
        head.bias[0] = 4.0
    return head
