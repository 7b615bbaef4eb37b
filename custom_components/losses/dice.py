"""CACU-Net's weighted Dice loss (Eq. 3), over all of a network's heads."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HEADS_PER_STAGE = 4
SMOOTH = 1e-6  # only keeps 0 / 0 away; MONAI's GeneralizedDiceLoss smooths far more, and weights by volume


class HierarchicalDiceLoss(nn.Module):
    """``1 - 2 Σ w Σ y p / Σ w Σ (y + p)`` over the foreground classes, summed over the heads.

    ``logits`` is one tensor (B, C, X, Y, Z), or a list with four heads a stage, finest first. A coarse head is
    compared with the share of each class in each of its voxels.

    Args:
        class_weights: one for each foreground class.
        coarse_weight: what each head but a stage's finest counts.
        coarse_decay: what that is multiplied by every ``decay_epochs``.
        batch: one Dice over the batch. Alone, a patch with no label has no gradient.
        patch_weight: how much of each patch's own Dice to add, without which large lesions drown out small ones.
        cross_entropy_weight: how much cross-entropy to add.
    """

    takes_heads = True

    def __init__(
        self,
        class_weights: Sequence[float] = (1.0, 2.0),
        *,
        coarse_weight: float = 0.4,
        coarse_decay: float = 1.0,
        decay_epochs: int = 1,
        batch: bool = True,
        patch_weight: float = 0.0,
        cross_entropy_weight: float = 0.0,
    ) -> None:
        super().__init__()
        self.class_weights = list(class_weights)
        self.coarse_weight = self.first_coarse_weight = coarse_weight
        self.coarse_decay, self.decay_epochs = coarse_decay, decay_epochs
        self.batch = batch
        self.patch_weight = patch_weight
        self.cross_entropy_weight = cross_entropy_weight

    def start_epoch(self, epoch: int, *, refining: bool = False) -> None:
        self.coarse_weight = self.first_coarse_weight * self.coarse_decay ** ((epoch - 1) // self.decay_epochs)

    def forward(self, logits: Tensor | Sequence[Tensor], label: Tensor) -> Tensor:
        heads = [logits] if isinstance(logits, Tensor) else logits
        one_hot = torch.cat([label == value for value in range(len(self.class_weights) + 1)], 1).float()
        losses = [
            (self.coarse_weight if index % HEADS_PER_STAGE else 1) * self._one_head(head.float(), one_hot)
            for index, head in enumerate(heads)
        ]
        return torch.stack(losses).sum()

    def _one_head(self, logits: Tensor, one_hot: Tensor) -> Tensor:
        sizes = list(zip(one_hot.shape[2:], logits.shape[2:], strict=True))
        truth = one_hot
        if logits.shape != one_hot.shape:
            steps = [min(fine, 2 ** math.ceil(math.log2(fine / coarse))) for fine, coarse in sizes]
            truth = F.avg_pool3d(one_hot, steps, ceil_mode=True)
        log_p = logits.contiguous().log_softmax(1)
        p, y = log_p[:, 1:].exp(), truth[:, 1:]
        axes = (2, 3, 4)
        weights = logits.new_tensor(self.class_weights)
        overlap = ((p * y).sum(axes) * weights).sum(-1)
        total = ((p.sum(axes) + y.sum(axes)) * weights).sum(-1)
        by_patch = (1 - 2 * overlap / (total + SMOOTH)).mean()
        loss = 1 - 2 * overlap.sum() / (total.sum() + SMOOTH) if self.batch else by_patch
        loss = loss + self.patch_weight * by_patch
        if self.cross_entropy_weight:
            loss = loss - self.cross_entropy_weight * (truth * log_p).sum(1).mean()
        return loss
