"""NIfTI, NRRD and MetaImage scans."""

import gzip
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from custom_components.io import Volume, content_digest, file_digest, source_of, write_volume

from .checks import AFFINE, HU, MASK, assert_is_phantom, read, refusal
from .writers import (
    AXIS_ORDERS,
    LPS,
    make_affine,
    phantom,
    reoriented,
    world_points,
    write_dicom_series,
    write_file,
    write_metaimage,
    write_nifti,
    write_nrrd,
)

FORMATS = ["a.nii", "a.nii.gz", "a.nrrd", "a.mha", "a.mhd"]


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
def test_all_48_axis_orders_keep_their_own_grid_and_one_digest(tmp_path, name):
    for order in AXIS_ORDERS:
        array, affine = reoriented(HU, AFFINE, order)
        scan = read(write_file(tmp_path / name, array, affine))
        np.testing.assert_array_equal(scan.array, array)
        assert_is_phantom(scan)
        assert content_digest(scan) == content_digest(Volume(HU, AFFINE))


@pytest.mark.parametrize("name", [*FORMATS, *map(str.upper, FORMATS), "a.Nii.Gz", "a.Nrrd", "a.Mha", "a.Mhd"])
def test_every_format_in_any_letter_case_and_script(tmp_path, name, capfd):
    assert_is_phantom(read(write_file(tmp_path / "Müller 患者" / name, HU, AFFINE)))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", [*FORMATS, "a.nhdr"])
@pytest.mark.parametrize("trailing_axis", [False, True])
def test_files_that_itk_wrote(tmp_path, name, trailing_axis):
    image = sitk.GetImageFromArray(HU.T)
    matrix, spacing = LPS @ AFFINE, nib.affines.voxel_sizes(AFFINE)
    image.SetSpacing(spacing)
    image.SetOrigin(matrix[:3, 3])
    image.SetDirection((matrix[:3, :3] / spacing).ravel())
    sitk.WriteImage(sitk.JoinSeries(image) if trailing_axis else image, tmp_path / name, useCompression=True)
    assert_is_phantom(read(tmp_path / name))


@pytest.mark.parametrize("dtype", ["int16", ">i2", "int32", "int64", "float32", "float64"])
@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
def test_storage_types(tmp_path, dtype, kind):
    header = kind.header_class(endianness=">" if dtype[0] == ">" else "<")
    kind(HU.astype(dtype), AFFINE, header, dtype=dtype).to_filename(tmp_path / "a.nii")
    assert_is_phantom(read(tmp_path / "a.nii"))


@pytest.mark.parametrize(("stored_as", "within_hu"), [("uint16", 0), ("int16", 0), ("uint8", 3)])
def test_nifti_scaling(tmp_path, stored_as, within_hu):
    path = write_nifti(tmp_path / "a.nii", HU.astype(float), AFFINE, stored_as=stored_as)
    assert nib.load(path).dataobj.slope != 1
    assert_is_phantom(read(path), within_hu=within_hu)


def test_metaimage_scaling(tmp_path):
    lines = ["ElementToIntensityFunctionSlope = 0.5", "ElementToIntensityFunctionOffset = -1024"]
    assert_is_phantom(
        read(write_metaimage(tmp_path / "a.mha", (2 * (HU + 1024)).astype("uint16"), AFFINE, lines=lines))
    )


def test_units_and_spaces_other_than_lps_millimetres(tmp_path):
    def scaled(factor):
        return np.diag([factor, factor, factor, 1]) @ AFFINE

    for path in (
        write_nifti(tmp_path / "m.nii", HU, scaled(1e-3), units="meter"),
        write_nifti(tmp_path / "um.nii", HU, scaled(1e3), units="micron"),
        write_nifti(tmp_path / "unset.nii", HU, AFFINE, units="unknown"),
        write_nrrd(tmp_path / "cm.nrrd", HU, scaled(0.1), lines=['space units: "cm" "cm" "cm"']),
        write_nrrd(tmp_path / "ras.nrrd", HU, AFFINE, space="right-anterior-superior"),
        write_metaimage(tmp_path / "cm.mha", HU, scaled(0.1), lines=["DistanceUnits = cm"]),
    ):
        assert_is_phantom(read(path))
    refusal(write_nifti(tmp_path / "wrong.nii", HU, AFFINE, units="meter"), "spacing or unit")


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("tilt", [0.06, 18.5])
def test_shear_is_kept(tmp_path, name, tilt):
    affine = make_affine(tilt=tilt)
    assert_is_phantom(read(write_file(tmp_path / name, HU, affine)), affine)


def test_a_trailing_axis_is_dropped_but_other_shapes_are_refused(tmp_path):
    assert_is_phantom(read(write_nifti(tmp_path / "a.nii", HU[..., None], AFFINE)))
    assert_is_phantom(read(write_nrrd(tmp_path / "a.nrrd", HU[None], AFFINE, layers=True)))
    refusal(write_nifti(tmp_path / "a.nii", np.stack([HU, HU], -1), AFFINE), "4D")
    refusal(write_nifti(tmp_path / "a.nii", HU[:, :, 0], AFFINE), "2D")
    refusal(write_nrrd(tmp_path / "a.nrrd", HU[:, :, :1], AFFINE), "2D")
    refusal(write_nrrd(tmp_path / "a.nrrd", np.stack([HU] * 3), AFFINE, layers=True), "RGB")
    refusal(write_nifti(tmp_path / "a.nii", np.zeros(HU.shape, [(colour, "u1") for colour in "RGB"]), AFFINE), "RGB")


@pytest.mark.parametrize("flip", [(-1, 1, 1, 1), (-1, -1, 1, 1)])
def test_forms_that_disagree_on_left_and_right_are_refused(tmp_path, flip):
    refusal(write_nifti(tmp_path / "a.nii", HU, AFFINE, qform=np.diag(flip) @ AFFINE), "left and right")


def test_the_sform_wins_a_small_difference_and_a_lone_qform_serves(tmp_path):
    assert_is_phantom(read(write_nifti(tmp_path / "a.nii", HU, AFFINE, qform=make_affine(origin=(0, 0, 0)))))
    assert_is_phantom(read(write_nifti(tmp_path / "a.nii", HU, np.eye(4), qform=AFFINE, sform=False)))


def test_missing_geometry_is_never_guessed(tmp_path):
    refusal(write_nifti(tmp_path / "a.nii", HU, AFFINE, sform=False), "neither qform nor sform")
    refusal(write_nrrd(tmp_path / "a.nrrd", HU, AFFINE, space="scanner-xyz"), "which side is left")
    path = write_metaimage(tmp_path / "a.mha", HU, AFFINE)
    path.write_bytes(path.read_bytes().replace(b"ElementSpacing", b"Comment"))
    refusal(path, "voxel size")
    path = write_nifti(tmp_path / "a.nii", HU, AFFINE, qform=AFFINE, sform=False)
    content = path.read_bytes()
    path.write_bytes(content[:88] + bytes(4) + content[92:])  # pixdim[3]
    refusal(path, "voxel size")


@pytest.mark.parametrize("name", [*FORMATS[:4], "zipped.mha", "raw.nrrd"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.98])
def test_truncated_files_are_refused_with_no_other_noise(tmp_path, name, kept, capfd):
    path = write_file(tmp_path / name, HU, AFFINE)
    if name == "zipped.mha":
        write_metaimage(path, HU, AFFINE, compressed=True)
    if name == "raw.nrrd":
        write_nrrd(path, HU, AFFINE, encoding="raw")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    refusal(path, "truncated")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
def test_a_corrupted_compressed_file_is_refused(tmp_path, name):
    path = tmp_path / name
    write_metaimage(path, HU, AFFINE, compressed=True) if name == "a.mha" else write_file(path, HU, AFFINE)
    content = path.read_bytes()
    path.write_bytes(content[:-900] + bytes(200) + content[-700:])
    refusal(path, "not a valid")


def test_a_short_or_missing_raw_file_is_refused(tmp_path):
    path = write_metaimage(tmp_path / "a.mhd", HU, AFFINE)
    raw = tmp_path / "a.raw"
    raw.write_bytes(raw.read_bytes()[:-100])
    refusal(path, "truncated")
    raw.unlink()
    refusal(tmp_path, r"a\.raw")


@pytest.mark.parametrize("name", ["a.nii", "a.nrrd", "a.mha"])
def test_a_huge_header_is_refused_before_any_voxel_is_read(tmp_path, name):
    path = write_file(tmp_path / name, HU, AFFINE)
    content = path.read_bytes().replace(b"23 19 14", b"30000 30000 30000")
    path.write_bytes(content.replace(np.int16(HU.shape).tobytes(), np.int16([30000] * 3).tobytes(), 1))
    refusal(path, "over the limit")


def test_reading_needs_little_more_memory_than_the_result(tmp_path):
    path = write_nifti(tmp_path / "a.nii", np.tile(phantom((128, 128, 10))[0], 100).astype(np.float32), AFFINE)
    tracemalloc.start()
    scan = read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * scan.array.nbytes


@given(
    shape=st.tuples(*[st.integers(8, 15)] * 3),
    spacing=st.tuples(*[st.floats(0.2, 5)] * 3),
    degrees=st.tuples(*[st.floats(-180, 180)] * 3),
    tilt=st.floats(-30, 30),
    order=st.sampled_from(AXIS_ORDERS),
    name=st.sampled_from([*FORMATS, "dicom"]),
)
def test_a_marked_voxel_keeps_its_place_through_read_and_write(
    tmp_path_factory, shape, spacing, degrees, tilt, order, name
):
    folder = tmp_path_factory.mktemp("marked")
    array, affine = phantom(shape)[0], make_affine(spacing, degrees=degrees, tilt=tilt)
    array[1, 5, 2] = 2000
    if name == "dicom":
        write_dicom_series(folder / name, array, affine)
    else:
        write_file(folder / name, *reoriented(array, affine, order))
    scan = read(folder / name)
    write_volume(folder / "out.nii.gz", Volume((scan.array == 2000).astype(np.uint8), scan.affine))
    written = nib.load(folder / "out.nii.gz")
    np.testing.assert_allclose(
        world_points(written.get_fdata(), written.affine), [(affine @ (1, 5, 2, 1))[:3]], atol=1e-3
    )


@pytest.mark.parametrize("tilt", [0, 18.5])
def test_a_written_mask_has_its_scans_affine_bit_for_bit_and_none_of_its_text(tmp_path, tilt):
    image = nib.Nifti1Image(HU, make_affine(degrees=(5, 9, 1), tilt=tilt))
    image.header["descrip"] = b"Secret"
    image.to_filename(tmp_path / "a.nii")
    write_volume(tmp_path / "out" / "mask.nii.gz", Volume(MASK, read(tmp_path / "a.nii").affine))
    written = nib.load(tmp_path / "out" / "mask.nii.gz")
    np.testing.assert_array_equal(written.affine, nib.load(tmp_path / "a.nii").affine)
    np.testing.assert_array_equal(np.asarray(written.dataobj), MASK, strict=True)
    assert b"Secret" not in gzip.decompress((tmp_path / "out" / "mask.nii.gz").read_bytes())
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["mask.nii.gz"]


def test_itk_places_a_written_mask_where_we_do(tmp_path):
    for order in AXIS_ORDERS[::5]:
        array, affine = reoriented(MASK, AFFINE, order)
        write_volume(tmp_path / "mask.nii.gz", Volume(array, affine))
        point = sitk.ReadImage(tmp_path / "mask.nii.gz").TransformIndexToPhysicalPoint((9, 3, 7))
        np.testing.assert_allclose(point, (LPS @ affine @ (9, 3, 7, 1))[:3], atol=1e-3)


def test_digests_follow_content_and_not_place(tmp_path):
    here, there = (write_metaimage(tmp_path / folder / "a.mhd", HU, AFFINE) for folder in ("here", "there"))
    assert file_digest(source_of(here)) == file_digest(source_of(there))
    write_metaimage(there, HU + MASK, AFFINE)
    assert file_digest(source_of(here)) != file_digest(source_of(there))
    assert content_digest(read(here)) != content_digest(read(there))
    write_dicom_series(tmp_path / "dicom", HU, AFFINE)
    assert content_digest(read(tmp_path / "dicom")) == content_digest(read(here))
