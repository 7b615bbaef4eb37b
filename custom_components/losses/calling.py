"""Calling any loss, ours or MONAI's, on any network's output."""

from collections.abc import Callable, Sequence

import torch.nn.functional as F
from monai.losses import DeepSupervisionLoss
from torch import Tensor

from ..io.labels.partial import NOT_FIRST
from .partial import as_told, told_classes

Logits = Tensor | Sequence[Tensor]
Loss = Callable[..., Tensor]


def takes_heads(loss: Loss) -> bool:
    return isinstance(loss, DeepSupervisionLoss) or getattr(loss, "takes_heads", False)


def call_loss(loss: Loss, logits: Logits, label: Tensor, spacing: Tensor | None) -> Tensor:
    """A loss gets every head if it ``takes_heads``, and the patches' spacings (B, 3) if it ``takes_spacing``."""
    if not takes_heads(loss):
        logits = logits if isinstance(logits, Tensor) else logits[0]
        if logits.shape[2:] != label.shape[2:]:  # a cascade's first stage has half the resolution
            logits = F.interpolate(logits.float(), label.shape[2:], mode="trilinear")
    if label.max() >= NOT_FIRST:
        logits = as_told(logits, label) if isinstance(logits, Tensor) else [as_told(head, label) for head in logits]
        label = told_classes(label)
    extra = [spacing] if getattr(loss, "takes_spacing", False) else []
    return loss(logits, label.float(), *extra)


def start_epoch(loss: Loss, epoch: int, *, refining: bool) -> None:
    """Tell a loss that changes over the run where the run stands. Epochs count from 1."""
    if schedule := getattr(loss, "start_epoch", None):
        schedule(epoch, refining=refining)
