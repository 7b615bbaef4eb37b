"""No two measures of a result disagree, on varied heads and aortas. ``relations.py`` lists what must hold."""

import nibabel
import numpy as np
import pytest

from custom_components.morphometry import measure_aorta, measure_lesions

from .aorta.test_along import GRID, LUMEN, mask_of, patient
from .relations import contradictions
from .shapes import HEAD_GRIDS, angiogram, axes, between, ellipsoid, rod, union, voxelise


def varied_lesion(seed):
    """An oval sac that is anything from a flat blister to a berry, on an artery of any size and on any grid."""
    rng = np.random.default_rng(seed)
    radii, radius = rng.uniform(1.5, 4.5) * rng.uniform(0.7, 1.2, 3), rng.uniform(1.2, 4)
    sac = ellipsoid((0, 0, radius + rng.uniform(-0.4, 0.8) * radii[2]), radii)
    artery = rod((-50, 0, 0), (50, 0, 0), radius)
    matrix = axes((*[rng.uniform(0.4, 0.9)] * 2, rng.uniform(0.5, 1.25)), rng.uniform(-30, 30, 3))
    top = rng.choice([14, radius + 0.7 * radii[2]])
    mask = voxelise(matrix, (-12, -7, -5), (12, 7, top), lambda points: sac(points) & ~artery(points))
    return measure_lesions(mask.array, mask.affine, image=angiogram(mask, union(sac, artery)))


def varied_aorta(seed):
    """It leans and bends, has oval bulges of about the size of a sac, and is cut anywhere at both ends."""
    rng = np.random.default_rng(seed)
    radius, knee = rng.uniform(9, 15), np.array([*rng.uniform(-12, 12, 2), 60])
    feet = [np.array([side * rng.uniform(25, 40), 0, -60]) for side in (-1, 1)]
    lumen = union(
        rod((0, 0, 0), knee, radius, rounded=True),
        rod(knee, knee + np.array([*rng.uniform(-45, 45, 2), 130]), radius),
        *(rod((0, 0, 0), foot, rng.uniform(5, 8)) for foot in feet),
    )
    bulges = [ellipsoid(rng.uniform(0.3, 1) * knee, rng.uniform([13, 12, 15], [24, 18, 35]))]
    bulges.append(ellipsoid(0.6 * feet[seed % 2], rng.uniform(7, 14)))
    low, high = rng.uniform(-55, -15), rng.uniform(45, 150)
    matrix = axes((1.4, 1.4, rng.uniform(1.5, 4)), rng.uniform(-10, 10, 3))
    shapes = (between(shape, low, high) for shape in (lumen, union(*bulges)))
    mask = voxelise(matrix, (-55, -55, low), (55, 55, high), *shapes)
    z_range = None if seed % 3 else (low + rng.uniform(0, 40), high - rng.uniform(0, 15))
    return measure_aorta(mask.array, mask.affine, z_range_mm=z_range)


@pytest.mark.parametrize("seed", range(20))
def test_lesions(seed):
    assert contradictions(varied_lesion(seed)) == []


@pytest.mark.parametrize("seed", range(12))
def test_aortas(seed):
    assert contradictions(varied_aorta(seed)) == []


def test_real_lesions(real_data):
    for path in sorted((real_data / "aneurysm_masks").glob("*.nii.gz")):
        mask = nibabel.load(path)
        assert contradictions(measure_lesions(np.asarray(mask.dataobj), mask.affine)) == [], path.name


@pytest.mark.parametrize("grid", HEAD_GRIDS)
def test_a_hemisphere_is_as_wide_as_its_neck(grid):
    ball = ellipsoid((0, 0, 0), 4)
    mask = voxelise(HEAD_GRIDS[grid], (-11, -11, -8), (11, 11, 7), lambda p: ball(p) & (p[:, 2] > 0))
    result = measure_lesions(mask.array, mask.affine, image=angiogram(mask, union(ball, lambda p: p[:, 2] <= 0)))
    sizes = [result.values["lesions"][0][f"{key}_mm"] for key in ("neck_diameter", "neck_max", "width", "max_diameter")]
    assert sizes == sorted(sizes) == pytest.approx([8] * 4, abs=0.15)


def test_a_section_that_the_end_of_the_mask_trims_gives_no_short_axis():
    """A cone that leans, and is widest where the mask ends."""
    axis = np.array([0.5, 0, np.sqrt(0.75)])

    def cone(points):
        along = points @ axis
        return np.linalg.norm(points - np.outer(along, axis), axis=1) <= 13 + np.clip(along, 0, 70) / 25

    mask = voxelise(GRID, (-20, -20, 0), (55, 20, 60), between(cone, 0, 60))
    part = measure_aorta(mask.array, mask.affine).values["segments"]["abdominal"]
    assert part["short_axis_mm"] == pytest.approx(part["max_diameter_mm"], abs=1.5)


def test_one_section_that_touches_the_limit_is_no_sac():
    """Over spindles of rising width, the first sac that counts has a length."""
    lengths = []
    for radius in np.arange(14.7, 15.6, 0.1):

        def spindle(points, radius=radius):
            return np.hypot(points[:, 0], points[:, 1]) <= np.maximum(12, radius - np.abs(points[:, 2] - 30) / 6)

        mask = voxelise(GRID, (-18, -18, 0), (18, 18, 60), between(spindle, 0, 60))
        lengths.append(measure_aorta(mask.array, mask.affine).values["sac"]["length_mm"])
    assert lengths[0] is None and lengths[-1] and min(filter(None, lengths)) >= 4


def test_an_iliac_sac_that_is_cut_off_sets_the_flag():
    mask = mask_of(between(LUMEN, -42, 120), between(ellipsoid((-19, 0, -39), 15), -42, 0))
    result = measure_aorta(mask.array, mask.affine)
    assert [(sac["segment"], sac["cut_off"]) for sac in result.values["sacs"]] == [("left_iliac", True)]
    assert result.values["aneurysm"]["cut_off"] and contradictions(result) == []


@pytest.mark.parametrize(("ceiling", "is_measured"), [(320, False), (420, False), (600, True)])
def test_calcium_in_a_clipped_scan(ceiling, is_measured):
    """The blood has 350 HU, so calcium starts at 450."""
    mask, scan = patient()
    part = measure_aorta(mask.array, mask.affine, image=np.minimum(scan, ceiling)).values["segments"]["infrarenal"]
    assert part["calcium_mm3"] > 100 if is_measured else "clipped" in part["reasons"]["calcium_mm3"]


@pytest.mark.parametrize("ends", [((0, 0, 0), (0, 0, 60)), ((-10, 0, -20), (10, 0, 80))], ids=["within", "through"])
def test_a_scan_with_nothing_bright_in_it_has_no_calcium(ends):
    """Not in the blood at the vessel's ends either, where a section lies partly outside it."""
    tube = rod(*ends, 10)
    mask = voxelise(GRID, (-20, -20, 0), (20, 20, 60), tube)
    values = measure_aorta(mask.array, mask.affine, image=angiogram(mask, tube)).values
    assert values["segments"]["abdominal"]["calcium_mm3"] == 0
