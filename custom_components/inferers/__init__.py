"""Whole-scan inference: from an image (1, 1, X, Y, Z) to its C foreground probabilities (1, C, X, Y, Z)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..networks.factory import is_cascade
from ..recipe import Recipe
from ..transforms.working_grid import slices_to_repeat
from .cascade import cascade_on_boxes
from .windows import blended_windows, majority_vote


@torch.no_grad()
def predict(image: Tensor, network: nn.Module, recipe: Recipe) -> Tensor:
    """The result stays on the image's device, and only windows go to the network's."""
    below, above = slices_to_repeat(image.shape[4], recipe)
    if above:
        extended = F.pad(image, (below, above, 0, 0, 0, 0), mode="replicate")
        return predict(extended, network, recipe)[..., below:-above]
    if recipe.strategy == "voting":
        return majority_vote(image, network, recipe)
    if recipe.strategy == "fast" and is_cascade(recipe):
        return cascade_on_boxes(image, network, recipe)
    return blended_windows(image, network, recipe)
