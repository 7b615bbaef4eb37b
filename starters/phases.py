"""Carrying a vessel's outline to another contrast phase, between which the patient has breathed and moved."""

from itertools import product

import numpy as np
from scipy import ndimage, optimize

from custom_components.io import Volume
from custom_components.morphometry.grid import sample

SHARED_HU = (-160, 60)  # fat against soft tissue looks alike in every phase
LEVEL_STEP_MM = 12
LEVEL_REACH_MM = 16
POINTS = 2500


def carried(distance: Volume, source: Volume, target: Volume) -> Volume:
    """The signed distance of ``source``'s vessel, moved to where it lies in ``target``, level by level."""
    source, target = (Volume(scan.array.clip(*SHARED_HU).astype(np.float32), scan.affine) for scan in (source, target))
    origin = distance.affine[:3, 3]
    wide, near = (np.argwhere(distance.array < reach) + origin for reach in (28, 9))
    searched = np.array(list(product(range(-24, 25, 4), range(-24, 25, 4), range(-40, 41, 8))), float)
    whole = _best_shift(source, target, wide, searched)

    heights = origin[2] + np.arange(distance.array.shape[2])
    levels = heights[::LEVEL_STEP_MM]
    # A tube does not show how far it has slid along itself, so each level moves in its plane alone.
    searched = whole + np.array(list(product(range(-6, 7, 2), range(-6, 7, 2), [0])))
    shifts = [_best_shift(source, target, near[np.abs(near[:, 2] - z) < LEVEL_REACH_MM], searched) for z in levels]
    steady = ndimage.median_filter(np.array(shifts) - whole, (3, 1), mode="nearest")
    moved = [
        ndimage.shift(plane, [np.interp(z, levels, steady[:, axis]) for axis in (0, 1)], order=1, mode="nearest")
        for z, plane in zip(heights, np.moveaxis(distance.array, 2, 0), strict=True)
    ]
    affine = distance.affine.copy()
    affine[:3, 3] += whole
    return Volume(np.stack(moved, 2), affine)


def _best_shift(source: Volume, target: Volume, points: np.ndarray, searched: np.ndarray) -> np.ndarray:
    """The translation under which the two scans correlate best, along the axes that ``searched`` varies."""
    if not len(points):
        return searched.mean(0)
    points = np.random.default_rng(0).choice(points, POINTS)
    expected, free = sample(source, points, outside=np.nan), np.ptp(searched, axis=0) > 0

    def mismatch(shift: np.ndarray) -> float:
        found = sample(target, points + shift, outside=np.nan)
        shared = np.isfinite(found + expected)
        return -np.corrcoef(found[shared], expected[shared])[0, 1] if shared.mean() > 0.25 else 1.0

    start = min(searched, key=mismatch)
    if mismatch(start) == 1:  # the other scan does not reach this level
        return searched.mean(0)
    step = optimize.minimize(lambda step: mismatch(start + free * step), np.zeros(3), method="Powell", tol=1e-3).x
    return start + free * step
