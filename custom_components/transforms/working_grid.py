"""The grid and the intensities on which a recipe's network works."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage

from ..errors import UserError
from ..io.volume import Volume
from ..recipe import Recipe
from ..tasks import HEAD
from ..voxels import bounding_box, crop, to_ras_order
from .cleanup import CLEANUPS, keep_confident
from .landmarks import body_box, without_neck_and_chest
from .resample import Grid, most_probable, ras_grid, resample_classes, resample_scan

MAX_WORKING_VOXELS = 2**30  # 512 × 512 × 4,096


def to_working_grid(scan: Volume, recipe: Recipe) -> Volume:
    """The scan in Hounsfield units and RAS order, at the recipe's spacing, less what the recipe crops."""
    scan = to_ras_order(scan)
    if recipe.crop and recipe.bundle == HEAD:
        scan = without_neck_and_chest(scan)
    if recipe.spacing is not None:
        grid = ras_grid(scan, recipe.spacing)
        if np.prod(grid.shape, dtype=float) > MAX_WORKING_VOXELS:
            extent = " × ".join(f"{side:,.0f}" for side in np.multiply(grid.shape, recipe.spacing))
            raise UserError(f"The scan spans {extent} mm, too much at this spacing. Check its voxel size, or crop it.")
        scan = resample_scan(scan, grid)
    return crop(scan, body_box(scan)) if recipe.crop else scan


def slices_to_repeat(depth: int, recipe: Recipe) -> tuple[int, int]:
    """How often to repeat the first and the last slice of an abdomen that is shorter than a patch.

    Padded with air, its aorta would end in a way that a network has never seen, and be missed altogether.
    """
    missing = 0 if recipe.bundle == HEAD else max(0, recipe.patch_size[2] - depth)
    return missing // 2, missing - missing // 2


def normalise(hu: np.ndarray, window: Sequence[float]) -> torch.Tensor:
    """The window as 0 to 1, in (1, X, Y, Z). Air becomes 0, so padding with zeros pads with air."""
    image = torch.from_numpy(np.array(hu, np.float32, order="C"))
    return image.sub_(window[0]).div_(window[1] - window[0]).clamp_(0, 1)[None]


def classify(
    probabilities: torch.Tensor, affine: np.ndarray, cleanup: str, min_confidence: float = 0
) -> tuple[np.ndarray, Volume] | None:
    """Around what the clean-up keeps: the probabilities (C, x, y, z) and their classes. None if nothing is kept."""
    if not probabilities.amax().isfinite():
        raise UserError("The network's output is not finite, so its weights are damaged. Train the model again.")
    # With C classes, one needs more than 1 / (C + 1) to win.
    box = bounding_box((probabilities > 1 / (len(probabilities) + 1)).any(0).cpu().numpy(), margin=2)
    if box is None:
        return None
    maps = probabilities[(slice(None), *box)].float().cpu().numpy().copy()
    found = Volume(most_probable(maps), Grid(probabilities.shape[1:], affine).part(box).affine)
    sure = keep_confident(found.array, maps.sum(0), min_confidence) if min_confidence else found.array
    kept = Volume(CLEANUPS[cleanup](Volume(sure, found.affine)), found.affine)
    maps[:, kept.array != found.array] = 0
    if cleanup != "none":
        _confine(maps, kept.array)
    box = bounding_box(kept.array, margin=2)
    return None if box is None else (maps[(slice(None), *box)], crop(kept, box))


def _confine(maps: np.ndarray, classes: np.ndarray) -> None:
    """Rule each class out away from its own voxels, or it would win again in specks between the others' voxels."""
    for value, probability in enumerate(maps, start=1):
        stray = probability * ~ndimage.maximum_filter(classes == value, 3)
        probability -= stray
        maps /= 1 - stray  # it lost there, so this is at least a half


def restore_mask(
    probabilities: torch.Tensor, affine: np.ndarray, scan: Volume, cleanup: str, min_confidence: float = 0
) -> Volume:
    """The mask on exactly the scan's grid, from foreground probabilities (C, X, Y, Z) on the working grid."""
    result = classify(probabilities, affine, cleanup, min_confidence)
    if result is None:
        return Volume(np.zeros(scan.array.shape, np.uint8), scan.affine)
    maps, classes = result
    return resample_classes(maps, classes.affine, Grid.of(scan))
