"""A batch's loss, as one module, so that DistributedDataParallel sees one forward pass."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from monai.inferers import SimpleInferer
from torch import Tensor, nn

from ..losses.calling import Loss, call_loss
from ..networks import is_cascade


class Objective(nn.Module):
    """With a ``box_size``, a cascade's second stage sees only that much of each patch, under a simple inferer."""

    def __init__(
        self, network: Any, loss: Loss, box_size: Sequence[int] | None = None, inferer: Callable[..., Any] | None = None
    ) -> None:
        super().__init__()
        self.network, self.loss, self.inferer = network, loss, inferer or SimpleInferer()
        self.box_size = box_size if is_cascade(network) and type(self.inferer) is SimpleInferer else None

    def forward(self, image: Tensor, label: Tensor, corner: Tensor, spacing: Tensor) -> Tensor:
        if self.box_size is None:
            return call_loss(self.loss, self.inferer(image, self.network), label, spacing)
        width, height = self.box_size

        def boxes(batch: Tensor, shrink: int = 1) -> Tensor:
            across, deep = math.ceil(width / shrink), math.ceil(height / shrink)
            starts = [(x // shrink, y // shrink) for x, y in corner.tolist()]
            return torch.stack(
                [one[:, x : x + across, y : y + deep] for one, (x, y) in zip(batch, starts, strict=True)]
            )

        first = self.network.stage1(self.network.halve(image))
        second = self.network.stage2(self.network.with_prior(boxes(image), boxes(first[0], 2).softmax(1)))
        return call_loss(self.loss, first, label, spacing) + call_loss(self.loss, second, boxes(label), spacing)
