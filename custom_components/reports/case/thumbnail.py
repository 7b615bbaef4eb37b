"""A case at a glance, for the index: the whole mask from the front, and the axial slice that most needs a look."""

import io

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.image import imsave
from nibabel.affines import apply_affine
from scipy import ndimage
from skimage.segmentation import find_boundaries

from ...io.labels.colours import LABEL_COLOURS
from ...morphometry.grid import every, sample, world_bounds
from ...voxels import bounding_box, crop
from .result import CaseResult
from .slices import AIR_HU, STANDARD_PLANES, Plane

PIXELS = 120  # with the quality, about 4 kB a case
QUALITY = 70
WINDOW_HU = (-150.0, 450.0)  # narrower than the report's, so that one organ can be told from another
LEAST_WHOLE_MM, LEAST_CLOSE_MM = 140.0, 40.0
CLOSE_RADII = 7  # enough of the surroundings to tell which vessel it is
SURVEY_VOXELS = 500_000
SHADOW_OPACITY = 0.6
SPECK_PIXELS = 100  # a smaller shadow is drawn larger, or it would not be seen


def thumbnail(result: CaseResult) -> bytes | None:
    """A WebP image, or None if there is neither a mask nor a scan to show."""
    points, labels, widest, radius = _survey(result)
    if not len(points) and result.scan is None:
        return None
    bounds = np.array([points.min(axis=0), points.max(axis=0)]) if len(points) else world_bounds(result.mask)
    doubted = next((np.array(doubt.ras_mm) for doubt in result.review_score.doubts if doubt.ras_mm), None)
    focus, whole = widest if doubted is None else doubted, max(1.1 * np.ptp(bounds, axis=0).max(), LEAST_WHOLE_MM)
    front = Plane(np.where([True, False, True], bounds.mean(axis=0), focus), *STANDARD_PLANES["Coronal"], whole)
    close = Plane(focus, *STANDARD_PLANES["Axial"], max(CLOSE_RADII * radius, LEAST_CLOSE_MM) if radius else whole)
    left = _painted(_grey(result, front), _shadow(front, points, labels, result.mask.spacing.max()), SHADOW_OPACITY)
    level = int(np.clip((front.project(focus)[1] / whole + 0.5) * PIXELS, 0, PIXELS - 1))
    left[level, :8] = left[level, -8:] = 1  # ticks at the height of the slice
    cut = sample(result.mask, close.grid(PIXELS), order=0).astype(int)
    right = _painted(_grey(result, close), cut * find_boundaries(cut, mode="inner"), 1)
    image = io.BytesIO()
    imsave(image, np.hstack([left, right]), format="webp", origin="lower", pil_kwargs={"quality": QUALITY})
    return image.getvalue()


def _survey(result: CaseResult) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Points of the mask with their labels, and the centre and radius of about the widest ball in it."""
    box = bounding_box(result.mask.array)
    if box is not None:
        mask = crop(result.mask, box)
        step_mm = np.cbrt(mask.array.size * mask.voxel_mm3 / SURVEY_VOXELS)
        coarse = every(mask, np.maximum(step_mm // mask.spacing, 1))
        mask = coarse if coarse.array.any() else mask
        cells = np.argwhere(mask.array)
        points = apply_affine(mask.affine, cells)
        if mask is not coarse:  # specks far apart, which the coarse grid misses
            return points, mask.array[tuple(cells.T)], points[0], float(mask.spacing.min())
        depths = ndimage.distance_transform_edt(np.pad(mask.array > 0, 1), mask.spacing)[tuple(cells.T + 1)]
        return points, mask.array[tuple(cells.T)], points[depths.argmax()], float(depths.max())
    return np.empty((0, 3)), np.empty(0, int), world_bounds(result.mask).mean(axis=0), 0.0


def _shadow(plane: Plane, points: np.ndarray, labels: np.ndarray, voxel_mm: float) -> np.ndarray:
    """The highest label along each line of sight, so that no thrombus hides behind the lumen."""
    columns, rows = np.clip((plane.project(points) / plane.width_mm + 0.5) * PIXELS, 0, PIXELS - 1).astype(int).T
    shadow = np.zeros((PIXELS, PIXELS), int)
    np.maximum.at(shadow, (rows, columns), labels)
    if np.count_nonzero(shadow) < SPECK_PIXELS:
        return ndimage.grey_dilation(shadow, 5)
    return ndimage.grey_closing(shadow, 3 + int(voxel_mm * PIXELS / plane.width_mm))  # pixels may lie between slices


def _grey(result: CaseResult, plane: Plane) -> np.ndarray:
    hu = sample(result.scan, plane.grid(PIXELS), outside=AIR_HU) if result.scan else np.full((PIXELS, PIXELS), AIR_HU)
    return np.repeat(np.interp(hu, WINDOW_HU, (0, 1))[..., None], 3, axis=2)


def _painted(pixels: np.ndarray, labels: np.ndarray, opacity: float) -> np.ndarray:
    for label, colour in LABEL_COLOURS.items():
        pixels[labels == label] += opacity * (np.array(to_rgb(colour)) - pixels[labels == label])
    return pixels.clip(0, 1)
