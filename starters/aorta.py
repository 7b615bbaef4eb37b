"""What the aorta's starter learns from: aneurysms grown in real aortas, and drawn abdomens."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from custom_components.anatomy.landmarks import BODY_ABOVE_HU
from custom_components.io import Volume, read_mask, read_scan, source_of
from custom_components.losses import HierarchicalDiceLoss
from custom_components.model import Recipe
from custom_components.resample import Grid, resample_label
from custom_components.simulation.draws import choose
from custom_components.simulation.grown import grow_case
from custom_components.simulation.simulators import simulate_case
from custom_components.tasks import AortaTask
from custom_components.training.objective import Objective
from custom_components.transforms.centres import bright_and_unlabelled
from custom_components.transforms.working_grid import to_working_grid

from .clutter import add_clutter
from .stream import Block, Stream, some_of

SOURCES = {"grown": 0.68, "routine": 0.11, "irregular": 0.12, "portal": 0.055, "plain": 0.035}
SHOW_ILIACS, THEIR_WEIGHT = ("kits0", "pseudophi"), 3
KINDS = {"lumen": 0.39, "thrombus": 0.28, "narrow thrombus": 0.15, "bright": 0.1, "body": 0.08}
LEAST_THROMBUS_VOXELS, NARROW_VOXELS = 40, 28
DEPOSIT_WEIGHT, DEPOSIT_VOXELS = 0.5, 600
JITTER, TURNED, TURN_DEGREES, STRETCH = 0.4, 0.65, (7, 7, 12), 0.11
MIRRORED, SHRUNK, SHRUNK_BY = 0.2, 0.2, (1.15, 1.7)  # a shrunk aorta stands in for the iliac arteries that are lacking
BOX_SIDES, BOX_JITTER, BOXES_ANYWHERE = (48, 48, 56, 56, 72), 0.22, 0.08  # at inference, a box's size varies too
TASK = AortaTask()


@cache
def patients(data: Path) -> tuple[list[tuple[Volume, Volume]], np.ndarray]:
    """The scans and labels that ``aorta_labels`` wrote, and how often to draw on each."""
    paths = sorted((data / "images").glob("*/*.nii.gz"))
    scans = [read_scan(source_of(path)) for path in paths]
    labels = [
        read_mask(source_of(data / "labels" / path.parent.name / path.name), labels=TASK.labels, like=scan)
        for path, scan in zip(paths, scans, strict=True)
    ]
    weights = np.array([THEIR_WEIGHT if path.parent.name in SHOW_ILIACS else 1 for path in paths])
    return list(zip(scans, labels, strict=True)), weights / weights.sum()


def block(data: Path, recipe: Recipe, seed: tuple[int, int]) -> Block:
    rng, (real, shares) = np.random.default_rng([*seed, 1]), patients(data)
    if (source := choose(rng, SOURCES)) == "grown":
        scan, label = grow_case(*real[rng.choice(len(real), p=shares)], seed)
    else:
        scan, label = simulate_case(TASK, seed, protocol=source)
    image = to_working_grid(scan, recipe.spacing, crop_to_body=True)
    classes = resample_label(label, Grid.of(image)).array
    add_clutter(rng, hu := image.array.astype(np.float32), classes, image.spacing)
    pieces, _ = ndimage.label(classes == 2)  # a pool each, or a large sac would crowd out an iliac one
    numbers = np.flatnonzero(np.bincount(pieces[pieces > 0]) >= LEAST_THROMBUS_VOXELS)
    lumen = np.argwhere(classes == 1)
    by_slice = 1 / np.bincount(lumen[:, 2])[lumen[:, 2]]
    deposits = [some_of(rng, pieces == number) for number in numbers]
    pools = {
        "lumen": [rng.choice(lumen, 500, p=by_slice / by_slice.sum())] if len(lumen) else [],
        "thrombus": deposits,
        "narrow thrombus": [pool for pool in deposits if np.ptp(pool[:, :2], axis=0).max() < NARROW_VOXELS],
        "bright": [some_of(rng, bright_and_unlabelled(image, classes))],
        "body": [some_of(rng, image.array > BODY_ABOVE_HU)],
    }
    return Block.of(hu, classes, pools)


class WithDeposits(HierarchicalDiceLoss):
    """Adds each patch's own thrombus Dice at full resolution. Beside the lumen, a small deposit would count for little.

    It is smoothed by about such a deposit, so that a false one costs as much as a missed one.
    """

    def forward(self, logits: Tensor | Sequence[Tensor], label: Tensor) -> Tensor:
        loss = super().forward(logits, label)
        if logits[0].shape[2:] != label.shape[2:]:
            return loss
        marked, true = logits[0].float().softmax(1)[:, 2].flatten(1), (label == 2).flatten(1)
        dice = (2 * (marked * true).sum(1) + DEPOSIT_VOXELS) / (marked.sum(1) + true.sum(1) + DEPOSIT_VOXELS)
        return loss + DEPOSIT_WEIGHT * (1 - dice).mean()


def losses(network: nn.Module, stream: Stream, recipe: Recipe, batch: int, step: int) -> list[Tensor]:
    rng, size = stream.rng, recipe.patch_size
    views = [stream.view(*stream.target(KINDS)[1:], _turn(rng, recipe), size, JITTER) for _ in range(batch)]
    image, label = stream.cut(views, size, recipe.window)
    box = 2 * [BOX_SIDES[step % len(BOX_SIDES)]]
    room = np.subtract(size[:2], box)
    corners = np.array([view.in_patch(view.target, size)[:2] for view in views])
    corners += (rng.uniform(-BOX_JITTER, BOX_JITTER, (batch, 2)) - 0.5) * box
    corners = np.where(rng.random((batch, 1)) < BOXES_ANYWHERE, rng.uniform(0, room, (batch, 2)), corners)
    loss = WithDeposits(
        recipe.class_weights,
        coarse_weight=recipe.coarse_weight,
        patch_weight=recipe.patch_dice_weight,
        cross_entropy_weight=recipe.cross_entropy_weight,
    )
    with stream.autocast():
        corner = torch.from_numpy(corners.clip(0, room).astype(int) // 2 * 2)
        return [Objective(network, loss, box)(image, label, corner, torch.tensor([recipe.spacing] * batch))]


def _turn(rng: np.random.Generator, recipe: Recipe) -> np.ndarray:
    mirror = np.diag([-1 if rng.random() < MIRRORED else 1, 1, 1])
    if rng.random() > TURNED:
        return mirror
    in_mm = Rotation.from_rotvec(rng.normal(0, TURN_DEGREES), degrees=True).as_matrix()
    in_mm = in_mm * np.exp(rng.uniform(-STRETCH, STRETCH) + rng.uniform(-STRETCH, STRETCH, 3))
    if rng.random() < SHRUNK:
        in_mm *= rng.uniform(*SHRUNK_BY)
    return mirror @ in_mm * recipe.spacing / np.array(recipe.spacing)[:, None]
