"""An endless stream of head patches, cut from small blocks that are simulated afresh."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from nibabel.affines import apply_affine

from custom_components.io import read_scan, source_of
from custom_components.model import Recipe
from custom_components.simulation.backgrounds import lay_head
from custom_components.simulation.canvas import Canvas
from custom_components.simulation.draws import choose
from custom_components.simulation.head.arteries import draw_arteries
from custom_components.simulation.head.blood import TISSUE_HU, paint_arteries
from custom_components.simulation.head.paths import BRAIN_CENTRE, BRAIN_RADII
from custom_components.simulation.head.sacs import draw_sacs
from custom_components.simulation.head.scene import head_spacing
from custom_components.simulation.head.skull import paint_skull
from custom_components.simulation.head.veins import paint_veins
from custom_components.simulation.scanner import Protocol, acquire
from custom_components.transforms.centres import patch_centres
from custom_components.transforms.pointer import plausible_click, pointer
from custom_components.transforms.resample import Grid, resample_label
from custom_components.transforms.working_grid import normalise, to_working_grid
from scipy import ndimage

from .brava import as_arteries, read_tree

BLOCK_MM, SACS_PER_BLOCK = 52, 4
PLACES = {"circle": 0.6, "arteries": 0.17, "veins": 0.13, "anywhere": 0.1}
VEINS_MM = ([0, -42, 22], [0, -88, 5], [0, -70, 60], [0, -20, 78])
SURROUNDINGS = {"drawn": 0.35, "real": 0.3, "brain": 0.35}
REAL_TREE, WITH_VEINS, NOISY = 0.25, 0.7, 0.08
PROTOCOL = Protocol(artery_hu=(130, 700), noise_hu=(2, 30), blur_voxels=(0.2, 1.1))
NOISY_PROTOCOL = Protocol(slice_thickness=(1.0, 2.6), artery_hu=(180, 450), noise_hu=(25, 50), blur_voxels=(0.5, 1.3))
KINDS = {"sac": 0.36, "artery": 0.24, "bright": 0.15, "mistake": 0.25}
LIVE_BLOCKS, PATCHES_PER_BLOCK, KEPT_MISTAKES = 24, 20, 400
POINTED, POINTED_AT_NOTHING = 0.3, 0.04
JITTER = 0.36


@dataclass(frozen=True, eq=False)
class Block:
    """On the working grid. ``centres`` has, for each kind of patch, pools of indices."""

    hu: np.ndarray
    label: np.ndarray
    centres: dict[str, list[np.ndarray]]


@dataclass(frozen=True, eq=False)
class Patch:
    """``cells`` gives each voxel's flat index in its block, as the patch is turned and flipped."""

    image: torch.Tensor
    label: torch.Tensor
    block: Block
    cells: np.ndarray
    is_pointed: bool


class Stream:
    def __init__(self, data: Path, recipe: Recipe, seed: list[int]) -> None:
        self.recipe, self.rng = recipe, np.random.default_rng(seed)
        self.heads = [read_scan(source_of(data / name)) for name in ("head_ct.nii.gz", "head_ct_2.nii.gz")]
        self.trees = [read_tree(path) for path in sorted((data / "brava").glob("*.swc.gz"))]
        self.blocks = deque((self.block() for _ in range(LIVE_BLOCKS // 3)), LIVE_BLOCKS)
        self.mistakes: deque[tuple[Block, np.ndarray]] = deque(maxlen=KEPT_MISTAKES)
        self.drawn = 0

    def block(self) -> Block:
        rng = self.rng
        protocol = NOISY_PROTOCOL if rng.random() < NOISY else PROTOCOL
        is_real = rng.random() < REAL_TREE
        arteries = as_arteries(rng, self.trees[rng.integers(len(self.trees))]) if is_real else draw_arteries(rng)
        rows, artery_hu = np.concatenate(arteries.paths), protocol.artery(rng)
        middle = {
            "circle": rng.normal([0, 2, -3], [14, 7, 8]),
            "arteries": rng.choice(rows)[:3],
            "veins": rng.choice(VEINS_MM) + rng.normal(0, 8, 3),
            "anywhere": BRAIN_CENTRE + BRAIN_RADII * rng.uniform([-1, -1, -1.5], [1, 1.1, 0.9]),
        }[place := choose(rng, PLACES)]
        canvas = Canvas(middle - BLOCK_MM / 2, middle + BLOCK_MM / 2, head_spacing(rng, protocol), rng)
        surroundings = choose(rng, SURROUNDINGS)
        if surroundings == "drawn":
            paint_skull(canvas)
        elif surroundings == "real":
            lay_head(canvas, self.heads[rng.integers(len(self.heads))])
        else:
            canvas.hu[:] = rng.normal(TISSUE_HU, 12) + rng.exponential(6) * canvas.grain
        if place == "veins" or rng.random() < WITH_VEINS:
            paint_veins(canvas, artery_hu)
        scan, label = acquire(
            canvas, paint_arteries(canvas, arteries, draw_sacs(rng, SACS_PER_BLOCK), artery_hu), protocol
        )
        image = to_working_grid(scan, self.recipe.spacing)
        classes = resample_label(label, Grid.of(image)).array
        return Block(image.array, classes, self._centres(image, classes, rows[canvas.shows(rows[:, :3])], artery_hu))

    def _centres(self, image, label: np.ndarray, rows: np.ndarray, artery_hu: float) -> dict[str, list[np.ndarray]]:
        on_sacs = patch_centres(ndimage.label(label)[0], [])
        weights = np.minimum(rows[:, 3], 2) ** 3
        wide = self.rng.choice(rows, 200, p=weights / weights.sum()) if len(rows) else rows
        coarse = image.array[::2, ::2, ::2]
        like_blood = ndimage.minimum_filter((coarse > 0.4 * artery_hu) & (coarse < 1.4 * artery_hu), 2)
        pools = {
            "sac": [on_sacs[on_sacs[:, 0] == number, 1:] for number in np.unique(on_sacs[:, 0])],
            "artery": [apply_affine(np.linalg.inv(image.affine), wide[:, :3])],
            "bright": [2 * np.argwhere(like_blood)],
        }
        return {kind: [pool for pool in found if len(pool)] for kind, found in pools.items()}

    def patch(self) -> Patch:
        rng, self.drawn = self.rng, self.drawn + 1
        if self.drawn % PATCHES_PER_BLOCK == 0:
            self.blocks.append(self.block())
        kind = choose(rng, KINDS)
        if kind == "mistake" and self.mistakes:
            block, centre = self.mistakes[rng.integers(len(self.mistakes))]
        else:
            pools = [
                (block, pool) for block in self.blocks for pool in block.centres.get(kind, block.centres["artery"])
            ]
            block, pool = pools[rng.integers(len(pools))]
            centre = rng.choice(pool)
        size = np.array(self.recipe.patch_size)
        start = np.rint(centre - size / 2 + rng.uniform(-JITTER, JITTER, 3) * size).astype(int)
        box = np.ix_(
            *(first + np.arange(side) for first, side in zip(start.clip(0, block.hu.shape - size), size, strict=True))
        )
        cells = np.ravel_multi_index(box, block.hu.shape).transpose(rng.permutation(3))
        cells = np.flip(cells, tuple(np.flatnonzero(rng.random(3) < 0.5)))
        label, click = block.label.ravel()[cells], None
        if label.any() and rng.random() < POINTED:
            click = plausible_click(rng, label)
        elif not label.any() and rng.random() < POINTED_AT_NOTHING:
            click = rng.uniform(0.2, 0.8, 3) * size
        image = normalise(block.hu.ravel()[cells], self.recipe.window)
        hint = torch.zeros_like(image) if click is None else pointer(label.shape, np.array(self.recipe.spacing), click)
        return Patch(torch.cat([image, hint]), torch.from_numpy(label)[None], block, cells, click is not None)

    def remember(self, patch: Patch, flat_index: int) -> None:
        """A place where the network erred, to be shown again from other sides."""
        centre = np.unravel_index(patch.cells.ravel()[flat_index], patch.block.hu.shape)
        self.mistakes.append((patch.block, np.array(centre)))
