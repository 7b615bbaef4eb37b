"""The pipeline on real CT. This shows that it runs and stays aligned, and is no claim of accuracy."""

import shutil

import nibabel as nib
import numpy as np
import pytest

from custom_components import segment
from custom_components.locations import BUNDLES
from tests.toys import AORTA, BOTH, HEAD, dice, read, run, voxels


@pytest.mark.parametrize("bundle", BOTH)
def test_starter_is_small_and_says_that_it_knows_only_simulated_aneurysms(bundle):
    starter = BUNDLES / bundle / "starter"
    assert sum(path.stat().st_size for path in starter.iterdir()) <= 8e6
    assert read(starter / "recipe.json")["provenance"]["other_scans"] == 0
    small = read(BUNDLES / bundle / "configs" / "small.json")
    both = read(starter / "recipe.json")["recipe"] | small  # fine-tuning with that overlay
    assert both["foreground_fraction"] + both["distractor_fraction"] <= 1


@pytest.mark.parametrize(
    ("bundle", "name", "finding"),
    [(AORTA, "aorta_cta/ct.nii.gz", "greatest diameter"), (HEAD, "head_ct.nii.gz", "no arterial contrast")],
)
def test_mask_is_on_exactly_the_scans_grid(real_data, bundle, name, finding, tmp_path):
    run(bundle, "inference", dataset_dir=real_data / name, ckpt_dir=BUNDLES / bundle / "starter", output_dir=tmp_path)
    (case,) = read(tmp_path / "run.json")["cases"]
    mask, scan = nib.load(tmp_path / case["case"] / "mask.nii.gz"), nib.load(real_data / name)
    assert mask.shape == scan.shape and np.array_equal(mask.affine, scan.affine)
    assert case["finding"].startswith(finding)
    assert "only simulated aneurysms" in (tmp_path / "measurements.csv").read_text()


@pytest.mark.parametrize(
    ("bundle", "name"), [(AORTA, "abdomen_jpeg2000"), (HEAD, "phantom_study"), (HEAD, "head_tilted_uneven")]
)
def test_real_series_is_segmented(real_data, bundle, name, tmp_path):
    flags = {"report": False, "overlap": 0, "dicom_seg": True, "output_dir": tmp_path}
    run(bundle, "inference", dataset_dir=real_data / "dicom" / name, ckpt_dir=BUNDLES / bundle / "starter", **flags)
    (case,) = read(tmp_path / "run.json")["cases"]
    folder = tmp_path / case["case"]
    assert (folder / "segmentation.dcm").exists()
    assert (folder / "scan.nii.gz").exists() == ("uneven" in name)
    assert bundle == HEAD or voxels(folder / "mask.nii.gz").any((0, 1)).all()


@pytest.mark.parametrize(
    ("name", "is_plain"), [("hcc005/plain", True), ("hcc015/portal", False), ("cmb01068/chest", False)]
)
def test_starter_takes_no_stomach_colon_or_crus_for_an_aneurysm(real_data, name, is_plain):
    """It was trained on these scans, which have no abdominal aneurysm."""
    mask, result = segment(real_data / f"real_ct/train/{name}.nii.gz", BUNDLES / AORTA / "starter")
    assert 15 < result["aneurysm"]["max_diameter_mm"] < 40 and result["sac"]["max_diameter_mm"] is None
    assert np.count_nonzero(mask.array == 2) * mask.voxel_mm3 < 1000
    assert ("no_contrast" in result["warning_codes"]) == is_plain


def test_training_fits_a_real_aorta(real_data, tmp_path):
    for part, name in (("imagesTr", "ct"), ("labelsTr", "aorta")):
        (tmp_path / part).mkdir()
        shutil.copy(real_data / "aorta_cta" / f"{name}.nii.gz", tmp_path / part / "real.nii.gz")
    flags = {"dataset_dir": tmp_path, "ckpt_dir": tmp_path / "model", "partial_labels": "thrombus_free"}
    run(AORTA, "train", "small", epochs=6, patches_per_scan=50, decay_epochs=2, **flags)
    run(AORTA, "evaluate", split="train", measure=False, output_dir=tmp_path / "out", **flags)
    score = dice(voxels(tmp_path / "out/real/mask.nii.gz") == 1, voxels(tmp_path / "labelsTr/real.nii.gz") == 1)
    print(f"Dice on the training scan: {score:.3f}")
    assert score >= 0.85
