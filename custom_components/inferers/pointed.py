"""Outlining the lesion at a point, with a network that takes a pointer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from nibabel.affines import apply_affine
from torch import Tensor, nn

from ..io.volume import Volume
from ..lesions.marks import IN_MASK, outline_near
from ..resample import Grid
from ..transforms.pointer import pointer
from ..voxels import Box, bounding_box
from .windows import device_of, pad_to, takes_any_size

FLIPS = ((), (2, 3), (2, 4), (3, 4))
CONTEXT_MM = 5  # around a lesion, so that its neck and artery are in view
WIDEST_WINDOW_MM = 64
MOST_LOOKS = 5


def takes_points(network: nn.Module) -> bool:
    return getattr(network, "takes_points", False)


@dataclass(frozen=True, eq=False)
class PointedInferer:
    """``image`` is (1, X, Y, Z), as the networks take it, and ``affine`` its place in the world."""

    image: Tensor
    affine: np.ndarray
    networks: Sequence[nn.Module]
    patch_size: Sequence[int]

    def __call__(self, ras_mm: Sequence[float]) -> tuple[Volume | None, bool]:
        """A map that passes 0.5 at the lesion's outline, if there is one, and whether the window held all of it."""
        index = apply_affine(np.linalg.inv(self.affine), ras_mm)
        spacing, shape = np.linalg.norm(self.affine[:3, :3], axis=0), np.array(self.image.shape[1:])
        size, centre, outline = np.array(self.patch_size), index, None
        largest = np.maximum(size, np.ceil(WIDEST_WINDOW_MM / spacing)) if takes_any_size(self.networks[0]) else size
        for _ in range(MOST_LOOKS):
            start = np.rint(centre - (size - 1) / 2).astype(int).clip(0, np.maximum(0, shape - size))
            stop = np.minimum(shape, start + size)
            box = tuple(map(slice, start.tolist(), stop.tolist()))
            if (seen := outline_near(self._probability(box, size, index - start, spacing), ras_mm)) is None:
                return outline, outline is None
            outline, extent = seen, bounding_box(seen.array > IN_MASK) or ()
            low, high = start + [side.start for side in extent], start + [side.stop for side in extent]
            # A network sees a lesion poorly near a face, and may stop just short of it.
            margin = np.minimum(CONTEXT_MM / 2 / spacing, size // 8)
            if not (((low - start < margin) & (start > 0)) | ((stop - high < margin) & (stop < shape))).any():
                return outline, True
            wanted = 8 * np.ceil((high - low + 2 * CONTEXT_MM / spacing) / 8)
            size, centre = np.minimum(largest, np.maximum(size, wanted)).astype(int), (low + high - 1) / 2
        return outline, False

    @torch.no_grad()
    def _probability(self, box: Box, size: np.ndarray, index: np.ndarray, spacing: np.ndarray) -> Volume:
        image = self.image[(slice(None), *box)]
        channels = torch.cat([image, pointer(tuple(image.shape[1:]), spacing, index).to(image)])
        window, inside = pad_to(channels[None], size.tolist())
        views = [
            network(window.flip(axes).to(device_of(network))).float().softmax(1).flip(axes)[inside][0, 1].cpu()
            for network in self.networks
            for axes in FLIPS
        ]
        return Volume(torch.stack(views).mean(0).numpy(), Grid(self.image.shape[1:], self.affine).part(box).affine)
