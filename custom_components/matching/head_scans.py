"""Registering two scans of a head, whatever the table's position, the tilt and the coverage."""

from itertools import product

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage, signal
from scipy.spatial.transform import Rotation

from ..anatomy.landmarks import body_box, without_neck_and_chest
from ..io.volume import Volume
from ..morphometry.grid import resample, world_bounds
from ..voxels import crop, to_ras_order
from .registration import blurred, correlation, details, points_in, refined, smoothed

TONES = {-500.0: 0.0, 0.0: 0.5, 100.0: 0.7, 400.0: 2.0, 1200.0: 3.0}  # arteries count nearly as much as bone
TISSUE_TONE = 0.3
# Steps are shares of the smaller scan's size, so that a crop of a few centimetres is treated like a whole head.
SEARCH_STEPS, COARSE_STEPS, FINE_STEPS, FINEST_MM = 22, 50, 120, 0.7
DETAIL_STEPS = 2
NODS_DEGREES, TURNS_DEGREES = (-30, -15, 0, 15, 30), (-20, 0, 20)
LEAST_OVERLAP = 0.3  # of the smaller scan
STARTS = 3


def register_heads(earlier: Volume, later: Volume) -> tuple[np.ndarray, float]:
    """The pose, and the correlation of the scans' details under it."""
    heads = [_head(scan) for scan in (earlier, later)]
    sizes = [float(np.ptp(world_bounds(head), axis=0).prod() ** (1 / 3)) for head in heads]
    if sizes[1] < sizes[0]:  # the samples are drawn from the first, and most should fall within the second
        pose, likeness = _register(heads[1], heads[0], sizes[1])
        return np.linalg.inv(pose), likeness
    return _register(heads[0], heads[1], sizes[0])


def _head(scan: Volume) -> Volume:
    """The neck bends, so it must not take part."""
    head = without_neck_and_chest(to_ras_order(scan))
    return crop(head, body_box(head))


def _register(first: Volume, second: Volume, size_mm: float) -> tuple[np.ndarray, float]:
    step_mm = max(size_mm / FINE_STEPS, FINEST_MM)
    images = [smoothed(scan, world_bounds(scan), step_mm, TONES) for scan in (first, second)]
    coarse = [_coarser(image, size_mm / COARSE_STEPS) for image in images]
    starts = _searched(*(_coarser(image, size_mm / SEARCH_STEPS) for image in coarse))
    poses = refined(coarse[0], coarse[1], np.isfinite(coarse[0].array), starts)
    fixed, moving = (details(image, DETAIL_STEPS * step_mm) for image in images)
    # Most of a brain is even, and shows only noise.
    strength = np.nan_to_num(np.abs(fixed.array)) * (images[0].array > TISSUE_TONE)
    region = ndimage.maximum_filter(strength > strength.std(), 3)
    points = points_in(fixed, region)
    (pose,) = refined(fixed, moving, region, [max(poses, key=lambda pose: correlation(fixed, moving, points, pose))])
    return pose, correlation(fixed, moving, points, pose)[0]


def _coarser(image: Volume, step_mm: float) -> Volume:
    return resample(blurred(image, step_mm / 2), world_bounds(image), step_mm, outside=np.nan)


def _searched(fixed: Volume, moving: Volume) -> list[np.ndarray]:
    """The best few of every shift at each of several tilts."""
    found = []
    for angles in product(NODS_DEGREES, TURNS_DEGREES):
        turn = from_matvec(Rotation.from_euler("xz", angles, degrees=True).as_matrix())
        turned = Volume(fixed.array, turn @ fixed.affine)
        turned = resample(turned, world_bounds(turned), float(fixed.spacing[0]), outside=np.nan)
        scores = _correlations(turned.array, moving.array)
        lag = np.array(np.unravel_index(scores.argmax(), scores.shape)) - turned.array.shape + 1
        found.append(
            (scores.max(), from_matvec(np.eye(3), apply_affine(moving.affine, lag) - turned.affine[:3, 3]) @ turn)
        )
    return [pose for _, pose in sorted(found, key=lambda pair: -pair[0])[:STARTS]]


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """At every shift, over the voxels that both show (Padfield 2012), and less where those are few."""
    (ours, seen), (theirs, shown) = ((np.nan_to_num(a).astype(float), np.isfinite(a) * 1.0) for a in (first, second))

    def sums(of_first: np.ndarray, of_second: np.ndarray) -> np.ndarray:
        return signal.correlate(of_second, of_first, method="fft")

    count = sums(seen, shown).clip(1)
    our_sum, their_sum = sums(ours, shown), sums(seen, theirs)
    spreads = (sums(ours**2, shown) - our_sum**2 / count) * (sums(seen, theirs**2) - their_sum**2 / count)
    scores = (sums(ours, theirs) - our_sum * their_sum / count) / np.sqrt(spreads.clip(1e-6))
    share = count / max(min(seen.sum(), shown.sum()), 1)
    return np.where(share > LEAST_OVERLAP, scores * share**0.25, -1)
