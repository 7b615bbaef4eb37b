"""Training patches. Each is a pure function of the seed, the epoch and its place in it, so resuming is exact."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Compose, ResizeWithPadOrCrop
from monai.utils import convert_to_tensor
from torch.utils.data import Dataset

from ..anatomy.landmarks import ENHANCED_HU
from ..io import Volume
from ..io.hounsfield import AIR_HU
from ..io.labels.partial import as_drawn
from ..model import Recipe
from ..ranks import rank, world_size
from ..resample import Grid
from ..transforms.pointer import plausible_click, pointer
from ..transforms.working_grid import normalise, slices_to_repeat
from .cache import CachedCase

JITTER = 0.4  # of a patch, either way: inference meets a lesion anywhere in its window
BOXES_ON_LABEL = 0.85  # the rest teach stage 2 to reject what stage 1 finds elsewhere
POINTED = 0.3  # of the patches with a lesion; the rest keep the network finding lesions unaided
POINTED_AT_NOTHING = 0.05  # of those with none, so that a click alone makes no lesion

Draw = tuple[int, int, int]  # the epoch, the place in it, and the case


class Patches(Dataset):
    """``random_transforms`` get ``image``, with its window as 0 to 1, and ``label``.

    Both have a margin for the recipe's rotation to draw on, and whatever is left of it is cut off afterwards.

    Args:
        with_clicks: give ``image`` a second channel, in which some patches have a pointer as a person would place it.
    """

    def __init__(
        self,
        cases: Sequence[CachedCase],
        recipe: Recipe,
        seed: int,
        random_transforms: Sequence[Callable[..., Any]] | Compose = (),
        *,
        repeat_end_slices: bool = False,
        with_clicks: bool = False,
    ) -> None:
        self.cases, self.recipe, self.seed, self.repeat_end_slices = cases, recipe, seed, repeat_end_slices
        self.augment, self.with_clicks = Compose(random_transforms), with_clicks
        half = np.array(recipe.patch_size) / 2
        swing = math.sin(math.radians(min(recipe.rotation_degrees, 90))) * (half.sum() - half)
        self.margin = np.ceil(np.minimum(swing, np.linalg.norm(half) - half)).astype(int)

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
        if self.repeat_end_slices and any(repeats := slices_to_repeat(scan.array.shape[2], recipe.patch_size[2])):
            scan, label = (Volume(np.pad(v.array, [(0, 0), (0, 0), repeats], "edge"), v.affine) for v in (scan, label))
        start = self._start(rng, case.array("centres"), np.array(scan.array.shape)) - self.margin
        size = recipe.patch_size + 2 * self.margin
        affine = torch.from_numpy(Grid.of(scan).part(tuple(map(slice, start, start + size))).affine)
        patch = {
            "image": MetaTensor(normalise(_cut(scan.array, start, size, AIR_HU), recipe.window), affine),
            "label": MetaTensor(torch.from_numpy(_cut(label.array, start, size, 0))[None], affine),
        }
        with _seeded(seed := int(rng.integers(2**32 - 1))):
            patch = self.augment.set_random_state(seed)(patch)
        image, classes = (self._of_patch_size(patch[key]) for key in ("image", "label"))
        classes = classes.float().round().byte()
        image, drawn = image.float(), as_drawn(classes[0].numpy())
        if self.with_clicks:
            click = self._click(rng, image[0].numpy(), drawn)
            hint = torch.zeros_like(image) if click is None else pointer(drawn.shape, scan.spacing, click)
            image = torch.cat([image, hint])
        return {
            "image": image,
            "label": classes,
            "corner": torch.from_numpy(self._box_corner(rng, drawn)),
            "spacing": torch.from_numpy(scan.spacing).float(),
        }

    def _click(self, rng: np.random.Generator, image: np.ndarray, label: np.ndarray) -> np.ndarray | None:
        if label.any():
            return plausible_click(rng, label) if rng.random() < POINTED else None
        if rng.random() >= POINTED_AT_NOTHING:
            return None
        low, high = self.recipe.window
        bright = np.argwhere(image > (ENHANCED_HU - low) / (high - low))  # a point elsewhere never reaches the network
        return rng.choice(bright) if len(bright) else None

    def _of_patch_size(self, patch: torch.Tensor) -> torch.Tensor:
        if patch.shape[1:] != self.recipe.patch_size:
            patch = ResizeWithPadOrCrop(self.recipe.patch_size)(patch)
        return convert_to_tensor(patch, track_meta=False)

    def _start(self, rng: np.random.Generator, centres: np.ndarray, shape: np.ndarray) -> np.ndarray:
        size, pools, chance = np.array(self.recipe.patch_size), np.unique(centres[:, 0]), rng.random()
        on_label, on_look_alike = pools[pools > 0], pools[pools < 0]
        if chance < self.recipe.foreground_fraction and len(on_label):
            pools = on_label
        elif chance < self.recipe.foreground_fraction + self.recipe.distractor_fraction:
            pools = on_look_alike
        else:
            pools = pools[:0]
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


def _cut(array: np.ndarray, start: np.ndarray, size: np.ndarray, fill: int) -> np.ndarray:
    part = array[tuple(slice(max(0, first), first + side) for first, side in zip(start, size, strict=True))]
    before = np.maximum(-start, 0)
    return np.pad(part, np.c_[before, size - before - part.shape], constant_values=fill)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """A user's transform may draw from any global generator. Dropout draws from torch's, so that is put back."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
        yield
