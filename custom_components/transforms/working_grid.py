"""The grid and the intensities on which a network works."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from ..anatomy.landmarks import body_box
from ..errors import Fault, UserError
from ..io.points import Point
from ..io.volume import Volume
from ..lesions.pieces import pieces_of, point_in
from ..resample import Grid, most_probable, ras_grid, resample_classes, resample_scan
from ..voxels import bounding_box, crop, to_ras_order
from .cleanup import clean_up, keep_confident

MAX_WORKING_VOXELS = 2**30  # 512 × 512 × 4,096


def to_working_grid(
    scan: Volume,
    spacing: Sequence[float] | None,
    *,
    crop_to_body: bool = False,
    region: Callable[[Volume], Volume] | None = None,
) -> Volume:
    """The scan in Hounsfield units and RAS order, at ``spacing``. Cropping keeps only the body within ``region``."""
    scan = to_ras_order(scan)
    if crop_to_body and region:
        scan = region(scan)
    if spacing is not None:
        grid = ras_grid(scan, spacing)
        if np.prod(grid.shape, dtype=float) > MAX_WORKING_VOXELS:
            extent = " × ".join(f"{side:,.0f}" for side in np.multiply(grid.shape, spacing))
            raise UserError(f"The scan spans {extent} mm, too much at this spacing. Check its voxel size, or crop it.")
        scan = resample_scan(scan, grid)
    return crop(scan, body_box(scan)) if crop_to_body else scan


def slices_to_repeat(depth: int, wanted: int) -> tuple[int, int]:
    """How often to repeat the first and the last slice of a scan that is shorter than a patch."""
    missing = max(0, wanted - depth)
    return missing // 2, missing - missing // 2


def normalise(hu: np.ndarray, window: Sequence[float]) -> torch.Tensor:
    """The window as 0 to 1, in (1, X, Y, Z). Air becomes 0, so padding with zeros pads with air."""
    image = torch.from_numpy(np.array(hu, np.float32, order="C"))
    return image.sub_(window[0]).div_(window[1] - window[0]).clamp_(0, 1)[None]


@dataclass(frozen=True)
class Found:
    """Around what the clean-up keeps: the probabilities (C, x, y, z) and their classes, or None for both."""

    maps: np.ndarray | None = None
    classes: Volume | None = None
    removed_mm3: float = 0
    removed_at: np.ndarray | None = None
    """A point in the largest connected component that was removed, in RAS millimetres."""


def classify(
    probabilities: torch.Tensor,
    affine: np.ndarray,
    cleanup: str,
    min_confidence: float = 0,
    points: Sequence[Point] = (),
) -> Found:
    if not probabilities.amax().isfinite():
        raise UserError(
            "The network's output is not finite, so its weights are damaged. Train the model again.", Fault.MODEL
        )
    # With C classes, one needs more than 1 / (C + 1) to win.
    box = bounding_box((probabilities > 1 / (len(probabilities) + 1)).any(0).cpu().numpy(), margin=2)
    box = box or (slice(0, 1),) * 3
    maps = probabilities[(slice(None), *box)].float().cpu().numpy().copy()
    found = Volume(most_probable(maps), Grid(probabilities.shape[1:], affine).part(box).affine)
    sure = keep_confident(found.array, maps.sum(0), min_confidence) if min_confidence else found.array
    kept = Volume(clean_up(Volume(sure, found.affine), cleanup, points), found.affine)
    maps[:, kept.array != found.array] = 0
    if cleanup != "none":
        _confine(maps, kept.array)
    box = bounding_box(kept.array, margin=2)
    removed = Volume((sure > 0) & (kept.array == 0), kept.affine)
    largest = max(pieces_of(removed), key=lambda piece: piece.array.sum(), default=None)
    loss = np.count_nonzero(removed.array) * kept.voxel_mm3, point_in(largest) if largest else None
    return Found(maps[(slice(None), *box)], crop(kept, box), *loss) if box else Found(None, None, *loss)


def _confine(maps: np.ndarray, classes: np.ndarray) -> None:
    """Rule each class out away from its own voxels, or it would win again in specks between the others' voxels."""
    for value, probability in enumerate(maps, start=1):
        stray = probability * ~ndimage.maximum_filter(classes == value, 3)
        probability -= stray
        maps /= 1 - stray  # it lost there, so this is at least a half


def to_scan_grid(found: Found, grid: Grid) -> Volume:
    if found.maps is None or found.classes is None:
        return Volume(np.zeros(grid.shape, np.uint8), grid.affine)
    return resample_classes(found.maps, found.classes.affine, grid)
