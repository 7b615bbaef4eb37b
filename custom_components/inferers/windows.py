"""Inference in overlapping windows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from monai.inferers import sliding_window_inference
from torch import Tensor, nn

from ..errors import Fault, UserError
from ..networks.blocks import cpu_has_bfloat16

# Small windows are batched up to this. More only spills out of a CPU's cache, and with less a GPU stands idle.
VOXELS_AT_ONCE = {"cpu": 2**19, "cuda": 2**22}
BELL_WIDTH = 0.2  # of a window
STRETCH = 1.25  # a scan this little wider than a slab is taken whole, not in four windows that nearly coincide
Place = tuple[int, ...]  # a window's number along each axis


@dataclass(frozen=True)
class Windows:
    labels: int  # the classes besides the background
    size: tuple[int, ...]
    overlap: float


def takes_any_size(network: nn.Module) -> bool:
    """Any other network is shown windows of exactly the size that it was trained on."""
    return getattr(network, "takes_any_size", False)


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def windows_at_once(size: Sequence[int], device: torch.device) -> int:
    return max(1, VOXELS_AT_ONCE[device.type] // math.prod(size))


def probabilities(network: nn.Module, windows: Tensor) -> Tensor:
    """In bfloat16 if the network bears that and the processor has instructions for it, which is half as fast again."""
    device = device_of(network)
    halves = device.type == "cpu" and getattr(network, "infers_in_bfloat16", False) and cpu_has_bfloat16()
    with torch.autocast("cpu", torch.bfloat16, enabled=halves):
        logits = network(windows.to(device))
    return logits.float().contiguous().softmax(1)


def slide(
    image: Tensor, run: Callable[[Tensor], Tensor], size: Sequence[int], overlap: float, device: torch.device
) -> Tensor:
    """Blend what ``run`` gives for each window. A scan smaller than the window is padded with air."""

    def padded(windows: Tensor) -> Tensor:
        windows, inside = pad_to(windows, size)
        return run(windows)[inside]

    # MONAI would pad the whole scan and its result, which for a long one takes twice the memory.
    within, batch = np.minimum(size, image.shape[2:]).tolist(), windows_at_once(size, device)
    blending: dict = {"mode": "gaussian", "sigma_scale": BELL_WIDTH, "sw_device": device, "device": image.device}
    result = sliding_window_inference(image, within, batch, padded, overlap, **blending)
    assert isinstance(result, Tensor)
    return result


def fitted(size: Sequence[int], shape: Sequence[int]) -> list[int]:
    """The window, stretched in plane where that lets one cover the scan."""
    plane = [max(side, n) if n <= STRETCH * side else side for side, n in zip(size[:2], shape[:2], strict=True)]
    return [*plane, size[2]]


class Blend:
    """Windows of the training size, weighted towards their middles. One that is never added counts as background."""

    def __init__(self, image: Tensor, network: nn.Module, plan: Windows) -> None:
        self.network = network
        self.size = fitted(plan.size, image.shape[2:]) if takes_any_size(network) else list(plan.size)
        self.image, self.inside = pad_to(image, self.size)
        self.along = [spread(n, side, plan.overlap) for n, side in zip(self.image.shape[2:], self.size, strict=True)]
        places = np.ndindex(*map(len, self.along))
        self.windows = {place: tuple(self.along[axis][n] for axis, n in enumerate(place)) for place in places}
        self.weights = [blending_weights(spans).to(image.device) for spans in self.along]
        self.total = image.new_zeros(plan.labels, *self.image.shape[2:])

    def share_of(self, place: Place) -> Tensor:
        x, y, z = (self.weights[axis][n] for axis, n in enumerate(place))
        return x[:, None, None] * y[:, None] * z

    def is_air(self, window: tuple[slice, ...]) -> bool:
        return not self.image[0, 0][window].amax() > 0

    def clear(self, places: list[Place]) -> None:
        """Take these windows' share out of the total."""
        remaining = torch.ones_like(self.total[0])
        for place in places:
            remaining[self.windows[place]] -= self.share_of(place)
        self.total *= remaining.clamp_(0)

    def add(self, places: list[Place], suspect: Tensor | None = None, threshold: float = 0) -> None:
        """``suspect`` is set wherever one of these windows gives a probability above ``threshold``."""
        count = windows_at_once(self.size, device_of(self.network))
        for batch in (places[first : first + count] for first in range(0, len(places), count)):
            inputs = torch.stack([self.image[0, 0][self.windows[place]] for place in batch])[:, None]
            for place, found in zip(batch, probabilities(self.network, inputs)[:, 1:].to(inputs.device), strict=True):
                self.total[(slice(None), *self.windows[place])] += found * self.share_of(place)
                if suspect is not None:
                    suspect[self.windows[place]] |= found.sum(0) > threshold

    @property
    def result(self) -> Tensor:
        return self.total[None][self.inside]


def spread(length: int, size: int, overlap: float) -> list[slice]:
    """The fewest evenly spaced spans of ``size`` that cover ``length`` with at least this overlap."""
    count = math.ceil((length - size) / max(1, size * (1 - overlap))) + 1
    return [slice(start, start + size) for start in np.linspace(0, length - size, count).round().astype(int).tolist()]


def blending_weights(spans: list[slice]) -> Tensor:
    """For each span, weights that fall towards its ends and add up to 1 over the spans."""
    bell = torch.exp(-0.5 * (torch.linspace(-0.5, 0.5, spans[0].stop) / BELL_WIDTH) ** 2)
    total = torch.zeros(spans[-1].stop)
    for span in spans:
        total[span] += bell
    return torch.stack([bell / total[span] for span in spans])


def majority_vote(image: Tensor, network: nn.Module, plan: Windows) -> Tensor:
    """CACU-Net's published inference: whole slabs, each casting one vote a voxel. Returns the shares of the votes."""
    if not takes_any_size(network):
        raise UserError("This network takes only its own patch, not whole slabs. Use --strategy fast.", Fault.SETTING)
    padded, inside = pad_to(image, plan.size)
    depth, length = plan.size[2], padded.shape[4]
    stride = max(1, round(depth * (1 - plan.overlap)))
    votes = padded.new_zeros(1, plan.labels, *padded.shape[2:], dtype=torch.float16)
    voters = padded.new_zeros(length, dtype=torch.float16)
    for start in [*range(0, length - depth, stride), length - depth]:
        slab = slice(start, start + depth)
        classes = network(padded[..., slab].to(device_of(network))).max(1).indices.to(image.device)
        for value in range(1, plan.labels + 1):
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
