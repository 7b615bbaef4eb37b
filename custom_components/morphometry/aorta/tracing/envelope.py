"""The outer envelope of a mask. People and tools leave slices, seams, flaps and calcium unlabelled."""

from itertools import pairwise

import numpy as np
from scipy import ndimage

from ....io.volume import Volume
from ....voxels import bounding_box

WIDEST_SEAM_MM = 4.4  # a thick dissection flap
DEEPEST_CREASE_MM = 6.5
WIDEST_SKIP_MM = 16.0  # every fifth slice of 4 mm
LEAST_SKIPS = 3  # fewer empty stretches are gaps, not a way of drawing


def envelope(mask: Volume, thrombus: np.ndarray | None = None) -> Volume:
    """A binary mask in RAS order, with its seams sealed and its holes filled. Convex parts stay as they are."""
    margin = np.ceil(WIDEST_SEAM_MM / 2 / mask.spacing[:2]).astype(int) + 2
    x, y = np.ogrid[-margin[0] : margin[0] + 1, -margin[1] : margin[1] + 1]
    # A disc of pixels is narrower than its radius says.
    reach = np.maximum(WIDEST_SEAM_MM / 2 / mask.spacing[:2], 1) + 0.4
    disc = np.hypot(x / reach[0], y / reach[1]) <= 1
    sealed, sides = mask.array.copy(), np.c_[margin, margin]
    for index in np.flatnonzero(sealed.any(axis=(0, 1))):
        across, deep, _ = bounding_box(sealed[..., [index]]) or (slice(0),) * 3
        box = across, deep, int(index)
        clot = np.pad(thrombus[box], sides) if thrombus is not None else None
        part = _sealed_slice(np.pad(sealed[box], sides), disc, clot, mask.spacing[:2])
        sealed[box] = part[margin[0] : -margin[0], margin[1] : -margin[1]]
    slices = int(WIDEST_SEAM_MM / mask.spacing[2]) + 1
    return Volume(sealed | ndimage.binary_closing(sealed, np.ones((1, 1, slices), bool)), mask.affine)


def _sealed_slice(drawn: np.ndarray, disc: np.ndarray, thrombus: np.ndarray | None, spacing: np.ndarray) -> np.ndarray:
    """The crease between two vessels stays open. Unlike a seam, it is shallow and has no thrombus beside it."""
    closed = ndimage.binary_fill_holes(ndimage.binary_closing(drawn, disc))
    added = closed & ~drawn
    if not added.any():
        return drawn
    seams = ndimage.distance_transform_edt(closed, spacing) >= DEEPEST_CREASE_MM
    if thrombus is not None:
        seams |= ndimage.binary_dilation(thrombus)
    return ndimage.binary_fill_holes(drawn | ndimage.binary_propagation(seams & added, np.ones((3, 3)), added))


def with_skipped_slices(labels: Volume) -> tuple[Volume, int]:
    """Labels that were drawn on every few slices with the rest interpolated, and how many slices that took."""
    for axis in (2, 1, 0):
        drawn = np.flatnonzero(labels.array.any(axis=tuple(other for other in range(3) if other != axis)))
        longest = WIDEST_SKIP_MM / labels.spacing[axis] + 1
        skips = [(low, high) for low, high in pairwise(drawn) if 1 < high - low <= longest]
        if len(skips) >= max(LEAST_SKIPS, len(drawn) / 4):
            filled = labels.array.copy()
            for low, high in skips:
                _interpolate(np.moveaxis(filled, axis, 0)[low : high + 1], np.delete(labels.spacing, axis))
            return Volume(filled, labels.affine), sum(int(high - low - 1) for low, high in skips)
    return labels, 0


def _interpolate(slices: np.ndarray, spacing: np.ndarray) -> None:
    """Blend the first and last slices' distances to their outlines: all the labels together, then the first alone."""
    shares = np.linspace(0, 1, len(slices))[1:-1, None, None]

    def blend(first: np.ndarray, last: np.ndarray) -> np.ndarray:
        return (1 - shares) * _depth(first, spacing) + shares * _depth(last, spacing) > 0

    outer, inner = blend(slices[0] > 0, slices[-1] > 0), blend(slices[0] == 1, slices[-1] == 1)
    slices[1:-1] = outer * np.where(inner, 1, np.clip(slices.max(), 1, 2))


def _depth(region: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Positive inside. What only one of two slices shows ends about halfway between them."""
    if not region.any():
        return np.full(region.shape, -WIDEST_SEAM_MM)
    padded = np.pad(region, 1)
    depth = ndimage.distance_transform_edt(padded, spacing) - ndimage.distance_transform_edt(~padded, spacing)
    return depth[1:-1, 1:-1]
