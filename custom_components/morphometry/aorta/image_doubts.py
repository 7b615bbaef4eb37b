"""Where the scan does not bear a mask of the aorta out: what is inside is no blood or clot, or its wall is no edge."""

from collections.abc import Iterator

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from ...io.volume import Volume
from ..doubt import Doubt, Sign
from ..grid import plane_axes, sample, unit
from .blood import blood_hu
from .labels import LUMEN, THROMBUS, Labels
from .limits import Traced
from .shape_doubts import largest_piece, tubular_stations, worst
from .tracing.sections import Section
from .vessels import TRUNK

# The amounts that good masks stay under were read from simulated labels, and from a model's masks of real scans.
NOT_BLOOD = Sign("not_blood", 0.3, 2, "{:.1f} mL of the lumen is much darker than the blood.")
NOT_CLOT = Sign("not_clot", 0.3, 2, "{:.1f} mL of the thrombus looks like fat, gas or flowing blood.")
BLOOD_OUTSIDE = Sign("blood_outside", 0.35, 0.65, "Blood seems to go on beyond {:.0%} of a section's outline.")
TISSUE_OUTSIDE = Sign("tissue_outside", 0.45, 0.65, "Thrombus may be missed: soft tissue wraps {:.0%} of a section.")

CLOT_HU, FAT_HU = 40, -30
CLOT_RANGE_HU = (5, 90)
CLEAR_CONTRAST_HU = 60  # over clot: with less, blood and other soft tissue look alike
SMOOTHING_MM = 1.5
RIM_MM = 2.0  # a label's rim is blurred with what lies beyond it
BOLUS_SECTIONS = 41  # 80 mm: the blood changes more slowly than this
RUN_SECTIONS = 5  # 10 mm: longer than a branch is wide
RAY_MM = np.arange(1.0, 36.0)  # beyond the outline
BLOOD_REACH_MM = 3.0
AS_BRIGHT = 0.25  # of the blood's contrast
LEAST_CLOT_MM, ON_CIRCLE_MM = 5.5, 1.5
CENTRES_MM = np.mgrid[-16:17:2, -16:17:2].reshape(2, -1).T  # where a sac's axis may lie, from the lumen's
SPOKES = 32


def image_doubts(traced: Traced, labels: Labels, scan: Volume) -> Iterator[Doubt]:
    trunk = traced.vessels[TRUNK]
    blood = ndimage.median_filter(blood_hu(trunk, scan)[0], BOLUS_SECTIONS, mode="reflect")
    yield from _inside(labels.voxels, scan, trunk.outer.points[:, 2], blood)
    if len(stations := tubular_stations(traced.stretch)) >= RUN_SECTIONS:
        yield from _outside(traced, stations, scan, blood[stations, None])


def _inside(labels: Volume, scan: Volume, heights: np.ndarray, blood: np.ndarray) -> Iterator[Doubt]:
    order = np.argsort(heights)
    for label, sign in ((LUMEN, NOT_BLOOD), (THROMBUS, NOT_CLOT)):
        rim = 2 * np.maximum(np.rint(RIM_MM / labels.spacing).astype(int), 1) + 1
        core = ndimage.minimum_filter(labels.array == label, rim, mode="constant")
        if not core.any():
            continue
        points = apply_affine(labels.affine, np.argwhere(core))
        hu = _smoothed(core, sample(scan, points, order=0), SMOOTHING_MM / labels.spacing)
        contrast = np.interp(points[:, 2], heights[order], blood[order]) - CLOT_HU
        is_clear, share = contrast > CLEAR_CONTRAST_HU, (hu - CLOT_HU) / np.maximum(contrast, 1)
        wrong = (hu < FAT_HU) | (is_clear & (share < 0.4 if label == LUMEN else share > 0.7))
        if wrong.any():
            largest = largest_piece(core, wrong)
            yield sign.doubt(largest.sum() * labels.voxel_mm3 / 1000, np.median(points[largest], axis=0))


def _smoothed(region: np.ndarray, values: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """``values``, one for each voxel of ``region``, averaged with their neighbours within it."""
    filled = np.zeros(region.shape, np.float32)
    filled[region] = values
    total, weight = (ndimage.gaussian_filter(one, sigma, truncate=2) for one in (filled, region.astype(np.float32)))
    return total[region] / weight[region]


def _outside(traced: Traced, stations: np.ndarray, scan: Volume, blood: np.ndarray) -> Iterator[Doubt]:
    trunk = traced.stretch.trunk
    sections = [section for index in stations if (section := trunk.sections[index])]
    wall = np.array([one.outline[np.arange(SPOKES) * len(one.outline) // SPOKES] for one in sections])
    outwards = unit(wall - np.array([one.centroid for one in sections])[:, None])

    hu = sample(scan, wall + np.multiply.outer(RAY_MM, outwards), outside=FAT_HU)  # (distances, sections, spokes)
    hu = ndimage.uniform_filter1d(hu, 3, axis=1)
    contrast = blood - CLOT_HU
    like_blood = (np.abs(hu[RAY_MM <= BLOOD_REACH_MM] - blood) < AS_BRIGHT * contrast).all(axis=0)
    bled = (like_blood & (contrast > CLEAR_CONTRAST_HU)).mean(axis=1)
    # The first millimetres are blurred with the blood, so only fat ends a ray there.
    ends = (hu < CLOT_RANGE_HU[0]) | ((hu > CLOT_RANGE_HU[1]) & (RAY_MM > RIM_MM)[:, None, None])
    depths = np.where(ends.any(axis=0), RAY_MM[ends.argmax(axis=0)], np.nan)
    ringed = [_ringed_share(*one) for one in zip(sections, wall + depths[..., None] * outwards, depths, strict=True)]
    for sign, shares in ((BLOOD_OUTSIDE, bled), (TISSUE_OUTSIDE, np.array(ringed))):
        yield worst(sign, ndimage.median_filter(shares, RUN_SECTIONS, mode="constant"), trunk.points[stations])


def _ringed_share(section: Section, edges: np.ndarray, depths: np.ndarray) -> float:
    """The share of the spokes on which tissue like clot ends on one circle, as an aneurysm's wall would.

    Neighbouring organs also look like clot, but their far sides lie on no circle around the aorta.
    """
    is_deep = depths > LEAST_CLOT_MM
    if is_deep.sum() < 3:
        return 0.0
    flat = (edges[is_deep] - section.centroid) @ plane_axes(section.normal).T
    distances = np.linalg.norm(flat - CENTRES_MM[:, None], axis=2)  # (centres, spokes)
    radii = np.median(distances, axis=1, keepdims=True)
    holds_mask = radii[:, 0] > np.linalg.norm(CENTRES_MM, axis=1) + section.radius - RIM_MM
    on_circle = np.abs(distances - radii) < ON_CIRCLE_MM
    return float(on_circle[holds_mask].sum(axis=1).max(initial=0) / SPOKES)
