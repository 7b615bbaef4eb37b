"""Scans as archives and converters leave them, through inference."""

import shutil
import zipfile

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.encaps import encapsulate

from custom_components.errors import UserError
from custom_components.io import find_scans, read_scan, source_of
from tests.io.writers import make_affine, write_dicom_series, write_nifti, write_nrrd, write_rtstruct
from tests.toys import AORTA, command, read, run, succeeds, table, toy_scan, voxels

HU, LABEL, AFFINE = toy_scan(AORTA)
SLICES = np.arange(HU.shape[2])
ONE_SERIES = {"SeriesInstanceUID": "1.2.3", "StudyInstanceUID": "1.2", "PatientID": "1"}


@pytest.fixture
def infer(trained, tmp_path):
    def masks(scans, out="out", **flags):
        flags |= {"ckpt_dir": trained(AORTA)[1], "output_dir": tmp_path / out, "report": False}
        run(AORTA, "inference", dataset_dir=scans, **flags)
        return {path.parent.name: voxels(path) for path in sorted((tmp_path / out).rglob("mask.nii.gz"))}

    return masks


def write_pass(folder, hu, name, places, **tags):
    names = [f"{name}_{index}.dcm" for index in range(hu.shape[2])]
    return write_dicom_series(folder, hu, AFFINE, names=names, places=places, **ONE_SERIES, **tags)


def padded(folder, stored, **tags):
    hu = np.where(HU < -500, stored - 1024, HU)
    hu[20, 18, 3] = hu[0, 0, 0]  # saturated metal has the padding's value
    files = write_dicom_series(folder, hu, AFFINE)
    for file in files:
        dataset = pydicom.dcmread(file)
        for keyword, value in tags.items():
            dataset.add_new(keyword, "US" if value > 0 else "SS", value)
        dataset.save_as(file)


def zipped(folder):
    files = write_dicom_series(folder.with_name("unpacked"), HU, AFFINE)
    folder.mkdir()
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README.txt", "a viewer")
        for file in files:
            archive.write(file, f"../Secret^Name/{file.stem}")


def in_two_acquisitions(folder):
    write_dicom_series(folder, HU, AFFINE, AcquisitionNumber=lambda index: 1 + (index > 20))


def beside_a_mip(folder):
    write_dicom_series(folder, HU, AFFINE)
    write_pass(folder, HU[..., :9] + 99, "mip", None, ImageType=["DERIVED", "SECONDARY", "AXIAL", "MIP"])


SAME = {
    "zip": zipped,
    "a series UID for each slice": lambda folder: write_dicom_series(
        folder, HU, AFFINE, SeriesInstanceUID="1.2.{}".format
    ),
    "acquisitions that follow each other": in_two_acquisitions,
    "shuffled acquisition numbers": lambda folder: write_dicom_series(
        folder, HU, AFFINE, AcquisitionNumber=lambda n: n * 8 % 35
    ),
    "beside a MIP": beside_a_mip,
}


@pytest.mark.parametrize("form", SAME)
def test_same_mask_as_for_the_clean_file(form, infer, tmp_path):
    SAME[form](tmp_path / "scans")
    (mask,) = infer(tmp_path / "scans", dicom_seg=True).values()
    np.testing.assert_array_equal(mask, infer(write_nifti(tmp_path / "a.nii", HU, AFFINE), "clean")["a"])
    assert "Secret" not in (tmp_path / "out/run.json").read_text()


@pytest.mark.parametrize(
    ("stored", "tags"),
    [
        (4095, {"PixelPaddingValue": 4095}),
        (32767, {"PixelPaddingValue": 32767}),
        (-2000, {"PixelPaddingValue": 63536}),
        (-1000, {"PixelPaddingValue": -1000}),
        (4000, {"PixelPaddingValue": 4095, "PixelPaddingRangeLimit": 3900}),
    ],
)
def test_declared_padding_is_air(stored, tags, infer, tmp_path):
    padded(tmp_path / "a", stored, **tags)
    scan = read_scan(source_of(tmp_path / "a")).array
    assert (scan[HU < -500] == -1024).all() and scan[20, 18, 3] == max(stored - 1024, -1024)
    assert not infer(tmp_path / "a")["a"][HU < -500].any()


@pytest.mark.parametrize("offset", [0, 0.5, 0.057])
@pytest.mark.parametrize("tag", ["AcquisitionNumber", "AcquisitionTime"])
def test_phases_under_one_series_uid_are_a_case_each(offset, tag, infer, tmp_path):
    first, second = (1, 2) if tag == "AcquisitionNumber" else ("101500", "101600")
    write_pass(tmp_path / "p", HU, "a", SLICES, **{tag: first})
    write_pass(tmp_path / "p", HU[..., :30] - 7, "b", SLICES + offset, **{tag: second})
    scans = {source.name: read_scan(source).array for source in find_scans(tmp_path / "p")}
    np.testing.assert_array_equal(scans["p_acquisition-1"], np.maximum(HU, -1024))
    np.testing.assert_array_equal(scans["p_acquisition-2"], np.maximum(HU[..., :30] - 7, -1024))
    assert infer(tmp_path / "p").keys() == scans.keys()


def test_a_label_finds_its_own_phase(tmp_path):
    write_pass(tmp_path / "images/p", np.minimum(HU, 40), "a", SLICES, AcquisitionNumber=1)
    arterial = write_pass(tmp_path / "images/p", HU, "b", SLICES, AcquisitionNumber=2)
    write_rtstruct(tmp_path / "labels/p.dcm", {"lumen": LABEL == 1}, AFFINE, arterial)
    flags = {"prediction_dir": write_nifti(tmp_path / "a.nii", LABEL, AFFINE), "measure": False}
    run(AORTA, "evaluate", dataset_dir=tmp_path, output_dir=tmp_path / "out", **flags)
    assert [table(tmp_path / "out/metrics.csv")[0][key] for key in ("case", "dice")] == ["p_acquisition-2", "1.0"]


def jpeg_xl(folder):
    for file in write_dicom_series(folder, HU, AFFINE, compressed=True):
        dataset = pydicom.dcmread(file)
        dataset.PixelData, dataset.file_meta.TransferSyntaxUID = encapsulate([b"\xff\x0a"]), "1.2.840.10008.1.2.4.110"
        dataset["PixelData"].is_undefined_length = True
        pydicom.dcmwrite(file, dataset, implicit_vr=False, little_endian=True, force_encoding=True)


def listed(folder):
    folder.mkdir()
    (folder / "dataset.json").write_text('{"training": [\n{"image": "a.nii", "label": "b.nii"},\n\n]}')


REFUSED = {
    "JPEG XL": jpeg_xl,
    "projection": lambda folder: write_dicom_series(folder, HU, AFFINE, ImageType=["DERIVED", "SECONDARY", "MIP"]),
    "RescaleType": lambda folder: write_dicom_series(folder, HU, AFFINE, RescaleType="MGML"),
    "DICOM RTSTRUCT, which is a label": lambda folder: write_rtstruct(
        folder / "a.dcm", {"lumen": LABEL == 1}, AFFINE, write_dicom_series(folder.with_name("ct"), HU, AFFINE)
    ),
    "line 2, ends a list with a comma": listed,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_true_cause(cause, infer, tmp_path):
    REFUSED[cause](tmp_path / "scans")
    with pytest.raises(UserError, match=cause):
        infer(tmp_path / "scans")


def test_other_formats_are_named(trained, tmp_path):
    write_nifti(tmp_path / "scans/a.nii", HU, AFFINE)
    nib.save(nib.MGHImage(HU, AFFINE), tmp_path / "scans/b.mgz")
    flags = {"dataset_dir": "scans", "ckpt_dir": trained(AORTA)[1], "output_dir": "out", "report": False}
    assert "b.mgz was left out" in succeeds(command(AORTA, "inference", **flags), tmp_path)
    assert read(tmp_path / "out/run.json")["not_read"] == ["b.mgz"]


def test_mask_overlays_a_scan_whose_forms_differ_in_itk_and_nibabel(infer, tmp_path):
    image = nib.Nifti1Image(HU, None)
    image.header.set_sform(AFFINE, 2)
    image.header.set_qform(make_affine((1.52, 1.68, 1.76), degrees=(0, 0, 9), origin=(5, 6, 7)), 1)
    (tmp_path / "images").mkdir()
    nib.save(image, scan := tmp_path / "images/a.nii")
    infer(scan)
    mask = tmp_path / "out/a/mask.nii.gz"
    np.testing.assert_allclose(nib.load(mask).affine, AFFINE, atol=1e-4)
    ours, theirs = sitk.ReadImage(mask), sitk.ReadImage(scan)
    assert ours.GetOrigin() + ours.GetDirection() == pytest.approx(theirs.GetOrigin() + theirs.GetDirection(), abs=1e-5)
    (tmp_path / "labels").mkdir()
    sitk.WriteImage(ours, tmp_path / "labels/a.nrrd")  # as a viewer built on ITK saves it
    run(AORTA, "evaluate", dataset_dir=tmp_path, prediction_dir=mask, output_dir=tmp_path / "scores", measure=False)
    assert table(tmp_path / "scores/metrics.csv")[0]["dice"] == "1.0"


@pytest.mark.parametrize("write", [write_dicom_series, write_nrrd])
def test_itk_opens_the_mask_of_a_sheared_scan(write, infer, tmp_path):
    affine = make_affine((1.52, 1.68, 1.76), tilt=18)
    write(tmp_path / "a.nrrd" if write is write_nrrd else tmp_path / "a", HU, affine)
    mask = infer(next(tmp_path.glob("a*")))["a"]
    np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "out/a/mask.nii.gz")).T, mask)
    np.testing.assert_allclose(nib.load(tmp_path / "out/a/mask.nii.gz").affine, affine, atol=1e-4)


def test_real_phases_are_three_scans(real_data, tmp_path):
    scans = [
        read_scan(source) for source in find_scans(shutil.copytree(real_data / "dicom/three_phases", tmp_path / "p"))
    ]
    assert [scan.array.shape[2] for scan in scans] == [5, 5, 5] and len({scan.array.sum() for scan in scans}) == 3
    assert all(scan.array[0, 0, 0] == -1024 for scan in scans)
