"""MTMU's schedule: a loss on regions throughout, joined near the end by one on surfaces."""

import math

from torch import Tensor, nn

from .calling import Logits, Loss, call_loss, start_epoch, takes_heads


class TwoPhaseLoss(nn.Module):
    """``region`` alone, and after the share ``after`` of the epochs ``(1 - weight) region + weight surface``."""

    takes_spacing = True

    def __init__(self, region: Loss, surface: Loss, weight: float = 0.1, after: float = 0.9) -> None:
        super().__init__()
        self.region, self.surface, self.weight, self.after = region, surface, weight, after
        self.takes_heads = takes_heads(region)
        self.refining = False

    def last_warm_up_epoch(self, epochs: int) -> int:
        return math.ceil(round(self.after * epochs, 6)) if self.weight else epochs

    def start_epoch(self, epoch: int, *, refining: bool) -> None:
        self.refining = refining
        start_epoch(self.region, epoch, refining=refining)

    def forward(self, logits: Logits, label: Tensor, spacing: Tensor | None = None) -> Tensor:
        loss = call_loss(self.region, logits, label, spacing)
        if not self.refining:
            return loss
        return (1 - self.weight) * loss + self.weight * call_loss(self.surface, logits, label, spacing)
