"""The inferer that the configs name, and how any inferer is run."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from monai.inferers import Inferer
from monai.utils import convert_to_tensor
from torch import Tensor, nn

from ..networks import is_cascade
from ..transforms.working_grid import slices_to_repeat
from .cascade import cascade_on_boxes
from .screen import screened_windows
from .windows import Blend, Windows, device_of, majority_vote


class ScanInferer(Inferer):
    """The result stays on the image's device, and only windows go to the network's.

    Args:
        labels: how many classes there are besides the background.
        strategy: ``fast``, ``screened``, ``exhaustive`` or ``voting``; see docs/results.md.
        box_size: in plane, the smallest box for a cascade's second stage.
        repeat_end_slices: extend a scan that is shorter than a patch by its end slices, and not with air.
    """

    def __init__(
        self,
        labels: int,
        patch_size: Sequence[int],
        overlap: float,
        strategy: str = "fast",
        box_size: Sequence[int] | None = None,
        repeat_end_slices: bool = False,
    ) -> None:
        self.windows = Windows(labels, tuple(patch_size), overlap)
        self.strategy, self.box_size, self.repeat_end_slices = strategy, box_size, repeat_end_slices

    @torch.no_grad()
    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        image = convert_to_tensor(inputs, track_meta=False)
        below, above = slices_to_repeat(image.shape[4], self.windows.size[2])
        if above and self.repeat_end_slices:
            return self(F.pad(image, (below, above, 0, 0, 0, 0), mode="replicate"), network)[..., below:-above]
        if self.strategy == "voting":
            return majority_vote(image, network, self.windows)
        if self.strategy == "fast" and is_cascade(network):
            return cascade_on_boxes(image, network, self.windows, tuple(self.box_size or self.windows.size[:2]))
        if self.strategy in ("fast", "screened"):
            return screened_windows(image, network, self.windows, large_windows=self.strategy == "screened")
        blend = Blend(image, network, self.windows)
        blend.add(list(blend.windows))
        return blend.result


@torch.no_grad()
def infer(image: Tensor, inferer: Callable[..., Any], networks: Sequence[nn.Module]) -> Tensor:
    """The mean over ``networks`` of what ``inferer`` gives for one image (1, X, Y, Z). MONAI's own give logits."""
    batch = convert_to_tensor(image, track_meta=False)[None]
    if not isinstance(inferer, ScanInferer):
        batch = batch.to(device_of(networks[0]))
    total = inferer(batch, networks[0])
    for network in networks[1:]:
        total += inferer(batch, network)
    return (total.div_(len(networks)) if len(networks) > 1 else total)[0].cpu()
