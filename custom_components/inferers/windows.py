"""Inference in overlapping windows."""

import math
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from monai.inferers import sliding_window_inference
from torch import Tensor, nn

from ..recipe import Recipe

VOXELS_AT_ONCE = 2**19  # small windows are batched up to this; more only spills out of the CPU's cache
STRETCH = 1.25  # a scan this little wider than a slab is taken whole, not in four windows that nearly coincide


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def slide(
    image: Tensor, run: Callable[[Tensor], Tensor], size: Sequence[int], overlap: float, device: torch.device
) -> Tensor:
    """Blend what ``run`` gives for each window. A scan smaller than the window is padded with air."""
    batch = max(1, VOXELS_AT_ONCE // math.prod(size))
    result = sliding_window_inference(
        image, size, batch, run, overlap, mode="gaussian", sigma_scale=0.2, sw_device=device, device=image.device
    )
    assert isinstance(result, Tensor)
    return result


def fitted(size: Sequence[int], shape: Sequence[int]) -> list[int]:
    """The window, stretched in plane where that lets one cover the scan."""
    plane = [max(side, n) if n <= STRETCH * side else side for side, n in zip(size[:2], shape[:2], strict=True)]
    return [*plane, size[2]]


def blended_windows(image: Tensor, network: nn.Module, recipe: Recipe) -> Tensor:
    """Windows of the training size. The fast strategy skips those that hold only air."""

    def run(windows: Tensor) -> Tensor:
        result = windows.new_zeros(len(windows), len(recipe.labels), *windows.shape[2:])
        needed = (windows.flatten(1).amax(1) > 0) | (recipe.strategy != "fast")
        if needed.any():
            result[needed] = network(windows[needed]).contiguous().softmax(1)[:, 1:]
        return result

    return slide(image, run, fitted(recipe.patch_size, image.shape[2:]), recipe.overlap, device_of(network))


def majority_vote(image: Tensor, network: nn.Module, recipe: Recipe) -> Tensor:
    """CACU-Net's published inference: whole slabs, each casting one vote a voxel. Returns the shares of the votes."""
    padded, inside = pad_to(image, recipe.patch_size)
    depth, length = recipe.patch_size[2], padded.shape[4]
    stride = max(1, round(depth * (1 - recipe.overlap)))
    votes = padded.new_zeros(1, len(recipe.labels), *padded.shape[2:], dtype=torch.float16)
    voters = padded.new_zeros(length, dtype=torch.float16)
    for start in [*range(0, length - depth, stride), length - depth]:
        slab = slice(start, start + depth)
        classes = network(padded[..., slab].to(device_of(network))).max(1).indices.to(image.device)
        for value in recipe.labels:
            votes[:, value - 1, ..., slab] += classes == value
        voters[slab] += 1
    return votes.div_(voters)[inside]


def pad_to(image: Tensor, size: Sequence[int]) -> tuple[Tensor, tuple[slice, ...]]:
    """The image in the middle of air of at least ``size``, and the index that gives it back."""
    extra = [max(0, side - n) for side, n in zip(size, image.shape[2:], strict=True)]
    inside = (
        slice(None),
        slice(None),
        *(slice(e // 2, e // 2 + n) for e, n in zip(extra, image.shape[2:], strict=True)),
    )
    return (F.pad(image, [part for e in extra[::-1] for part in (e // 2, e - e // 2)]) if any(extra) else image), inside
