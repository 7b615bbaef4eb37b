"""Rigid registration of two scans with SimpleITK, and how alike they then are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from ..io.volume import Volume
from ..memory import is_out_of_memory
from ..morphometry.grid import box_around, every, resample, sample, world_bounds
from ..voxels import crop

SAMPLES = 6000  # enough for six parameters, however large the scans
LEAST_SAMPLES = 200


def smoothed(scan: Volume, bounds: np.ndarray, step_mm: float, tones: dict[float, float]) -> Volume:
    """The scan within ``bounds`` (2, 3) on an even grid, with HU mapped through ``tones``. Outside it is NaN."""
    shown = world_bounds(scan)
    bounds = np.array([np.maximum(bounds[0], shown[0]), np.minimum(bounds[1], shown[1])])
    corners = np.array(np.meshgrid(*bounds.T)).reshape(3, -1).T
    part = crop(scan, box_around(scan, corners, 2 * step_mm))
    part = every(part, np.maximum(step_mm / 2 // part.spacing, 1))
    toned = np.interp(part.array, list(tones), list(tones.values())).astype(np.float32)
    blurred = ndimage.gaussian_filter(toned, step_mm / 2 / part.spacing, mode="nearest")
    return resample(Volume(blurred, part.affine), bounds, step_mm, outside=np.nan)


def blurred(image: Volume, sigma_mm: float) -> Volume:
    """What is NaN stays so, and does not spread."""
    known, sigma = np.isfinite(image.array), sigma_mm / image.spacing
    weights = ndimage.gaussian_filter(known.astype(np.float32), sigma, mode="constant")
    sums = ndimage.gaussian_filter(np.nan_to_num(image.array), sigma, mode="constant")
    return Volume(np.where(known, sums / weights.clip(1e-6), np.nan).astype(np.float32), image.affine)


def details(image: Volume, scale_mm: float) -> Volume:
    """Without the broad shapes, in which all people are alike."""
    return Volume(image.array - blurred(image, scale_mm).array, image.affine)


def points_in(image: Volume, region: np.ndarray, count: int = SAMPLES) -> np.ndarray:
    """Up to ``count`` voxel centres of the region, the same ones every time."""
    cells = np.argwhere(region & np.isfinite(image.array))
    return apply_affine(image.affine, np.random.default_rng(0).permutation(cells)[:count])


def correlation(fixed: Volume, moving: Volume, points: np.ndarray, pose: np.ndarray) -> tuple[float, float]:
    """Of the two images at the fixed one's points, and the share of the points that both show."""
    ours, theirs = sample(fixed, points, outside=np.nan), sample(moving, apply_affine(pose, points), outside=np.nan)
    shared = np.isfinite(ours + theirs)
    if shared.sum() < LEAST_SAMPLES or not (ours[shared].std() and theirs[shared].std()):
        return 0.0, 0.0
    return float(np.corrcoef(ours[shared], theirs[shared])[0, 1]), float(shared.mean())


def refined(fixed: Volume, moving: Volume, region: np.ndarray, starts: Sequence[np.ndarray]) -> list[np.ndarray]:
    """From each start, the nearest pose under which ``region`` of the fixed image correlates best with the other."""
    import SimpleITK as sitk

    region = region & np.isfinite(fixed.array)
    if region.sum() < LEAST_SAMPLES:
        return list(starts)
    centre = apply_affine(fixed.affine, ndimage.center_of_mass(region))
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)  # sums taken in another order would give another last digit
    method.SetMetricAsCorrelation()
    method.SetMetricFixedMask(_to_itk(region.astype(np.uint8), fixed))
    # Beside the edge of a scan, the filled-in values would pull on the pose.
    method.SetMetricMovingMask(_to_itk(ndimage.binary_erosion(np.isfinite(moving.array)).astype(np.uint8), moving))
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1.0, SAMPLES / region.sum()), seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    step_mm = float(fixed.spacing[0])
    method.SetOptimizerAsRegularStepGradientDescent(step_mm, step_mm / 100, 80, 0.6, 1e-8)
    radius_mm = np.linalg.norm(points_in(fixed, region) - centre, axis=1).mean()
    method.SetOptimizerScales([float(radius_mm) ** 2] * 3 + [1.0] * 3)
    images = [_to_itk(np.nan_to_num(image.array, nan=np.nanmean(image.array)), image) for image in (fixed, moving)]

    def from_start(start: np.ndarray) -> np.ndarray:
        transform = sitk.Euler3DTransform()
        transform.SetCenter(centre.tolist())
        transform.SetMatrix(start[:3, :3].ravel().tolist(), 1e-5)
        transform.SetTranslation((apply_affine(start, centre) - centre).tolist())
        method.SetInitialTransform(transform, inPlace=True)
        try:
            method.Execute(*images)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            return start  # the images slid apart, which the caller's score will show
        turn = np.reshape(transform.GetMatrix(), (3, 3))
        return from_matvec(turn, centre + transform.GetTranslation() - turn @ centre)

    return [from_start(start) for start in starts]


def _to_itk(array: np.ndarray, grid: Volume) -> Any:
    """ITK only sees numbers here, so RAS can stand for its LPS."""
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(np.ascontiguousarray(array.T))
    image.SetOrigin(grid.affine[:3, 3].tolist())
    image.SetSpacing(grid.spacing.tolist())
    return image
