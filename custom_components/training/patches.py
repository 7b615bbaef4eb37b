"""Training patches. Each is a pure function of the seed, the epoch and its place in it, so resuming is exact."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch.utils.data import Dataset

from ..io import Volume
from ..recipe import Recipe
from ..transforms import normalise
from ..transforms.resample import AIR_HU, most_probable
from ..transforms.working_grid import slices_to_repeat
from .cache import CachedCase
from .ranks import rank, world_size

JITTER = 0.4  # of a patch, either way: inference meets a lesion anywhere in its window
AUGMENTED_SHARE = 0.5
BOXES_ON_LABEL = 0.85  # the rest teach stage 2 to reject what stage 1 finds elsewhere

Draw = tuple[int, int, int]  # the epoch, the place in it, and the case


class Patches(Dataset):
    def __init__(self, cases: Sequence[CachedCase], recipe: Recipe, seed: int) -> None:
        self.cases, self.recipe, self.seed = cases, recipe, seed

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.cases) * self.recipe.patches_per_scan / (self.recipe.batch_size * world_size()))

    def batches(self, epochs: range) -> Iterator[list[Draw]]:
        """This rank's batches. The last of an epoch is filled up from its first patches' cases."""
        shape = (self.steps_per_epoch, world_size(), self.recipe.batch_size)
        for epoch in epochs:
            order = np.repeat(np.arange(len(self.cases)), self.recipe.patches_per_scan)
            order = np.resize(np.random.default_rng([self.seed, epoch]).permutation(order), math.prod(shape))
            for places in np.arange(len(order)).reshape(shape)[:, rank()]:
                yield [(epoch, int(place), int(order[place])) for place in places]

    def __getitem__(self, draw: Draw) -> dict[str, torch.Tensor]:
        recipe, case = self.recipe, self.cases[draw[2]]
        rng = np.random.default_rng([self.seed, *draw, 1])
        scan, label = case.volumes()
        if any(repeats := slices_to_repeat(scan.array.shape[2], recipe)):
            scan, label = (Volume(np.pad(v.array, [(0, 0), (0, 0), repeats], "edge"), v.affine) for v in (scan, label))
        start = self._start(rng, case.array("centres"), np.array(scan.array.shape))
        if recipe.rotation_degrees and rng.random() < AUGMENTED_SHARE:
            hu, classes = _turned(scan, label, start, recipe, rng)
        else:
            hu, classes = (
                _cut(scan.array, start, recipe.patch_size, AIR_HU),
                _cut(label.array, start, recipe.patch_size, 0),
            )
        if recipe.intensity_scale and rng.random() < AUGMENTED_SHARE:
            hu = hu * np.float32(1 + rng.uniform(-1, 1) * recipe.intensity_scale)
        if recipe.mirror and rng.random() < 0.5:
            hu, classes = hu[::-1], classes[::-1]
        return {
            "image": normalise(hu, recipe.window),
            "label": torch.from_numpy(classes.copy())[None],
            "corner": torch.from_numpy(self._box_corner(rng, classes)),
            "spacing": torch.from_numpy(scan.spacing).float(),
        }

    def _start(self, rng: np.random.Generator, centres: np.ndarray, shape: np.ndarray) -> np.ndarray:
        size = np.array(self.recipe.patch_size)
        pools, chance = np.unique(centres[:, 0]), rng.random()
        if chance < self.recipe.foreground_fraction and (pools > 0).any():
            pools = pools[pools > 0]
        else:
            pools = pools[(pools < 0) & (chance < self.recipe.foreground_fraction + self.recipe.distractor_fraction)]
        if len(pools):
            centre = rng.choice(centres[centres[:, 0] == rng.choice(pools), 1:])
            start = np.round(centre - size / 2 + rng.uniform(-JITTER, JITTER, 3) * size).astype(int)
        else:
            start = rng.integers(0, np.maximum(shape - size, 0) + 1)
        # As at inference: inside the scan, or centred on one that is too small.
        return np.where(shape >= size, np.clip(start, 0, np.maximum(shape - size, 0)), -((size - shape) // 2))

    def _box_corner(self, rng: np.random.Generator, label: np.ndarray) -> np.ndarray:
        """Where in the patch the cascade's second stage looks."""
        if self.recipe.box_size is None:
            return np.zeros(2, int)
        size = np.minimum(self.recipe.box_size, label.shape[:2])
        room = label.shape[:2] - size
        marked = np.argwhere(label.any(2))
        if len(marked) and rng.random() < BOXES_ON_LABEL:
            corner = (marked.min(0) + marked.max(0) - size) / 2 + rng.uniform(-0.15, 0.15, 2) * size
        else:
            corner = rng.uniform(0, room + 1)
        return np.clip(corner, 0, room).astype(int) // 2 * 2


def _cut(array: np.ndarray, start: np.ndarray, size: Sequence[int], fill: int) -> np.ndarray:
    part = array[tuple(slice(max(0, first), first + side) for first, side in zip(start, size, strict=True))]
    before = np.maximum(-start, 0)
    return np.pad(part, np.c_[before, size - before - part.shape], constant_values=fill)


def _turned(
    scan: Volume, label: Volume, start: np.ndarray, recipe: Recipe, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The patch, rotated about its middle in world space, so that unequal spacings do not shear it."""
    turn = Rotation.from_rotvec(rng.uniform(-1, 1, 3) * recipe.rotation_degrees, degrees=True).as_matrix()
    matrix = np.linalg.solve(scan.affine[:3, :3], turn @ scan.affine[:3, :3])  # from the patch's index to the scan's
    half = (np.array(recipe.patch_size) - 1) / 2
    middle, reach = start + half, np.abs(matrix) @ half + 1
    low = np.maximum(middle - reach, 0).astype(int)
    box = tuple(map(slice, low, (middle + reach + 1).astype(int)))

    def sample(array: np.ndarray, outside: float) -> np.ndarray:
        offset = middle - low - matrix @ half
        return ndimage.affine_transform(array, matrix, offset, recipe.patch_size, np.float32, order=1, cval=outside)

    classes = np.array(label.array[box])
    maps = [sample((classes == value).view(np.uint8), 0) for value in range(1, classes.max() + 1)]
    return sample(scan.array[box], AIR_HU), most_probable(np.reshape(maps, (-1, *recipe.patch_size)))
