"""What the head's starter learns from: small blocks of simulated heads, points in their sacs, and its own mistakes."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from custom_components.io import Volume, read_scan, source_of
from custom_components.losses import HierarchicalDiceLoss
from custom_components.model import Recipe
from custom_components.resample import Grid, resample_label
from custom_components.simulation.backgrounds import lay_head
from custom_components.simulation.canvas import Canvas
from custom_components.simulation.draws import choose
from custom_components.simulation.head.arteries import draw_arteries
from custom_components.simulation.head.blood import UNENHANCED_HU, paint_arteries
from custom_components.simulation.head.paths import BRAIN_CENTRE, BRAIN_RADII
from custom_components.simulation.head.sacs import draw_sacs
from custom_components.simulation.head.scene import head_spacing
from custom_components.simulation.head.skull import paint_skull
from custom_components.simulation.head.veins import paint_veins
from custom_components.simulation.scanner import Protocol, acquire
from custom_components.transforms.pointer import OUTER_SHARE, SPREAD_MM
from custom_components.transforms.working_grid import to_working_grid

from .brava import as_arteries, read_tree
from .stream import Block, Stream, View, centred_axes, some_of

BLOCK_MM, SACS_PER_BLOCK = 56, (1, 6)
PLACES = {"circle": 0.57, "arteries": 0.15, "veins": 0.16, "anywhere": 0.12}
VEINS_MM = ([0, -42, 22], [0, -88, 5], [0, -70, 60], [0, -20, 78])
SURROUNDINGS = {"drawn": 0.3, "real": 0.42, "brain": 0.28}
REAL_TREE, WITH_VEINS, NOISY = 0.25, 0.7, 0.08
PROTOCOL = Protocol(artery_hu=(110, 700), noise_hu=(2, 28), blur_voxels=(0.2, 1.1))
NOISY_PROTOCOL = Protocol(slice_thickness=(1.0, 2.6), artery_hu=(180, 450), noise_hu=(25, 50), blur_voxels=(0.5, 1.3))

KINDS = {"sac": 0.42, "artery": 0.2, "bright": 0.16, "mistake": 0.22}
POINTED = {"sac": 0.35, "artery": 0.015, "bright": 0.02, "mistake": 0}  # a point on no sac must outline nothing
JITTER, BENT, BEND_DEGREES, STRETCH = 0.4, 0.5, 10, 0.1
RIM_VOXELS = 3  # a mark this near a lesion is a matter of its outline, and not a false one
LEAST_VOXELS, MISTAKE_LOGIT, DETECTION_WEIGHT, DETECTION_FROM_STEP = 60, -0.5, 0.4, 600


@cache
def real_parts(data: Path) -> tuple[list[Volume], list[list[np.ndarray]]]:
    heads = [read_scan(source_of(data / name)) for name in ("head_ct.nii.gz", "head_ct_2.nii.gz")]
    return heads, [read_tree(path) for path in sorted((data / "brava").glob("*.swc.gz"))]


def block(data: Path, recipe: Recipe, seed: tuple[int, int]) -> Block:
    rng, (heads, trees) = np.random.default_rng(seed), real_parts(data)
    protocol = NOISY_PROTOCOL if rng.random() < NOISY else PROTOCOL
    arteries = as_arteries(rng, trees[rng.integers(len(trees))]) if rng.random() < REAL_TREE else draw_arteries(rng)
    rows, artery_hu = np.concatenate(arteries.paths), protocol.artery(rng)
    middle = {
        "circle": rng.normal([0, 2, -5], [14, 7, 9]),
        "arteries": rng.choice(rows)[:3],
        "veins": rng.choice(VEINS_MM) + rng.normal(0, 8, 3),
        "anywhere": BRAIN_CENTRE + BRAIN_RADII * rng.uniform([-1, -1, -1.5], [1, 1.2, 0.9]),
    }[place := choose(rng, PLACES)]
    canvas = Canvas(middle - BLOCK_MM / 2, middle + BLOCK_MM / 2, head_spacing(rng, protocol), rng)
    if (surroundings := choose(rng, SURROUNDINGS)) == "drawn":
        paint_skull(canvas)
    elif surroundings == "real":
        lay_head(canvas, heads[rng.integers(len(heads))])
    else:
        canvas.hu[:] = rng.normal(UNENHANCED_HU, 12) + rng.exponential(6) * canvas.grain
    if place == "veins" or rng.random() < WITH_VEINS:
        paint_veins(canvas, artery_hu)
    label = paint_arteries(canvas, arteries, draw_sacs(rng, rng.integers(*SACS_PER_BLOCK)), artery_hu)
    scan, label = acquire(canvas, label, protocol)
    image = to_working_grid(scan, recipe.spacing)
    classes = resample_label(label, Grid.of(image)).array

    rows = rows[canvas.shows(rows[:, :3])]
    weights = np.minimum(rows[:, 3], 2) ** 3
    wide = rng.choice(rows, 200, p=weights / weights.sum()) if len(rows) else rows
    coarse = image.array[::2, ::2, ::2]
    like_blood = ndimage.minimum_filter((coarse > 0.4 * artery_hu) & (coarse < 1.4 * artery_hu), 2)
    pools = {
        "sac": _clickable(rng, classes),
        "artery": [apply_affine(np.linalg.inv(image.affine), wide[:, :3])],
        "bright": [2 * some_of(rng, like_blood)],
    }
    return Block.of(image.array, classes, pools)


def _clickable(rng: np.random.Generator, label: np.ndarray) -> list[np.ndarray]:
    lesions, _ = ndimage.label(label)
    pools = []
    for number, box in enumerate(ndimage.find_objects(lesions), start=1):
        depth = ndimage.distance_transform_edt(np.pad(lesions[box] == number, 1))
        if np.count_nonzero(depth) >= LEAST_VOXELS:
            pools.append(some_of(rng, depth >= OUTER_SHARE * depth.max()) + [side.start - 1 for side in box])
    return pools


def losses(network: nn.Module, stream: Stream, recipe: Recipe, batch: int, step: int) -> list[Tensor]:
    rng, size = stream.rng, recipe.patch_size
    targets = [stream.target(KINDS) for _ in range(batch)]
    views = [stream.view(block, target, _turn(rng), size, JITTER) for _, block, target in targets]
    image, label = stream.cut(views, size, recipe.window)
    clicks = np.array([view.in_patch(view.target + rng.uniform(-0.5, 0.5, 3), size) for view in views])
    is_pointed = rng.random(batch) < [POINTED[kind] for kind, _, _ in targets]
    hints = _pointers(stream, clicks, recipe) * stream.tensor(is_pointed).view(-1, 1, 1, 1, 1)
    with stream.autocast():
        logits = network(torch.cat([image, hints], 1)).float()
    overlap = HierarchicalDiceLoss(
        [1], patch_weight=recipe.patch_dice_weight, cross_entropy_weight=recipe.cross_entropy_weight
    )
    weight = DETECTION_WEIGHT * min(1, step / DETECTION_FROM_STEP)
    return [overlap(logits, label), weight * _detection_loss(logits, label, views, is_pointed, stream)]


def _turn(rng: np.random.Generator) -> np.ndarray:
    """Any of a cube's 48 symmetries, and for some a little more."""
    turn = np.eye(3)[rng.permutation(3)] * rng.choice([-1, 1], 3)
    if rng.random() < BENT:
        bend = Rotation.from_rotvec(rng.normal(0, BEND_DEGREES, 3), degrees=True).as_matrix()
        return bend @ turn * np.exp(rng.uniform(-STRETCH, STRETCH) + rng.uniform(-STRETCH, STRETCH, 3))
    return turn


def _pointers(stream: Stream, clicks: np.ndarray, recipe: Recipe) -> Tensor:
    """What ``pointer`` gives, for a whole batch on the device."""
    offsets = stream.tensor(clicks - np.subtract(recipe.patch_size, 1) / 2)
    x, y, z = (
        torch.exp(-0.5 * ((along - offsets[:, [axis]]) * recipe.spacing[axis] / SPREAD_MM) ** 2)
        for axis, along in enumerate(centred_axes(recipe.patch_size, stream.device))
    )
    return F.threshold(torch.einsum("bx,by,bz->bxyz", x, y, z), 1e-3, 0)[:, None]


def _detection_loss(logits: Tensor, label: Tensor, views: list[View], is_pointed: np.ndarray, stream: Stream) -> Tensor:
    """A lesion's confidence is its peak probability, which a loss over voxels hardly sees."""
    odds, near = (logits[:, 1] - logits[:, 0]).flatten(1), label.float()
    for sides in 1 + 2 * RIM_VOXELS * np.eye(3, dtype=int):
        near = F.max_pool3d(near, sides.tolist(), 1, (sides // 2).tolist())
    false, false_at = odds.masked_fill(near.flatten(1) > 0, -50).max(1)
    true, true_at = odds.masked_fill(label.flatten(1) == 0, -50).max(1)
    shown = label.flatten(1).sum(1) >= LEAST_VOXELS
    erred_at = torch.where(false > MISTAKE_LOGIT, false_at, torch.where(shown & (true < -MISTAKE_LOGIT), true_at, -1))
    for view, cell, pointed in zip(views, erred_at.tolist(), is_pointed, strict=True):
        if cell >= 0 and not pointed:
            size = label.shape[2:]
            stream.mistakes.append((view.block, view.in_block(np.unravel_index(cell, size), size)))
    return (F.softplus(false) + F.softplus(-true) * shown).mean()
