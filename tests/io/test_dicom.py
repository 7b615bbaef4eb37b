import pickle
import shutil

import nibabel as nib
import numpy as np
import pydicom
import pytest
from scipy import ndimage

from custom_components.errors import UserError
from custom_components.io import file_digest, find_scans, read_scan, source_of
from custom_components.io.dicom.pixels import stored_pixels

from .checks import AFFINE, HU, assert_is_phantom, names_of, read, refusal
from .writers import LPS, make_affine, write_dicom_series, write_enhanced_dicom

COUNT = HU.shape[2]
RESCALES = [(0.5 if index % 2 else 1, -1024 + 100 * index) for index in range(COUNT)]
ANONYMISED = dict.fromkeys(("SeriesInstanceUID", "StudyInstanceUID", "SOPInstanceUID", "PatientID", "SeriesNumber"), "")
STUDY = {"StudyInstanceUID": "1.2.3", "PatientID": "SECRET1"}


def test_only_positions_order_the_slices(tmp_path, capfd):
    rng = np.random.default_rng(0)
    write_dicom_series(
        tmp_path / "a" / "b",
        HU,
        AFFINE,
        names=[f"part{number % 3}/IM{number}" for number in rng.permutation(COUNT)],
        places=np.arange(COUNT) + rng.uniform(-7e-4, 7e-4, COUNT),
        InstanceNumber=lambda index: index * 5 % COUNT,
        SpacingBetweenSlices=9,
    )
    (source,) = find_scans(tmp_path)
    scan = read_scan(pickle.loads(pickle.dumps(source)))
    assert (source.name, scan.regridded) == ("a/b", False)
    assert_is_phantom(scan, within_mm=0.002)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("enhanced", [False, True])
def test_each_slice_has_its_own_rescale(tmp_path, enhanced, compressed):
    write = write_enhanced_dicom if enhanced else write_dicom_series
    write(tmp_path / "a", HU, AFFINE, rescales=RESCALES, compressed=compressed)
    assert_is_phantom(read(tmp_path / "a"))


def test_gantry_tilt_becomes_shear_with_no_resampling(tmp_path):
    write_dicom_series(tmp_path, HU, make_affine(tilt=-25))
    assert_is_phantom(read(tmp_path), make_affine(tilt=-25))


def test_files_with_no_preamble_or_meta_header(tmp_path):
    for file in write_dicom_series(tmp_path, HU, AFFINE, names=[f"I{index}" for index in range(COUNT)]):
        with file.open("r+b") as stream:
            dataset = pydicom.dcmread(stream)
            buffer = pydicom.filebase.DicomBytesIO()
            buffer.is_little_endian = buffer.is_implicit_VR = True
            pydicom.filewriter.write_dataset(buffer, dataset)
        file.write_bytes(buffer.getvalue())
    assert_is_phantom(read(tmp_path))


@pytest.mark.parametrize("sideways_pixels", [0, 2])
def test_uneven_slices_are_resampled_at_their_true_positions(tmp_path, sideways_pixels):
    affine = make_affine(tilt=15)
    places = np.array([0, 1, 2, 3, 4, 5, 5.5, 8, 10.5, 13, 15.5, 18, 20.5, 23])
    # A ramp through the world: linear interpolation is exact on it, wherever the slices lie.
    index = np.stack(np.meshgrid(range(23), range(19), places, indexing="ij"), axis=-1)
    index[:, :, 7:9, 0] += sideways_pixels
    world = nib.affines.apply_affine(affine, index)

    def ramp(points):
        return (points - affine[:3, 3]) @ (9, 5, 12) - 100

    write_dicom_series(
        tmp_path,
        ramp(world),
        affine,
        ImagePositionPatient=lambda k: [f"{mm:.5f}" for mm in LPS[:3, :3] @ world[0, 0, k]],
        SliceThickness=lambda k: 1.5 if k < 6 else 3.75,
    )
    scan = read(tmp_path)
    assert scan.regridded
    assert scan.array.shape == (23, 19, 24)
    grid = nib.affines.apply_affine(scan.affine, np.moveaxis(np.indices(scan.array.shape), 0, -1))
    np.testing.assert_allclose(scan.array[2:], ramp(grid)[2:], atol=1.01)


@pytest.mark.parametrize(
    ("missing", "positions"),
    [([5], "118.25 mm and z = 121.25"), ([4, 6], "116.75 mm and z = 119.75"), ([1], "112.25 mm and z = 115.25")],
)
def test_missing_slices_are_refused_naming_the_positions(tmp_path, missing, positions):
    files = write_dicom_series(tmp_path, HU, make_affine())
    for index in missing:
        files[index].unlink()
    refusal(tmp_path, f"missing between z = {positions}")


def test_evenly_spaced_thin_slices_are_not_gaps(tmp_path):
    write_dicom_series(tmp_path, HU, AFFINE, SliceThickness=0.5)
    assert_is_phantom(read(tmp_path))


def test_a_copied_slice_is_ignored_but_a_different_one_is_refused(tmp_path):
    files = write_dicom_series(tmp_path, HU, make_affine())
    shutil.copy(files[3], tmp_path / "003 (copy).dcm")
    assert_is_phantom(read(tmp_path), make_affine())
    write_dicom_series(tmp_path / "b", HU, make_affine(), places=[0, 1, 2, *range(2, COUNT - 1)])
    refusal(tmp_path / "b", "two different slices at z = 115.25 mm")


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("kept_bytes", [0, 60, 140, 200, 420, 700, -300, -10])
@pytest.mark.parametrize("extension", [".dcm", ""])
def test_a_truncated_end_slice_costs_only_its_series(tmp_path, extension, kept_bytes, compressed):
    names = [f"IM{index}{extension}" for index in range(4)]
    last = write_dicom_series(tmp_path / "bad", HU[:, :, :4], AFFINE, names=names, compressed=compressed)[-1]
    last.write_bytes(last.read_bytes()[:kept_bytes])
    write_enhanced_dicom(tmp_path / "good" / "ct.dcm", HU, AFFINE)
    bad, good = find_scans(tmp_path)
    assert_is_phantom(read_scan(good))
    with pytest.raises(UserError, match=f"{last.name} is empty, truncated"):
        read_scan(bad)


def test_scouts_captures_and_strays_are_passed_over(tmp_path):
    write_dicom_series(tmp_path / "ct", HU, AFFINE, **STUDY)
    scout = {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"], **STUDY}
    write_dicom_series(tmp_path / "scouts", HU[:, :, :2], make_affine(degrees=(90, 0, 0)), **scout)
    write_dicom_series(tmp_path / "ct", HU[:, :, :2], AFFINE, names=["s1", "s2"], **scout)
    write_dicom_series(tmp_path / "ct", HU[:, :, :2], AFFINE, names=["c1", "c2"], ImagePositionPatient=None, **STUDY)
    write_dicom_series(tmp_path / "monitoring", HU[:, :, :3], AFFINE, places=[0, 0, 0], **STUDY)
    (tmp_path / "ct" / "notes.txt").write_text("")
    (source,) = find_scans(tmp_path)
    assert_is_phantom(read_scan(source))


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, ["p_series-2", "p_series-7"]),
        ({"SeriesNumber": 3}, ["p_series-3-1", "p_series-3-2"]),
        (ANONYMISED, ["p_series-0-1", "p_series-0-2"]),
    ],
)
def test_two_series_in_a_folder_are_two_cases(tmp_path, tags, expected):
    folder = tmp_path / "p"
    write_dicom_series(folder, HU, AFFINE, **{"ConvolutionKernel": "B30", **tags})
    write_dicom_series(folder, HU + 5, AFFINE, names=[f"x{k}" for k in range(COUNT)], **{"SeriesNumber": 7, **tags})
    first, second = find_scans(tmp_path)
    assert names_of([first, second]) == names_of(find_scans(folder)) == expected
    np.testing.assert_array_equal(read_scan(first).array + 5, read_scan(second).array)
    assert file_digest(first) != file_digest(second)
    refusal(folder, ", ".join(expected))


@pytest.mark.parametrize("tags", [ANONYMISED, {"SeriesInstanceUID": "1.2.4", **STUDY}])
def test_patients_with_the_same_or_no_uids_are_not_merged(tmp_path, tags):
    write_dicom_series(tmp_path / "a", HU, AFFINE, **tags)
    write_dicom_series(tmp_path / "b", HU, make_affine(degrees=(10, -20, 15), origin=(0, 0, 130)), **tags)
    assert [(source.name, len(source.files)) for source in find_scans(tmp_path)] == [("a", COUNT), ("b", COUNT)]


def test_a_broken_multi_frame_file_spares_its_neighbours(tmp_path):
    for name in "abc":
        write_enhanced_dicom(tmp_path / f"{name}.dcm", HU, AFFINE)
    (tmp_path / "c.dcm").write_bytes(b"")
    sources = find_scans(tmp_path)
    assert names_of(sources) == ["a", "b", "c"]
    assert_is_phantom(read_scan(sources[1]))
    refusal(tmp_path / "c.dcm", "truncated")


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"Modality": "MR"}, "not CT"),
        ({"ImageOrientationPatient": None}, "lacks its position"),
        ({"PixelSpacing": lambda index: [0.7, 0.7] if index else None}, "lacks its position"),
        ({"PixelSpacing": lambda index: [0.7, 0.7] if index < 5 else [0.8, 0.8]}, "differ in size, pixel spacing"),
        ({"PixelSpacing": [0, 0]}, "voxel size"),
        ({"RescaleIntercept": None}, "--hu_offset -1024"),
        ({"Rows": 60000, "Columns": 60000}, "over the limit"),
    ],
)
def test_unusable_series_are_found_and_then_refused(tmp_path, tags, cause):
    write_dicom_series(tmp_path / "p", HU, AFFINE, **tags)
    assert names_of(find_scans(tmp_path)) == ["p"]
    refusal(tmp_path / "p", cause)


def test_one_slice_is_not_a_scan(tmp_path):
    refusal(write_dicom_series(tmp_path, HU, AFFINE)[0], "folder of a whole CT series")


def test_invalid_header_values_are_not_logged(tmp_path, caplog, recwarn):
    for file in write_dicom_series(tmp_path, HU, AFFINE, StudyInstanceUID="1.2.3456"):
        file.write_bytes(file.read_bytes().replace(b"1.2.3456", b"SECRET.1"))
    assert_is_phantom(read(tmp_path))
    assert not caplog.records
    assert not [warning for warning in recwarn if "SECRET" in str(warning.message)]


def test_the_real_tilted_head_lands_on_its_reference(real_data):
    scan = read(real_data / "dicom" / "head_tilted_uneven")
    reference = nib.load(real_data / "head_ct.nii.gz")
    values = np.asarray(reference.dataobj)
    voxels = np.argwhere(values > -500)[::40]

    def error(shift_mm):
        world = nib.affines.apply_affine(reference.affine, voxels) + shift_mm
        ours = ndimage.map_coordinates(
            scan.array, nib.affines.apply_affine(np.linalg.inv(scan.affine), world).T, order=1
        )
        return np.abs(ours - values[tuple(voxels.T)]).mean()

    assert scan.regridded
    assert error(0) < 25
    assert all(error(0) < error(shift) for shift in np.vstack([np.eye(3), -np.eye(3)]))


@pytest.mark.parametrize(("name", "slices", "step_mm"), [("phantom_study", 12, 2.5), ("abdomen_jpeg2000", 20, 2.0)])
def test_real_studies(real_data, name, slices, step_mm, capfd):
    source = source_of(real_data / "dicom" / name)
    scan = read_scan(source)
    assert (source.name, scan.array.shape, scan.regridded) == (name, (512, 512, slices), False)
    assert scan.spacing[2] == pytest.approx(step_mm)
    stated = sorted([float(mm) for mm in pydicom.dcmread(file).ImagePositionPatient] for file in source.files)
    np.testing.assert_allclose([(LPS @ scan.affine @ (0, 0, k, 1))[:3] for k in range(slices)], stated, atol=1e-3)
    assert capfd.readouterr().err == ""


def test_every_real_transfer_syntax_decodes_to_the_plain_slice(real_data, capfd):
    plain, *encodings = sorted((real_data / "dicom" / "transfer_syntaxes").iterdir())
    expected = pydicom.dcmread(plain).pixel_array
    assert len(encodings) == 15
    for file in encodings:
        (pixels,) = stored_pixels(file)
        if "DERIVED" in pydicom.dcmread(file).ImageType[0]:  # lossy, and some rescaled
            assert np.corrcoef(pixels.ravel(), expected.ravel())[0, 1] > 0.999
        else:
            np.testing.assert_array_equal(pixels, expected)
    assert capfd.readouterr().err == ""
