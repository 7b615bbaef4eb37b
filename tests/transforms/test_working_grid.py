import nibabel as nib
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from custom_components import resample
from custom_components.errors import UserError
from custom_components.io import Volume, read_scan, source_of, write_volume
from custom_components.resample import Grid, ras_grid, resample_label, resample_scan
from custom_components.transforms import working_grid
from custom_components.transforms.working_grid import classify, normalise, to_scan_grid
from tests.io.writers import AXIS_ORDERS, make_affine, reoriented, world_points, write_nifti
from tests.toys import BOTH, HEAD, TASKS, recipe_of, toy_scan


def to_working_grid(scan, recipe):
    return working_grid.to_working_grid(
        scan, recipe.spacing, crop_to_body=recipe.crop, region=TASKS[recipe.bundle].region
    )


def restore_mask(probabilities, affine, scan, cleanup):
    return to_scan_grid(classify(probabilities, affine, cleanup), Grid.of(scan))


def triples(values):
    return st.tuples(values, values, values)


@given(
    bundle=st.sampled_from(BOTH),
    order=st.sampled_from(range(48)),
    spacing=triples(st.floats(0.4, 2.5)),
    degrees=triples(st.floats(-40, 40)),
    tilt=st.floats(-25, 25),
    shape=triples(st.integers(17, 30)),
    place=triples(st.floats(0.3, 0.7)),
    working=st.sampled_from([None, (0.3, 0.3, 0.3), (0.35, 0.35, 0.25)]),
)
def test_marked_voxel_keeps_its_world_position(
    tmp_path_factory, bundle, order, spacing, degrees, tilt, shape, place, working
):
    affine = make_affine(spacing, degrees=degrees, tilt=tilt)
    marked = tuple((np.multiply(place, shape)).astype(int))
    hu = np.full(shape, -1000, np.int16)
    hu[2:-3, 3:-1, 1:-4] = 30
    hu[marked] = 830
    folder = tmp_path_factory.mktemp("marked")
    scan = read_scan(source_of(write_nifti(folder / "scan.nii", hu, affine, order=AXIS_ORDERS[order])))
    image = to_working_grid(scan, recipe_of(bundle, spacing=working))
    expected = nib.affines.apply_affine(affine, marked)
    bright = np.clip((image.array - 30.0) / 800, 0, 1)
    centre = np.average(world_points(bright > 0, image.affine), 0, bright[bright > 0])
    assert np.linalg.norm(centre - expected) < 0.1

    probability = torch.from_numpy(np.clip(2 * bright, 0, 1)).float()[None]
    write_volume(folder / "mask.nii.gz", restore_mask(probability, image.affine, scan, "none"))
    mask = nib.load(folder / "mask.nii.gz")
    assert mask.shape == scan.array.shape
    np.testing.assert_allclose(world_points(mask.get_fdata(), mask.affine), [expected], atol=1e-3)


@pytest.mark.parametrize("spacing", [(0.4, 0.4, 0.3), (0.7, 1.1, 2.5)])
@pytest.mark.parametrize("slab_voxels", [2**24, 900])
def test_linear_field_is_resampled_exactly_also_when_pooled_or_in_slabs(monkeypatch, spacing, slab_voxels):
    monkeypatch.setattr(resample, "SLAB_VOXELS", slab_voxels)

    def field(grid):
        points = nib.affines.apply_affine(grid.affine, np.moveaxis(np.indices(grid.shape), 0, -1))
        return (points - [31, -47.5, 112.25]) @ [11, -7, 13]

    grid = Grid((41, 38, 43), make_affine(spacing))
    scan = Volume(np.rint(field(grid)).astype(np.int16), grid.affine)
    result = resample_scan(scan, ras_grid(scan, 1.0))
    assert np.abs(result.array - field(Grid.of(result)))[2:-2, 2:-2, 2:-2].max() <= 1.01
    assert result.array.min() > -1024  # no air comes in at the edge of an upright scan


def test_all_48_axis_orders_give_one_working_image():
    hu, label, affine = toy_scan(HEAD)
    expected = to_working_grid(Volume(hu, affine), recipe_of(HEAD))
    expected_label = resample_label(Volume(label, affine), Grid.of(expected)).array
    assert expected_label.sum() == pytest.approx(4 / 3 * np.pi * 4.5**3, rel=0.06)
    for order in AXIS_ORDERS:
        found = to_working_grid(Volume(*reoriented(hu, affine, order)), recipe_of(HEAD))
        assert np.abs(found.array - expected.array).max() <= 1
        np.testing.assert_allclose(found.affine, expected.affine, atol=1e-6)
        found_label = resample_label(Volume(*reoriented(label, affine, order)), Grid.of(found)).array
        assert np.count_nonzero(found_label != expected_label) <= 2


def test_window_maps_air_to_zero():
    assert normalise(np.array([[[-1024, -100, 400, 3000]]]), (-100, 900)).flatten().tolist() == [0, 0, 0.5, 1]


def test_scan_of_absurd_extent_is_refused_before_resampling():
    with pytest.raises(UserError, match="voxel size"):
        to_working_grid(Volume(np.zeros((9, 9, 9), np.int16), np.diag([700, 700, 20, 1.0])), recipe_of(HEAD))


def test_output_that_is_not_finite_is_no_empty_mask():
    with pytest.raises(UserError, match="not finite"):
        restore_mask(torch.full((1, 4, 4, 4), torch.nan), np.eye(4), Volume(np.zeros((4, 4, 4)), np.eye(4)), "none")


def test_finer_grid_brings_no_specks_back_after_the_clean_up():
    x, y, _ = np.indices((30, 30, 30))
    inside = np.hypot(x - 15, y - 15) < 6
    rim = ~inside & (np.hypot(x - 15, y - 15) < 8)
    maps = np.stack([0.55 * inside, 0.45 * (inside | rim)]).astype(np.float32)  # thrombus is second on both sides
    scan = Volume(np.zeros((118, 118, 30)), np.diag([0.47, 0.47, 2, 1]))  # off the midpoints, where two tie
    masks = [restore_mask(torch.from_numpy(maps), np.diag([2, 2, 2, 1.0]), scan, how).array for how in ("none", "tree")]
    assert [mask.max() for mask in masks] == [2, 1]
    assert np.count_nonzero(masks[1]) * scan.voxel_mm3 == pytest.approx(inside.sum() * 8, rel=0.03)
