"""Varied aortas: what should not matter moves the diameter little, and no measure is at odds with another."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from custom_components.io import Volume
from custom_components.morphometry import measure_aorta
from custom_components.morphometry.grid import sample, to_index
from custom_components.voxels import crop

from .shapes import axes, points_of, swept_balls

SEEDS = range(4)
USUAL = axes((1.2, 1.2, 2))


def varied_aorta(seed, matrix=USUAL):
    """It winds, and its sac is lopsided, of any size and at any height, around a lumen that lies to one side."""
    rng = np.random.default_rng(seed)
    z = np.arange(0, 170, 1.5)
    neck, widest, middle, half = rng.uniform(9, 13), rng.uniform(19, 34), rng.uniform(45, 110), rng.uniform(38, 55)
    bulge = (widest - neck) * np.cos(np.pi / 2 * np.clip((z - middle) / half, -1, 1)) ** 2
    winding = rng.uniform(0, 11, 2) * np.sin(z[:, None] / rng.uniform(28, 55, 2) + rng.uniform(0, 6, 2))
    lumen = np.c_[winding, z]
    angle = rng.uniform(0, 2 * np.pi)
    outer = lumen + rng.uniform(0, 0.7) * bulge[:, None] * [np.cos(angle), np.sin(angle), 0]
    iliacs = [lumen[0] + np.outer(np.arange(1, 35), (side * rng.uniform(0.5, 0.8), -0.2, -1.3)) for side in (-1, 1)]
    mask = swept_balls(matrix, np.vstack([outer, *iliacs]), np.r_[neck + bulge, np.full(68, 6.5)])
    inner = swept_balls(matrix, np.vstack([lumen, *iliacs]), np.r_[neck + 0.25 * bulge, np.full(68, 6.5)])
    points = points_of(mask)
    labels = mask.array * (2 - sample(inner, points, order=0).reshape(mask.array.shape))
    return Volume((labels * (points[:, 2] < 165).reshape(labels.shape)).astype(np.uint8), mask.affine)


def measured(mask):
    values = measure_aorta(mask.array, mask.affine).values
    aneurysm, lumen, sac, segments = (values[part] for part in ("aneurysm", "lumen", "sac", "segments"))
    assert lumen["max_diameter_mm"] <= aneurysm["max_diameter_mm"] >= 2 * aneurysm["max_radius_mm"]
    assert sac["thrombus_volume_mm3"] <= sac["volume_mm3"] <= aneurysm["volume_mm3"]
    assert sac["thrombus_volume_mm3"] > 0.6 * values["thrombus"]["volume_mm3"]
    assert sac["max_diameter_mm"] == aneurysm["max_diameter_mm"] and sac["length_mm"] <= aneurysm["length_mm"] + 0.01
    assert values["thrombus"]["max_thickness_mm"] < aneurysm["max_diameter_mm"]
    for part in (part for name, part in segments.items() if part and name != "reasons"):
        assert (part["min_lumen_mm"] or 0) <= part["short_axis_mm"] <= part["max_diameter_mm"] + 0.01
    return aneurysm


@cache
def whole(seed):
    mask = varied_aorta(seed)
    return mask, measured(mask)


def cut(seed, rng, ends):
    mask, aneurysm = whole(seed)
    centre = np.mean(aneurysm["max_diameter_ends_ras_mm"], axis=0)
    # The widest section is tilted, and all of it must stay in view.
    reach = aneurysm["max_diameter_mm"] / 2 * np.hypot(*aneurysm["max_diameter_normal_ras"][:2]) / 2 + 3
    low, high = np.rint(to_index(mask, centre)[2] + [-reach, reach + 1] + rng.uniform(0, 12, 2) * [-1, 1]).astype(int)
    return crop(
        mask, (slice(None), slice(None), slice(low if "below" in ends else 0, high if "above" in ends else None))
    )


def with_holes(seed, rng):
    mask, _ = whole(seed)
    centres = np.zeros(mask.array.shape, bool)
    centres[tuple(rng.choice(np.argwhere(mask.array), 25).T)] = True
    return Volume(mask.array * (ndimage.distance_transform_edt(~centres, mask.spacing) > 3), mask.affine)


def with_seam(seed, _):
    mask, _ = whole(seed)
    beside = ndimage.distance_transform_edt(mask.array != 1, mask.spacing) < 2.5
    return Volume(mask.array * ~(beside & (mask.array == 2)), mask.affine)


CHANGES = {
    "cut above": lambda seed, rng: cut(seed, rng, ["above"]),
    "cut below": lambda seed, rng: cut(seed, rng, ["below"]),
    "cut at both ends": lambda seed, rng: cut(seed, rng, ["above", "below"]),
    "holes": with_holes,
    "seam": with_seam,
    "turned": lambda seed, rng: varied_aorta(seed, axes((1.2, 1.2, 2), rng.uniform(-25, 25, 3))),
    "respaced": lambda seed, rng: varied_aorta(seed, axes((*[rng.uniform(0.9, 1.6)] * 2, rng.uniform(1.5, 4)))),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("seed", SEEDS)
def test_the_diameter_holds(seed, change):
    changed = measured(CHANGES[change](seed, np.random.default_rng(seed)))
    assert changed["max_diameter_mm"] == pytest.approx(whole(seed)[1]["max_diameter_mm"], abs=1.5)
