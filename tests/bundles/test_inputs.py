"""Every kind of input, through the real command, for both bundles. tests/io has the finer cases."""

import csv
import struct

import nibabel as nib
import numpy as np
import pydicom
import pytest

from tests.io.writers import (
    AXIS_ORDERS,
    make_affine,
    reoriented,
    world_points,
    write_dicom_series,
    write_enhanced_dicom,
    write_file,
    write_nifti,
)
from tests.toys import AORTA, BOTH, HEAD, command, dice, read, run, shell, toy_scan, voxels

IDENTICAL = [
    *(f"order/{n}" for n in range(48)),
    *("UPPER", "nrrd", "mha", "mhd", "float", "scaled", "trailing axis", "padded", "a/ct", "b/ct", "Zoë 李 #1", "=1+1"),
    *("dicom/shuffled", "dicom/compressed", "dicom/enhanced", "dicom/rescaled", "dicom/with scout"),
    *("dicom/two_series-2", "dicom/two_series-7"),
]
REGRIDDED = ["oblique", "tilted", "odd spacing", "skewed", "thin", "dicom/uneven"]
REFUSED = {
    "4d": "4D",
    "2d": "2D",
    "rgb": "RGB",
    "left and right": "left and right",
    "no orientation": "sform",
    "bytes": "Hounsfield",
    "unit": "Hounsfield",
    "too high": "--hu_offset -1024",
    "truncated": "truncated",
    "empty": "empty",
    "huge": "limit",
    "dicom/gap": "missing",
    "dicom/doubled": "two different slices at z =",
}


def write_accepted(scans, bundle):
    hu, _, affine = toy_scan(bundle, 20)
    for n, order in enumerate(AXIS_ORDERS):
        write_nifti(scans / "order" / f"{n}.nii", hu, affine, order=order)
    for name in (
        "UPPER.NII.GZ",
        "nrrd.nrrd",
        "mha.MHA",
        "mhd.mhd",
        "a/ct.nii",
        "b/ct.nii",
        "Zoë 李 #1.nii",
        "=1+1.nii",
    ):
        write_file(scans / name, hu, affine)
    (scans / "a" / "notes.txt").write_text("stray")
    write_nifti(scans / "float.nii", hu.astype(np.float64), affine)
    write_nifti(scans / "scaled.nii", hu.astype(np.float32), affine, stored_as=np.uint16)
    write_nifti(scans / "trailing axis.nii", hu[..., None], affine)
    padded = np.where(hu < -900, -3024, hu).astype(np.float32)
    padded[0, 0, :3] = np.nan
    write_nifti(scans / "padded.nii", padded, affine)

    dicom, depth = scans / "dicom", hu.shape[2]
    names = [f"IM{n}" for n in np.random.default_rng(0).permutation(depth)]
    write_dicom_series(dicom / "shuffled", hu, affine, names=names, InstanceNumber=lambda n: (7 * n) % depth)
    write_dicom_series(dicom / "compressed", hu, affine, compressed=True)
    write_enhanced_dicom(dicom / "enhanced" / "frames.dcm", hu, affine)
    write_dicom_series(dicom / "rescaled", hu, affine, rescales=[(0.5 ** (n % 2), -1000 - n) for n in range(depth)])
    write_dicom_series(dicom / "with scout", hu, affine)
    scout = {"names": ["scout"], "SeriesNumber": 1, "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}
    write_dicom_series(dicom / "with scout", hu[..., :1], affine, **scout)
    for number in (2, 7):
        write_dicom_series(
            dicom / "two", hu, affine, names=[f"{number}-{n}" for n in range(depth)], SeriesNumber=number
        )

    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    skewed = affine.copy()
    skewed[0, 1] += 1e-3
    grids = {
        "oblique": (hu.shape, make_affine(spacing, degrees=(12, -9, 25))),
        "tilted": (hu.shape, make_affine(spacing, tilt=18)),
        "odd spacing": ((57, 59, 35), make_affine((0.703125 * spacing[0], 0.703125 * spacing[1], spacing[2]))),
        "skewed": (hu.shape, skewed),
        "thin": ((43, 39, 13), affine),
    }
    truths = {}
    for name, (shape, grid) in grids.items():
        array, label, _ = toy_scan(bundle, 20, shape, grid)
        write_nifti(scans / f"{name}.nii", array, grid)
        truths[name] = world_points(label == 1, grid)
    places = [*range(0, 20), *range(21, depth, 2)]
    thickness = {"SliceThickness": lambda n: f"{spacing[2] * (1 + (n >= 20)):.3f}"}
    write_dicom_series(dicom / "uneven", hu[..., places], affine, places=places, **thickness)
    return truths | {"dicom/uneven": world_points(toy_scan(bundle, 20)[1][..., : places[-1] + 1] == 1, affine)}


def write_refused(scans, bundle):
    hu, _, affine = toy_scan(bundle, 20)
    colours = np.zeros(hu.shape, [("R", "u1"), ("G", "u1"), ("B", "u1")])
    arrays = {"4d": np.stack([hu, hu], -1), "2d": hu[..., 0], "rgb": colours, "too high": hu + 1024}
    arrays |= {"bytes": np.clip(hu // 4 + 50, 0, 255).astype(np.uint8), "unit": (hu - hu.min()) / np.ptp(hu)}
    for name, array in arrays.items():
        write_nifti(scans / f"{name}.nii", array, affine)
    write_nifti(scans / "left and right.nii", hu, affine, qform=np.diag([-1, 1, 1, 1]) @ affine)
    write_nifti(scans / "no orientation.nii", hu, affine, sform=False)
    whole = (scans / "a" / "ct.nii").read_bytes()
    (scans / "truncated.nii").write_bytes(whole[: len(whole) // 2])
    (scans / "empty.nii.gz").touch()
    (scans / "huge.nii").write_bytes(whole[:42] + struct.pack("<3h", 30000, 30000, 30000) + whole[48:])
    kept = [*range(12), *range(16, hu.shape[2])]
    write_dicom_series(scans / "dicom" / "gap", hu[..., kept], affine, places=kept)
    write_dicom_series(scans / "dicom" / "doubled", hu, affine, places=[0, 1, *range(1, hu.shape[2] - 1)])


@pytest.fixture(scope="module", params=BOTH)
def cohort(request, trained, tmp_path_factory):
    bundle, folder = request.param, tmp_path_factory.mktemp("cohort")
    scans, out = folder / "scans", folder / "out"
    truths = write_accepted(scans, bundle)
    write_refused(scans, bundle)
    flags = {"dataset_dir": "scans", "output_dir": "out", "report": "false", "dicom_seg": "true"}
    result = shell(command(bundle, "inference", ckpt_dir=trained(bundle)[1], **flags), folder)
    statuses = {case["case"]: case for case in read(out / "run.json")["cases"]}
    return {"bundle": bundle, "scans": scans, "out": out, "result": result, "statuses": statuses, "truths": truths}


def test_every_scan_has_one_status_and_bad_ones_fail_the_run_without_a_traceback(cohort):
    assert sorted(cohort["statuses"]) == sorted([*IDENTICAL, *REGRIDDED, *REFUSED])
    assert cohort["result"].returncode == 1
    assert "Traceback" not in cohort["result"].stdout + cohort["result"].stderr


@pytest.mark.parametrize("name", IDENTICAL)
def test_same_scan_gives_the_same_mask_on_its_own_grid(cohort, name):
    _, label, affine = toy_scan(cohort["bundle"], 20)
    expected = voxels(cohort["out"] / "order/0/mask.nii.gz")
    assert dice(expected == 1, label == 1) > 0.85
    if name.startswith("order/"):
        expected, affine = reoriented(expected, affine, AXIS_ORDERS[int(name[6:])])
    mask = nib.load(cohort["out"] / name / "mask.nii.gz")
    assert mask.get_data_dtype() == np.uint8
    np.testing.assert_allclose(mask.affine, affine, atol=1e-4)
    assert np.count_nonzero(mask.get_fdata() != expected) <= 0.01 * np.count_nonzero(expected)


@pytest.mark.parametrize("name", REGRIDDED)
def test_other_grid_gives_the_mask_in_the_same_place(cohort, name):
    mask = nib.load(cohort["out"] / name / "mask.nii.gz")
    scan = nib.load(cohort["out"] / name / "scan.nii.gz" if "/" in name else cohort["scans"] / f"{name}.nii")
    assert mask.shape == scan.shape and np.array_equal(mask.affine, scan.affine)
    found = world_points(mask.get_fdata() == 1, mask.affine)
    assert np.linalg.norm(found.mean(0) - cohort["truths"][name].mean(0)) < 1.2


@pytest.mark.parametrize(("name", "cause"), REFUSED.items())
def test_bad_scan_is_refused_with_its_file_and_cause(cohort, name, cause):
    status = cohort["statuses"][name]
    assert status["status"] == "failed"
    assert name in status["error"] and cause in status["error"] and "\n" not in status["error"]
    # The console names the whole path. The results, which get shared, leave out the folders above the scans.
    assert status["error"].removeprefix("…") in cohort["result"].stderr and status["error"].startswith("…/")
    assert not (cohort["out"] / name).exists()


def test_dicom_seg_holds_the_mask(cohort):
    folder = cohort["out"] / "dicom/shuffled"
    assert pydicom.dcmread(folder / "segmentation.dcm").pixel_array.sum() == np.count_nonzero(
        voxels(folder / "mask.nii.gz")
    )


def test_table_lists_every_case_as_text_and_no_identifier_leaks(cohort):
    with (cohort["out"] / "measurements.csv").open(encoding="utf-8-sig") as file:
        assert {row["case"].removeprefix("'") for row in csv.DictReader(file)} == set(cohort["statuses"])
    written = [path.read_text() for path in cohort["out"].rglob("*") if path.suffix in (".json", ".csv", ".html")]
    assert "secret" not in "".join([*written, cohort["result"].stdout, cohort["result"].stderr]).lower()


def test_offset_makes_a_refused_scan_the_same(cohort, trained, tmp_path):
    bundle, scan = cohort["bundle"], cohort["scans"] / "too high.nii"
    run(bundle, "inference", dataset_dir=scan, ckpt_dir=trained(bundle)[1], output_dir=tmp_path, hu_offset=-1024)
    assert np.array_equal(voxels(tmp_path / "too high/mask.nii.gz"), voxels(cohort["out"] / "order/0/mask.nii.gz"))


@pytest.mark.parametrize(("bundle", "empty_finding"), [(HEAD, "no aneurysm found"), (AORTA, "no aorta found")])
def test_scan_without_contrast_is_marked_so(trained, bundle, empty_finding, tmp_path):
    hu, _, affine = toy_scan(bundle)
    write_nifti(tmp_path / "plain.nii", np.minimum(hu, 50), affine)
    run(bundle, "inference", dataset_dir=tmp_path / "plain.nii", ckpt_dir=trained(bundle)[1], output_dir=tmp_path / "o")
    assert (tmp_path / "o/plain/mask.nii.gz").exists()
    for name in ("plain/measurements.json", "plain/report.html", "measurements.csv", "index.html", "run.json"):
        text = (tmp_path / "o" / name).read_text()
        assert "no arterial contrast" in text and empty_finding not in text
