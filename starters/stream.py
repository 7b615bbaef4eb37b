"""An endless stream of training patches: workers simulate fresh blocks, and the device cuts and varies them."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from custom_components.simulation.draws import choose

MOST_BLOCKS, FIRST_BLOCKS, KEPT_MISTAKES = 10**5, 12, 3000
SOFT_TISSUE_HU = 35
# Standard deviations: of the gain above soft tissue and below it, of an offset, and of a slow drift across a patch.
BRIGHT_GAIN, DARK_GAIN, OFFSET_HU, DRIFT_HU = 0.15, 0.1, 6, 4
BLURRED, NOISY, NOISE_HU = 0.25, 0.4, 18


@dataclass(frozen=True, eq=False)
class Block:
    """On the working grid. ``centres`` has, for each kind of patch, pools of indices."""

    hu: np.ndarray | Tensor
    label: np.ndarray | Tensor
    centres: dict[str, list[np.ndarray]]

    @classmethod
    def of(cls, hu: np.ndarray, label: np.ndarray, centres: dict[str, list[np.ndarray]]) -> "Block":
        """In float16, which holds soft tissue and blood to under 1 HU, so that twice as many can be kept."""
        filled = {kind: [pool for pool in pools if len(pool)] for kind, pools in centres.items()}
        return cls(np.ascontiguousarray(hu, np.float16), np.ascontiguousarray(label), filled)


@dataclass(frozen=True, eq=False)
class View:
    """Where a patch lies in its block. ``turn`` takes steps from the patch's middle to steps in the block."""

    block: Block
    target: np.ndarray
    middle: np.ndarray
    turn: np.ndarray

    def in_patch(self, index: np.ndarray, size: Sequence[int]) -> np.ndarray:
        return np.linalg.solve(self.turn, index - self.middle) + np.subtract(size, 1) / 2

    def in_block(self, index: Sequence[int], size: Sequence[int]) -> np.ndarray:
        return self.middle + self.turn @ (index - np.subtract(size, 1) / 2)

    def bounds(self, size: Sequence[int]) -> np.ndarray:
        """The first and the last index of the block that the patch draws on."""
        reach = np.abs(self.turn) @ np.subtract(size, 1) / 2
        ends = [np.floor(self.middle - reach), np.ceil(self.middle + reach)]
        return np.clip(ends, 0, np.subtract(self.block.hu.shape, 1)).astype(int)


class Stream:
    """``make`` gives the block of a seed. The newest ``kept`` blocks stay on the device."""

    def __init__(
        self, make: Callable[[tuple[int, int]], Block], seed: int, workers: int, kept: int, device: str
    ) -> None:
        self.rng, self.device, self.made = np.random.default_rng(seed), device, 0
        self.workers = multiprocessing.get_context("fork").Pool(workers, torch.set_num_threads, (1,))
        self.coming = self.workers.imap_unordered(make, ((seed, number) for number in range(MOST_BLOCKS)))
        self.blocks: deque[Block] = deque(maxlen=kept)
        self.mistakes: deque[tuple[Block, np.ndarray]] = deque(maxlen=KEPT_MISTAKES)

    def take_new_blocks(self) -> None:
        while True:
            try:
                block = self.coming.next(None if len(self.blocks) < FIRST_BLOCKS else 0)
            except multiprocessing.TimeoutError:
                return
            hu, label = (torch.from_numpy(x).to(self.device) for x in (block.hu, block.label))
            self.blocks.append(replace(block, hu=hu, label=label))
            self.made += 1

    def target(self, kinds: dict[str, float]) -> tuple[str, Block, np.ndarray]:
        """A kind of patch, and a place of that kind. A ``mistake`` is one where the network erred before."""
        rng, kind = self.rng, choose(self.rng, kinds)
        if kind == "mistake" and self.mistakes:
            return kind, *self.mistakes[rng.integers(len(self.mistakes))]
        for index in rng.integers(len(self.blocks), size=50):
            if pools := self.blocks[index].centres.get(kind):
                pool = pools[rng.integers(len(pools))]
                return kind, self.blocks[index], pool[rng.integers(len(pool))]
        return self.target(kinds)

    def view(self, block: Block, target: np.ndarray, turn: np.ndarray, size: Sequence[int], jitter: float) -> View:
        """As at inference, a patch lies inside its block. If it is not turned, it keeps the block's own voxels."""
        room = np.subtract(block.hu.shape, size)
        start = np.rint(target + (self.rng.uniform(-jitter, jitter, 3) - 0.5) * size)
        start = np.where(room > 0, start.clip(0, room.clip(0)), room // 2)
        return View(block, target, start + np.subtract(size, 1) / 2, turn)

    def cut(self, views: Sequence[View], size: Sequence[int], window: Sequence[float]) -> tuple[Tensor, Tensor]:
        """Images with the window as 0 to 1, and labels. Label 2 lies between label 1 and the background."""
        steps = torch.stack(torch.meshgrid(*centred_axes(size, self.device), indexing="ij"), -1)
        patches = []
        for view in views:
            low, high = view.bounds(size)
            hu, label = (array[tuple(map(slice, low, high + 1))] for array in (view.block.hu, view.block.label))
            placement = self.tensor((np.c_[view.turn, view.middle - low] * 2 / (high - low)[:, None])[::-1])
            grid = steps @ placement[:, :3].T + (placement[:, 3] - 1)
            layers = torch.stack([hu, label > 0, label == 1]).float()
            patches.append(F.grid_sample(layers[None], grid[None], padding_mode="border", align_corners=True))
        hu, marked, first = torch.cat(patches).split(1, 1)
        image = ((self._on_another_scanner(hu) - window[0]) / (window[1] - window[0])).clamp(0, 1)
        has_second = (marked - first) > 1e-3
        return image, (marked > 0.5) * (1 + (has_second & (first <= 0.5))).byte()

    def autocast(self) -> torch.autocast:
        """A CPU that has to emulate bfloat16 is many times slower in it."""
        return torch.autocast(self.device, torch.bfloat16, enabled=self.device == "cuda")

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values, np.float32)).to(self.device, non_blocking=True)

    def _on_another_scanner(self, hu: Tensor) -> Tensor:
        def each(spread: float) -> Tensor:
            return spread * torch.randn(len(hu), 1, 1, 1, 1, device=self.device)

        def some(share: float) -> Tensor:
            chance, amount = torch.rand(2, len(hu), 1, 1, 1, 1, device=self.device)
            return (chance < share) * amount

        def blurred(x: Tensor) -> Tensor:
            x = F.pad(x, (1,) * 6, "replicate")
            for axis, side in enumerate(hu.shape[2:], start=2):
                x = x.narrow(axis, 0, side) + x.narrow(axis, 1, side) + x.narrow(axis, 2, side)
            return x / 27

        above = torch.lerp(hu, blurred(hu), 0.8 * some(BLURRED)) - SOFT_TISSUE_HU
        hu = SOFT_TISSUE_HU + above * torch.where(above > 0, each(BRIGHT_GAIN), each(DARK_GAIN)).exp() + each(OFFSET_HU)
        drift = F.interpolate(torch.randn(len(hu), 1, 4, 4, 4, device=self.device), hu.shape[2:], mode="trilinear")
        noise = torch.randn_like(hu)
        return hu + each(DRIFT_HU) * drift + NOISE_HU * some(NOISY) * torch.lerp(noise, 4 * blurred(noise), some(0.7))


def centred_axes(size: Sequence[int], device: str) -> list[Tensor]:
    return [torch.arange(side, device=device) - (side - 1) / 2 for side in size]


def some_of(rng: np.random.Generator, mask: np.ndarray, count: int = 500) -> np.ndarray:
    """Indices of up to ``count`` of a mask's voxels."""
    cells = np.flatnonzero(mask)
    return np.column_stack(np.unravel_index(rng.choice(cells, min(count, len(cells))), mask.shape))
