"""Other vessels that a mask has joined to the aorta, such as a vein beside it or across it.

In one section, such a vessel and a saccular aneurysm look alike: a lobe beyond a waist. Only the vessel is long.
"""

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet
from skimage.segmentation import expand_labels

from ....io.volume import Volume
from ....voxels import bounding_box
from ...grid import every
from .lobes import LEAST_RADIUS_MM, Lobes, at_waists, by_calibre

SURVEY_STEP_MM = 2.0
ELONGATION = 2.5  # length over diameter, from which a lobe is a tube
EVEN = 0.6  # a tube keeps this share of its greatest radius, and a tree of branches does not
MOST_THROMBUS = 0.1  # of a lobe: one with more is part of the aorta
ALONGSIDE, LEAST_HEIGHT = 0.7, 0.7  # the aorta that remains spans these shares of the lobe's and the whole's heights
AORTA_RADIUS_MM = 7.0
JOINED_END = 0.15  # of the cells at a tube's end: so many touch the aorta only if it opens into it
END_RADII = 1.5  # a tube that mostly touches this near one end goes on from there, as the ascending aorta does
CREASE_MM = 8  # this much beside a lobe may still be the other vessel's
MAX_LOBES = 30


def without_other_vessels(outer: Volume, thrombus: np.ndarray) -> Volume:
    """``outer`` is an envelope in RAS order."""
    steps = np.maximum(np.rint(SURVEY_STEP_MM / outer.spacing), 1).astype(int)
    survey, clot = (every(Volume(mask, outer.affine), steps) for mask in (outer.array, thrombus))
    if not survey.array.any():
        return outer
    depth = ndimage.distance_transform_edt(np.pad(survey.array, 1), survey.spacing)[1:-1, 1:-1, 1:-1]
    for lobes in (at_waists(depth), by_calibre(depth, survey.spacing)):
        if others := _other_vessels(lobes, clot):
            return _without(outer, np.isin(expand_labels(lobes.numbers), others), steps)
    return outer


def _other_vessels(lobes: Lobes, thrombus: Volume) -> list[int]:
    if not 1 < len(lobes.radii) <= MAX_LOBES:
        return []
    remaining = set(lobes.radii)
    # Where both are as tall, the vena cava is the one on the patient's right.
    for number in sorted(remaining, key=lambda one: -np.nonzero(lobes.numbers == one)[0].mean()):
        is_clear = thrombus.array[lobes.numbers == number].mean() <= MOST_THROMBUS
        if is_clear and _has_aorta_beside(lobes, remaining, number) and _is_passing(lobes, number, thrombus.spacing):
            remaining.remove(number)
    return sorted(lobes.radii.keys() - remaining)


def _has_aorta_beside(lobes: Lobes, remaining: set[int], number: int) -> bool:
    """Whether the other lobes would still be one whole aorta, which runs along this one."""
    joined = DisjointSet(remaining - {number})
    for pair in lobes.contacts:
        if set(pair) <= remaining - {number}:
            joined.merge(*pair)

    def radii(numbers: set[int]) -> np.ndarray:
        return (lobes.depth * np.isin(lobes.numbers, list(numbers))).max(axis=(0, 1))

    neighbours = {one for pair in lobes.contacts if number in pair for one in pair}
    touching = [group for group in joined.subsets() if group & neighbours]
    rest = max(touching, key=lambda group: np.count_nonzero(radii(group)), default=set[int]())
    own, whole, left = radii({number}) > 0, radii({number}.union(*touching)) > 0, radii(rest)
    is_tall = np.count_nonzero(left) >= max(own.sum() - 2, LEAST_HEIGHT * whole.sum())
    return bool(is_tall and np.mean(left[own] >= AORTA_RADIUS_MM) >= ALONGSIDE)


def _is_passing(lobes: Lobes, number: int, spacing: np.ndarray) -> bool:
    """A long, even tube that is free at both ends. A branch, or an iliac artery beyond a stenosis, is joined at one."""
    points = np.argwhere(lobes.numbers == number) * spacing
    axis = np.linalg.eigh(np.cov(points.T, bias=True))[1][:, -1]
    along, radius = points @ axis, lobes.radii[number]
    contact = np.vstack([cells for pair, cells in lobes.contacts.items() if number in pair])
    joined = contact[lobes.numbers[tuple(contact.T)] == number] * spacing @ axis
    for end in (along.min(), along.max()):
        opens = np.sum(np.abs(joined - end) < radius) > JOINED_END * np.sum(np.abs(along - end) < radius)
        if opens or np.median(np.abs(joined - end)) < END_RADII * radius:
            return False
    stretches = ((along - along.min()) / radius).astype(int)
    radii = ndimage.maximum(lobes.depth[lobes.numbers == number], stretches, np.unique(stretches))
    return bool(
        np.ptp(along) > ELONGATION * 2 * radius and np.quantile(radii, 0.25) > max(EVEN * radius, LEAST_RADIUS_MM)
    )


def _without(outer: Volume, lobe: np.ndarray, steps: np.ndarray) -> Volume:
    """Near the lobe, keep only what the aorta's own inscribed balls reach, so that its wall is round again."""
    nearest = (
        np.rint(np.arange(size) / step).clip(max=count - 1).astype(int)
        for size, step, count in zip(outer.array.shape, steps, lobe.shape, strict=True)
    )
    other = lobe[np.ix_(*nearest)] & outer.array
    box, spacing = bounding_box(other, np.ceil(30 / outer.spacing)), outer.spacing
    if box is None:
        return outer
    mask, other = outer.array[box], other[box]
    depth = ndimage.distance_transform_edt(mask & ~other, spacing)
    across = (*(2 * np.ceil(2 * AORTA_RADIUS_MM / spacing[:2]) + 1), 1)
    ridge = (depth > AORTA_RADIUS_MM / 2) & (depth >= 0.95 * ndimage.maximum_filter(depth, across))
    distance, centre = ndimage.distance_transform_edt(~ridge, spacing, return_indices=True)
    near = ndimage.distance_transform_edt(~other, spacing) <= CREASE_MM
    kept = outer.array.copy()
    kept[box] = mask & (~near | (distance < depth[tuple(centre)]))
    return Volume(kept, outer.affine)
