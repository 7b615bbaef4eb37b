"""``python -m starters.head DATA FOLDER``: train the head's starter on a stream of patches. Run again, it continues."""

import sys
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from custom_components import __version__
from custom_components.io import read_json
from custom_components.losses import HierarchicalDiceLoss
from custom_components.model import Recipe
from custom_components.model.card import SPLITS, Card, Provenance
from custom_components.model.store import load_tensors, network_of, publish, save_tensors, weights_digest, weights_of
from custom_components.training import Muon, parameter_groups
from custom_components.training.engine import MAX_GRADIENT_NORM

from .head_patches import PATCHES_PER_BLOCK, Patch, Stream

SETTINGS = Path(__file__).with_name("head.json")
SAVE_EVERY, WARM_UP_STEPS, AVERAGE_KEEPS = 200, 50, 0.995
RIM_VOXELS = 3  # a mark this near a lesion is a matter of its outline, and not a false one
LEAST_VOXELS, MISTAKE_LOGIT = 60, -0.5


def peaks(logits: Tensor, label: Tensor) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
    """Each patch's greatest logit away from its lesions, and within them, with their flat indices."""
    odds, near = (logits[:, 1] - logits[:, 0]).flatten(1), label.float()
    for axis in range(3):
        size = [2 * RIM_VOXELS + 1 if axis == other else 1 for other in range(3)]
        near = F.max_pool3d(near, size, 1, [side // 2 for side in size])
    return odds.masked_fill(near.flatten(1) > 0, -50).max(1), odds.masked_fill(label.flatten(1) == 0, -50).max(1)


def detection_loss(logits: Tensor, label: Tensor, patches: list[Patch], stream: Stream) -> Tensor:
    """A lesion's confidence is its peak probability, which a loss over voxels hardly sees."""
    (false, false_at), (true, true_at) = peaks(logits, label)
    shown = label.flatten(1).sum(1) >= LEAST_VOXELS
    for index, patch in enumerate(patches):
        if false[index] > MISTAKE_LOGIT and not patch.is_pointed:
            stream.remember(patch, int(false_at[index]))
        if shown[index] and true[index] < -MISTAKE_LOGIT:
            stream.remember(patch, int(true_at[index]))
    return (F.softplus(false) + F.softplus(-true) * shown).mean()


def train(data: Path, folder: Path) -> None:
    settings = read_json(SETTINGS)
    recipe, steps = Recipe.from_json(settings["recipe"]), settings["steps"]
    torch.manual_seed(0)
    network = network_of(recipe)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(AVERAGE_KEEPS), use_buffers=True)
    optimizer = Muon(parameter_groups(network), settings["learning_rate"], recipe.betas, recipe.weight_decay)
    parts, done = {"network": network, "average": average, "optimizer": optimizer}, 0
    if (checkpoint := folder / "stream.pt").exists():
        done = (saved := load_tensors(checkpoint))["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    overlap = HierarchicalDiceLoss(
        [1], patch_weight=recipe.patch_dice_weight, cross_entropy_weight=recipe.cross_entropy_weight
    )
    stream, losses = Stream(data, recipe, [100, done]), []
    for step in range(done + 1, steps + 1):
        rate = np.interp(step, [0, WARM_UP_STEPS, steps - settings["annealing_steps"], steps], [0, 1, 1, 0.02])
        for group in optimizer.param_groups:
            group["lr"] = float(rate) * settings["learning_rate"]
        patches = [stream.patch() for _ in range(recipe.batch_size)]
        image, label = torch.stack([patch.image for patch in patches]), torch.stack([patch.label for patch in patches])
        with torch.autocast("cpu", torch.bfloat16, enabled=settings["amp"]):
            logits = network(image).float()
        terms = overlap(logits, label), detection_loss(logits, label, patches, stream)
        optimizer.zero_grad()
        (terms[0] + settings["detection_weight"] * min(1, step / settings["detection_after"]) * terms[1]).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM, error_if_nonfinite=True)
        optimizer.step()
        average.update_parameters(network)
        losses.append([term.item() for term in terms])
        if step % SAVE_EVERY == 0 or step == steps:
            save_tensors(checkpoint, {"step": step} | {name: part.state_dict() for name, part in parts.items()})
            blocks, weights = step * recipe.batch_size // PATCHES_PER_BLOCK, weights_of(average.module)
            provenance = Provenance(__version__, blocks, 0, {split: [] for split in SPLITS})
            publish(folder, weights, Card(recipe, provenance, {}, weights_digest(weights)))
            print(f"Step {step}: losses", *(f"{fmean(term):.3f}" for term in zip(*losses, strict=True)), flush=True)
            losses = []


if __name__ == "__main__":
    train(*map(Path, sys.argv[1:]))
