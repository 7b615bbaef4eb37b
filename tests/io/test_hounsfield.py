import nibabel as nib
import numpy as np
import pytest

from custom_components.errors import UserError

from .checks import AFFINE, HU, MASK, assert_is_phantom, read, refusal
from .writers import write_nifti

RNG = np.random.default_rng(1)
CORNERS = np.zeros(HU.shape, bool)
CORNERS[:3, :3] = CORNERS[-3:, -3:] = True
REAL_SCANS = ["head_ct.nii.gz", "aorta_cta/ct.nii.gz", "abdomen_ct/slab.nii.gz"]


def saved(folder, array):
    return write_nifti(folder / "a.nii", array.astype(np.float32), AFFINE)


def rician(signal, sigma):
    return np.hypot(signal + RNG.normal(0, sigma, HU.shape), RNG.normal(0, sigma, HU.shape))


@pytest.mark.parametrize("padding", [-1500, -2000, -2048, -3024, -32768, -1e9, np.nan, np.inf])
def test_padding_becomes_air(tmp_path, padding):
    scan = read(saved(tmp_path, np.where(CORNERS, padding, HU)))
    np.testing.assert_array_equal(scan.array, np.where(CORNERS, -1024, HU))


def test_values_are_rounded_and_never_wrap(tmp_path):
    values = HU - 0.4
    values[9, 9, 9] = 70000
    np.testing.assert_array_equal(read(saved(tmp_path, values)).array, np.where(values > 4e4, 32767, HU))


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(np.clip((HU + 100) / 500, 0, 1) * 255, id="0 to 255"),
        pytest.param((HU + 1024) / 4095, id="0 to 1"),
        pytest.param((HU - HU.mean()) / HU.std(), id="z-scores"),
        pytest.param(rician(np.where(HU > -500, 300 + 500.0 * MASK, 0), 10), id="MR"),
        pytest.param(rician(np.where(HU > -500, 70 + 400.0 * MASK, 0), 8), id="time-of-flight MR"),
        pytest.param(rician(250 + 500.0 * MASK, 40), id="cropped MR"),
        pytest.param(np.where(HU > -500, rician(250 + 500.0 * MASK, 40), np.nan), id="MR in NaN"),
        pytest.param(RNG.gamma(2, 150, HU.shape), id="skewed noise"),
        pytest.param(HU + 32768.0, id="unsigned"),
        pytest.param(np.full(HU.shape, -1000), id="constant"),
        pytest.param(np.full(HU.shape, np.nan), id="all NaN"),
    ],
)
def test_other_units_are_refused_naming_the_flag(tmp_path, values):
    refusal(saved(tmp_path, values), "not in Hounsfield units.*--hu_offset")


@pytest.mark.parametrize("padding", [-1024, -1500, -2048, -3024])
def test_ct_stored_too_high_is_refused_until_the_offset_is_given(tmp_path, padding):
    path = saved(tmp_path, np.where(CORNERS, padding, HU) + 1024)
    refusal(path, "1024 too high. Pass --hu_offset -1024")
    np.testing.assert_array_equal(read(path, hu_offset=-1024).array, np.where(CORNERS, -1024, HU))


def test_storage_offset_passes_over_a_good_scan_and_any_other_that_spoils_it_is_refused(tmp_path):
    for offset in (-1024, 1024):
        assert_is_phantom(scan := read(saved(tmp_path, HU), hu_offset=offset))
        assert scan.hu_offset == 0
    refusal(saved(tmp_path, HU), "without --hu_offset", hu_offset=3000)
    refusal(saved(tmp_path, HU + 1024), "Pass --hu_offset -1024", hu_offset=1024)
    assert_is_phantom(read(saved(tmp_path, HU + 1000), hu_offset=-1000))
    with pytest.raises(UserError, match="must be a number"):
        read(saved(tmp_path, HU), hu_offset="high")


@pytest.mark.parametrize("noise", [0, 3, 8, 25])
@pytest.mark.parametrize("bone", [None, 700, 1000, 1400])
def test_a_cropped_cta_with_no_air_is_valid(tmp_path, noise, bone):
    values = np.where(MASK, 350, 35.0)
    if bone:
        values[:4] = bone
    values += RNG.normal(0, noise, HU.shape)
    np.testing.assert_allclose(read(saved(tmp_path, values)).array, values, atol=0.51)
    refusal(saved(tmp_path, values + 1024), "--hu_offset -1024")


@pytest.mark.parametrize("name", REAL_SCANS)
def test_real_scans_and_their_crops_are_told_from_shifted_ones(tmp_path, real_data, name):
    whole = np.asarray(nib.load(real_data / name).dataobj)[::2, ::2, ::2]
    middle = whole[tuple(slice(size // 3, -size // 3) for size in whole.shape)]
    for values in (whole, middle):
        assert read(saved(tmp_path, values)).array.max() == values.max()
        assert read(saved(tmp_path, values), hu_offset=-1024).array.max() == values.max()
        refusal(saved(tmp_path, values + 1024), "1024 too high. Pass")
        assert read(saved(tmp_path, values + 1024), hu_offset=-1024).array.max() == values.max()
