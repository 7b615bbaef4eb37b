"""A batch's loss, as one module, so that DistributedDataParallel sees one forward pass."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ..losses import ChamferLoss, HierarchicalDiceLoss
from ..networks.factory import is_cascade
from ..recipe import Recipe


def last_warm_up_epoch(recipe: Recipe) -> int:
    """The Chamfer loss joins in after this epoch."""
    return math.ceil(round(recipe.chamfer_after * recipe.epochs, 6)) if recipe.chamfer_weight else recipe.epochs


def decays_by(recipe: Recipe, epoch: int) -> int:
    return (epoch - 1) // recipe.decay_epochs


class Objective(nn.Module):
    def __init__(self, network: Any, recipe: Recipe) -> None:
        super().__init__()
        self.network = network
        self.recipe = recipe
        self.refining = False
        self.dice = HierarchicalDiceLoss(
            recipe.class_weights,
            coarse_weight=recipe.coarse_weight,
            batch=recipe.batch_dice,
            patch_weight=recipe.patch_dice_weight,
            cross_entropy_weight=recipe.cross_entropy_weight,
        )
        self.chamfer = ChamferLoss(saturation_mm=recipe.chamfer_saturation_mm)

    def schedule(self, epoch: int, *, refining: bool) -> None:
        self.refining = refining
        self.dice.coarse_weight = self.recipe.coarse_weight * self.recipe.coarse_decay ** decays_by(self.recipe, epoch)

    def forward(self, image: Tensor, label: Tensor, corner: Tensor, spacing: Tensor) -> Tensor:
        if self.recipe.box_size is not None and is_cascade(self.recipe):
            return self._on_boxes(image, label, corner.tolist(), self.recipe.box_size)
        logits = self.network(image)
        loss = self.dice(logits, label)
        if self.refining:
            weight = self.recipe.chamfer_weight
            loss = (1 - weight) * loss + weight * self.chamfer(logits, label, spacing)
        return loss

    def _on_boxes(self, image: Tensor, label: Tensor, corners: list[list[int]], size: tuple[int, ...]) -> Tensor:
        """Stage 1 on the whole patch and stage 2 on a box of it, still end to end."""

        def boxes(batch: Tensor, shrink: int = 1) -> Tensor:
            width, height = (math.ceil(side / shrink) for side in size)
            starts = [(x // shrink, y // shrink) for x, y in corners]
            return torch.stack(
                [one[:, x : x + width, y : y + height] for one, (x, y) in zip(batch, starts, strict=True)]
            )

        first = self.network.stage1(self.network.halve(image))
        second = self.network.stage2(self.network.with_prior(boxes(image), boxes(first[0], 2).softmax(1)))
        return self.dice(first, label) + self.dice(second, boxes(label))
