"""What is no aneurysm, or no aorta, gets no number. The starters run on whole simulated scans, and on real ones."""

from functools import cache

import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy import ndimage

from custom_components import segment
from custom_components.errors import UserError
from custom_components.io import Volume, read_scan, source_of, write_volume
from custom_components.locations import BUNDLES
from custom_components.simulation.simulators import simulate_case
from custom_components.tasks import HeadTask
from custom_components.voxels import bounding_box, crop
from tests.io.writers import write_nifti
from tests.toys import AORTA, HEAD, TASKS, dice, read, run, table, toy_scan, voxels


@cache
def simulated(bundle, seed):
    return simulate_case(TASKS[bundle], (77, seed))


def result_of(bundle, scan, folder, **flags):
    write_volume(folder / "scan.nii.gz", scan)
    flags = {"ckpt_dir": BUNDLES / bundle / "starter", "output_dir": folder / "out", "report": False} | flags
    run(bundle, "inference", dataset_dir=folder / "scan.nii.gz", **flags)
    return voxels(folder / "out/scan/mask.nii.gz"), read(folder / "out/scan/measurements.json")


def abdomen_with_a_sac():
    pairs = (simulated(AORTA, seed) for seed in range(9))
    return next((scan, label) for scan, label in pairs if (label.array == 2).sum() * np.prod(label.spacing) > 20_000)


def assert_wrong_part(mask, result, folder):
    assert not mask.any() and result["finding"] == "wrong part of the body"
    assert "wrong_body_part" in result["warning_codes"]
    assert not table(folder / "out/measurements.csv")[0].get("lesion_count")  # a 0 would count as a negative scan


@pytest.mark.parametrize(("bundle", "shown"), [(HEAD, AORTA), (AORTA, HEAD)])
def test_other_part_of_the_body_gets_no_mask_and_says_why(bundle, shown, tmp_path):
    scan = simulated(shown, 0)[0]
    scan = crop(scan, (slice(None), slice(None), slice(20, 50))) if shown == AORTA else scan
    assert_wrong_part(*result_of(bundle, scan, tmp_path), tmp_path)


def test_head_model_is_spared_a_trunk_unless_the_check_is_off():
    trunk, head = simulated(AORTA, 0)[0], simulated(HEAD, 0)[0]
    assert HeadTask().inference_region(trunk).array.size <= 8**3
    assert (
        HeadTask(check_anatomy=False).inference_region(trunk).array.shape
        == HeadTask().region(trunk).array.shape
        == trunk.array.shape
    )
    assert HeadTask().inference_region(head).array.shape == head.array.shape


def test_real_chest_has_no_intracranial_aneurysms(real_data, tmp_path):
    assert_wrong_part(*result_of(HEAD, read_scan(source_of(real_data / "aorta_cta/ct.nii.gz")), tmp_path), tmp_path)


@pytest.fixture(scope="module")
def tight_crop(tmp_path_factory):
    scan, label = max((simulated(HEAD, seed) for seed in range(3)), key=lambda pair: pair[1].array.sum())
    lesions = ndimage.label(label.array)[0]
    box = bounding_box(lesions == np.bincount(lesions[lesions > 0]).argmax(), 14)
    scan, label = crop(scan, box), crop(label, box)
    artery_hu = np.median(scan.array[label.array > 0])
    boneless = Volume(np.where((scan.array > 1.4 * artery_hu) | (scan.array < -50), 35, scan.array), scan.affine)
    return label, *result_of(HEAD, boneless, tmp_path_factory.mktemp("crop"))


def test_tight_crop_of_the_brains_arteries_is_not_the_wrong_part(tight_crop):
    _, mask, result = tight_crop
    assert "wrong_body_part" not in result["warning_codes"] and mask.any()


@pytest.mark.xfail(strict=True, reason="the starter marks only the dome of this sac, which is wedged into the siphon")
def test_tight_crop_of_the_brains_arteries_still_gets_its_aneurysm(tight_crop):
    label, mask, _ = tight_crop
    assert dice(mask > 0, label.array > 0) > 0.6


def test_dark_band_of_metal_does_not_lose_the_sac(tmp_path):
    scan, label = abdomen_with_a_sac()
    sac = np.flatnonzero((label.array == 2).sum((0, 1)) > 0.3 * (label.array == 2).sum((0, 1)).max())
    band = slice(sac[-1] + 1, sac[-1] + 1 + round(30 / scan.spacing[2]))
    dark = scan.array.copy()
    dark[..., band] = np.minimum(dark[..., band], -300)
    mask, result = result_of(AORTA, Volume(dark, scan.affine), tmp_path)
    for side in (slice(0, band.start), slice(band.stop, None)):
        assert dice(mask[..., side] > 0, label.array[..., side] > 0) > 0.85
    assert "cleanup_removed" not in result["warning_codes"]


def test_thrombus_guessed_on_a_plain_scan_joins_the_lumen():
    scan, label = simulate_case(TASKS[AORTA], (77, 1), protocol="plain")
    guessed = np.where(ndimage.binary_erosion(label.array, iterations=2), 1, 2 * (label.array > 0)).astype(np.uint8)
    assert np.array_equal(TASKS[AORTA].check_mask(Volume(guessed, label.affine), scan)[0].array, label.array)


def test_plain_scan_has_a_diameter_and_no_lumen_or_thrombus(tmp_path):
    scan, label = simulate_case(TASKS[AORTA], (77, 1), protocol="plain")
    true = TASKS[AORTA].measure(label).values["aneurysm"]["max_diameter_mm"]
    mask, result = result_of(AORTA, scan, tmp_path)
    assert result["aneurysm"]["max_diameter_mm"] == pytest.approx(true, abs=2) and mask.max() == 1
    assert result["finding"].endswith(", no arterial contrast")
    for part in ("lumen", "thrombus"):
        assert result[part]["volume_mm3"] is None and "cannot be told apart" in result[part]["reasons"]["volume_mm3"]


def test_given_mask_of_a_plain_scan_keeps_its_diameter(tmp_path):
    scan, label = simulate_case(TASKS[AORTA], (77, 1), protocol="plain")
    write_volume(tmp_path / "scans/a.nii.gz", scan)
    write_volume(tmp_path / "masks/a.nii.gz", label)
    folders = {"dataset_dir": tmp_path / "masks", "image_dir": tmp_path / "scans", "output_dir": tmp_path / "out"}
    run(AORTA, "measure", report=False, **folders)
    result, true = read(tmp_path / "out/a/measurements.json"), TASKS[AORTA].measure(label).values["aneurysm"]
    assert result["aneurysm"]["max_diameter_mm"] == pytest.approx(true["max_diameter_mm"], abs=0.1)
    assert result["lumen"]["volume_mm3"] is None


@pytest.fixture
def two_aortas(trained, tmp_path):
    """Side by side, the second cut short. With each one's mask, and a point in the second."""
    hu, label, affine = toy_scan(AORTA, shape=(43, 39, 60))
    shorter = np.where(np.arange(60) < 12, np.minimum(hu, 35), hu)
    write_nifti(tmp_path / "two.nii.gz", np.r_[hu, shorter], affine)
    masks = np.r_[label, 0 * label] > 0, np.r_[0 * label, label * (np.arange(60) >= 12)] > 0
    flags = {"dataset_dir": tmp_path / "two.nii.gz", "ckpt_dir": trained(AORTA)[1], "output_dir": tmp_path / "out"}
    return flags | {"report": False}, masks, apply_affine(affine, np.argwhere(masks[1]).mean(0)).round(1).tolist()


def test_point_picks_the_aorta(two_aortas, tmp_path):
    flags, (longer, shorter), place = two_aortas
    run(AORTA, "inference", **flags)
    assert dice(voxels(tmp_path / "out/two/mask.nii.gz") > 0, longer) > 0.8
    (tmp_path / "points.csv").write_text("case,kind,r_mm,a_mm,s_mm\ntwo,aorta,{},{},{}\n".format(*place))
    run(AORTA, "inference", points=tmp_path / "points.csv", **flags)
    pointed = voxels(tmp_path / "out/two/mask.nii.gz")
    assert dice(pointed > 0, shorter) > 0.8
    np.testing.assert_array_equal(
        segment(flags["dataset_dir"], flags["ckpt_dir"], points=[("aorta", place)])[0].array, pointed
    )


def test_point_on_nothing_is_refused(two_aortas):
    flags, _, (r, a, s) = two_aortas
    with pytest.raises(UserError, match="no aorta within 10 mm"):
        segment(flags["dataset_dir"], flags["ckpt_dir"], points=[("aorta", (r, a + 60, s))])


def test_measuring_an_unedited_mask_keeps_the_clean_ups_warning(two_aortas, tmp_path):
    run(AORTA, "inference", **two_aortas[0])
    (warning,) = (text for text in read(tmp_path / "out/two/measurements.json")["warnings"] if "clean-up" in text)
    for out in ("elsewhere", "out"):
        run(AORTA, "measure", dataset_dir=tmp_path / "out", output_dir=tmp_path / out, z_range_mm=[-999, 999])
        assert warning in read(tmp_path / out / "two/measurements.json")["warnings"]
