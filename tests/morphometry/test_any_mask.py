"""What holds for every mask: voxel order does not matter, and what cannot be measured has a reason."""

import json
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from nibabel import orientations
from scipy import ndimage

from custom_components.morphometry import measure_aorta, measure_lesions, surface
from custom_components.morphometry.aorta.tracing.lobes import Lobes
from custom_components.morphometry.aorta.tracing.neighbours import _is_passing
from custom_components.morphometry.lesion import measure as lesions

from .shapes import AORTA_GRIDS, angiogram, axes, ellipsoid, rod, union, voxelise

voxel_orders = st.builds(
    lambda order, signs: np.c_[order, signs], st.permutations(range(3)), st.tuples(*[st.sampled_from([1, -1])] * 3)
)


def numbers(value):
    if isinstance(value, dict | list):
        return [number for item in (value.values() if isinstance(value, dict) else value) for number in numbers(item)]
    return [value]


def entries_of(values):
    segments = [part for name, part in values.get("segments", {}).items() if part and name != "reasons"]
    return [*(part for part in values.values() if isinstance(part, dict)), *values.get("sacs", ()), *segments]


def assert_well_formed(result):
    json.dumps(result.values, allow_nan=False)
    for part in result.values.get("lesions", entries_of(result.values)):
        unmeasured = {key for key, value in part.items() if value is None} - {"z_range_mm"}
        assert unmeasured == set(part["reasons"])
        assert all(value > 0 for key, value in part.items() if key.endswith("diameter_mm") and value is not None)
    for mesh in result.surfaces.values():
        assert mesh.is_watertight and mesh.volume > 0


@cache
def small_aorta():
    lumen = rod((0, 0, 0), (12, 5, 50), 8)
    mask = voxelise(axes((1.3, 1.5, 2), (9, -7, 20)), (-16, -18, -5), (30, 22, 55), lumen, ellipsoid((9, 2, 25), 17))
    return mask, measure_aorta(mask.array, mask.affine)


@cache
def small_lesion():
    ball = ellipsoid((3, 4, 5), 3.5)
    mask = voxelise(axes((0.6, 0.7, 0.9), (9, -7, 20)), (-8, -4, -4), (14, 11, 11), ball)
    scan = angiogram(mask, union(ball, rod((-20, 3, 0.5), (20, 5, 0.5), 2)))
    return mask, scan, measure_lesions(mask.array, mask.affine, image=scan)


@settings(max_examples=5)
@given(voxel_orders)
def test_an_aorta_measures_the_same_in_any_voxel_order(order):
    mask, expected = small_aorta()
    affine = mask.affine @ orientations.inv_ornt_aff(order, mask.array.shape)
    result = measure_aorta(orientations.apply_orientation(mask.array, order), affine)
    assert numbers(result.values) == pytest.approx(numbers(expected.values), abs=0.01)
    assert_well_formed(result)


@settings(max_examples=5)
@given(voxel_orders)
def test_a_lesion_measures_the_same_in_any_voxel_order(order):
    mask, scan, expected = small_lesion()
    affine = mask.affine @ orientations.inv_ornt_aff(order, mask.array.shape)
    array, image = (orientations.apply_orientation(array, order) for array in (mask.array, scan))
    result = measure_lesions(array, affine, image=image)
    assert result.values["lesions"][0]["neck_diameter_mm"] is not None
    assert numbers(result.values) == pytest.approx(numbers(expected.values), abs=0.01)


@given(
    arrays(np.uint8, array_shapes(min_dims=3, max_dims=3, max_side=7), elements=st.integers(0, 2)),
    st.tuples(*[st.sampled_from([0.4, 1.0, 5.0])] * 3),
)
def test_any_small_mask_gives_numbers_or_reasons(mask, spacing):
    affine = np.diag([*spacing, 1])
    assert_well_formed(measure_aorta(mask, affine))
    assert_well_formed(measure_lesions(mask, affine, image=mask * np.int16(200)))


def test_an_empty_mask():
    empty = np.zeros((8, 8, 8), np.uint8)
    result = measure_aorta(empty, np.eye(4))
    assert all(result.values[part]["volume_mm3"] is None for part in ("lumen", "aneurysm", "thrombus", "sac"))
    assert result.values["sacs"] == [] and result.values["segments"]["abdominal"] is None
    assert_well_formed(result)
    assert measure_lesions(empty, np.eye(4)).values == {"lesions": []}


def test_a_single_voxel_has_a_volume_but_no_shape():
    mask = np.pad(np.ones((1, 1, 1), np.uint8), 3)
    affine = np.diag([1, 1, 2, 1])
    for part in (measure_aorta(mask, affine).values["lumen"], measure_lesions(mask, affine).values["lesions"][0]):
        assert part["volume_mm3"] == 2
        assert part["max_diameter_mm"] is None and "voxels" in part["reasons"]["max_diameter_mm"]


def test_a_lobe_of_one_cell_is_no_passing_vessel():
    numbers = np.ones((3, 3, 3), int)
    numbers[1, 1, 1] = 2
    assert not _is_passing(Lobes(numbers, np.full(numbers.shape, 5.0)), 2, np.ones(3))


def test_thrombus_with_no_lumen():
    mask = voxelise(AORTA_GRIDS["axial"], (-13, -13, -4), (13, 13, 54), rod((0, 0, 0), (0, 0, 50), 10))
    result = measure_aorta(2 * mask.array, mask.affine)
    assert result.values["lumen"]["volume_mm3"] is None
    assert result.values["thrombus"]["fraction"] == 1
    assert "no lumen" in result.values["thrombus"]["reasons"]["max_thickness_mm"]
    assert "The mask has thrombus but no lumen." in result.warnings
    assert_well_formed(result)


@pytest.mark.parametrize("seed", range(3))
def test_ragged_blobs_give_numbers_or_reasons(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(30, 30, 40)), 1 + seed)
    mask = np.digitize(noise / noise.std(), [0.6, 1.4]).astype(np.uint8)
    assert_well_formed(measure_aorta(mask, np.diag([1.5, 1.5, 2, 1])))


def test_every_speck_is_listed_but_only_the_largest_are_meshed():
    mask = np.zeros((40, 40, 40), np.uint8)
    mask[np.ix_(*[np.arange(40) % 8 < 2] * 3)] = 1
    result = measure_lesions(mask, np.eye(4))
    assert len(result.values["lesions"]) == 125 and len(result.surfaces) == lesions.MAX_SHAPES
    assert "125 separate pieces" in result.warnings[-1]
    assert_well_formed(result)


def test_a_far_speck_in_a_huge_scan_does_not_coarsen_the_aorta():
    mask, expected = small_aorta()
    huge = np.zeros((300, 300, 300), np.uint8)
    huge[tuple(map(slice, mask.array.shape))] = mask.array
    huge[-1, -1, -1] = 1
    assert huge.size > surface.MAX_VOXELS
    aneurysm = measure_aorta(huge, mask.affine).values["aneurysm"]
    assert aneurysm["max_diameter_mm"] == pytest.approx(expected.values["aneurysm"]["max_diameter_mm"], abs=0.01)
    assert aneurysm["volume_mm3"] == pytest.approx(expected.values["aneurysm"]["volume_mm3"] + mask.voxel_mm3, abs=0.01)
