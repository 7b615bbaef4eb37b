"""The input channel that shows a network where a person has pointed."""

import numpy as np
import torch
from scipy import ndimage

SPREAD_MM = 2.0
OUTER_SHARE = 0.3  # of a lesion's greatest depth: people do not click on its very rim


def pointer(shape: tuple[int, ...], spacing: np.ndarray, index: np.ndarray) -> torch.Tensor:
    """A Gaussian of height 1 at ``index``, in (1, X, Y, Z)."""
    x, y, z = (
        torch.exp(-0.5 * ((torch.arange(size) - float(at)) * float(step) / SPREAD_MM) ** 2)
        for size, at, step in zip(shape, index, spacing, strict=True)
    )
    bell = x[:, None, None] * y[:, None] * z
    return torch.where(bell > 1e-3, bell, 0)[None]  # denormal numbers would slow the convolutions


def plausible_click(rng: np.random.Generator, label: np.ndarray) -> np.ndarray:
    """The index of a point well inside one of the label's lesions."""
    lesions, count = ndimage.label(label)
    number = rng.integers(count)
    box = ndimage.find_objects(lesions)[number]
    depth = ndimage.distance_transform_edt(np.pad(lesions[box] == number + 1, 1))
    corner = np.array([side.start - 1 for side in box])
    return corner + rng.choice(np.argwhere(depth >= OUTER_SHARE * depth.max())) + rng.uniform(-0.5, 0.5, 3)
