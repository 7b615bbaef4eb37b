import os
import re
import resource
import shutil

import numpy as np
import pytest
import torch
from monai.data import MetaTensor

from custom_components import segment
from custom_components.errors import UserError
from custom_components.io import Volume, write_json
from custom_components.transforms import RestoreMaskd
from tests.io.writers import write_nifti
from tests.toys import AORTA, BOTH, HEAD, command, read, refusal, run, succeeds, toy_scan, train, voxels, weights


@pytest.fixture
def scans(tmp_path):
    for name in ("one", "two"):
        hu, _, affine = toy_scan(HEAD, len(name) + ord(name[0]))
        write_nifti(tmp_path / "scans" / f"{name}.nii.gz", hu, affine)
    return tmp_path / "scans"


def infer(scans, model, out, **flags):
    run(HEAD, "inference", dataset_dir=scans, ckpt_dir=model, output_dir=out, **{"report": False} | flags)
    return [case["reused"] for case in read(out / "run.json")["cases"]]


@pytest.mark.parametrize("bundle", BOTH)
def test_no_weights_is_one_line_that_offers_the_starter(bundle, scans, tmp_path):
    message = refusal(command(bundle, "inference", dataset_dir=scans, output_dir="out", ckpt_dir="none"), tmp_path)
    assert "no weights" in message and f"{bundle}/starter" in message and "\n" not in message
    assert not (tmp_path / "out").exists()


class Hostile:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda model: (model / "model.pt").write_bytes(b"junk"), "damaged"),
        (lambda model: torch.save({"x": Hostile()}, model / "model.pt"), "plain tensors"),
        (lambda model: torch.save({"model": weights(model)}, model / "model.pt"), "do not match"),
        (lambda model: torch.save({k: v + 1 for k, v in weights(model).items()}, model / "model.pt"), "do not match"),
        (lambda model: (model / "recipe.json").unlink(), "no recipe.json"),
        (lambda model: write_json(model / "recipe.json", [1]), "not a model's recipe"),
        (lambda model: write_json(model / "recipe.json", {"format_version": 99}), "Upgrade"),
    ],
)
def test_wrong_weights_are_refused(trained, scans, tmp_path, monkeypatch, damage, cause):
    monkeypatch.chdir(tmp_path)
    damage(shutil.copytree(trained(HEAD)[1], tmp_path / "model"))
    with pytest.raises(UserError, match=cause):
        infer(scans, tmp_path / "model", tmp_path / "out")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("setting", ["network_name", "spacing", "cleanup", "width"])
def test_stored_recipe_is_never_evaluated(trained, scans, tmp_path, setting):
    model = shutil.copytree(trained(HEAD)[1], tmp_path / "model")
    card = read(model / "recipe.json")
    card["recipe"][setting] = f"$open({str(tmp_path / 'ran')!r}, 'w')"
    write_json(model / "recipe.json", card)
    with pytest.raises(UserError, match=f"{setting} must be"):
        infer(scans, model, tmp_path / "out")
    assert not (tmp_path / "ran").exists()


def test_other_bundles_model_is_refused(trained, scans, tmp_path):
    with pytest.raises(UserError, match="not of uia_mtmu"):
        infer(scans, trained(AORTA)[1], tmp_path / "out")


def test_rerun_does_only_what_has_changed(trained, scans, tmp_path):
    (data, model), out = trained(HEAD), tmp_path / "out"
    assert infer(scans, model, out) == [False, False]
    assert infer(scans, model, out) == [True, True]
    hu, _, affine = toy_scan(HEAD, 5)
    write_nifti(scans / "two.nii.gz", hu, affine)
    assert infer(scans, model, out) == [True, False]
    (out / "one" / "mask.nii.gz").unlink()
    assert infer(scans, model, out) == [False, True]
    assert infer(scans, model, out, overlap=0.3) == [False, False]
    train(HEAD, data, tmp_path / "other")
    assert infer(scans, tmp_path / "other", out, overlap=0.3) == [False, False]


def test_scan_that_has_gone_bad_leaves_no_result_looking_current_and_no_users_file_is_lost(trained, scans, tmp_path):
    out = tmp_path / "out"
    (out / "two").mkdir(parents=True)
    (out / "two" / "lesion_1 for print.stl").write_text("mine")
    infer(scans, trained(HEAD)[1], out, report=True)
    assert (out / "two" / "lesion_1.stl").exists()
    (scans / "two.nii.gz").write_bytes(b"")
    with pytest.raises(UserError, match="1 of 2 cases failed"):
        infer(scans, trained(HEAD)[1], out, report=True)
    assert [path.name for path in (out / "two").iterdir()] == ["lesion_1 for print.stl"]
    assert [case["status"] for case in read(out / "run.json")["cases"]] == ["done", "failed"]


def test_another_patients_scan_of_the_same_name_does_not_replace_a_result(trained, scans, tmp_path):
    model, out = trained(HEAD)[1], tmp_path / "out"
    infer(scans / "one.nii.gz", model, out)
    before = voxels(out / "one" / "mask.nii.gz")
    other = shutil.copy(scans / "two.nii.gz", tmp_path / "one.nii.gz")
    assert infer(scans.rename(tmp_path / "moved") / "one.nii.gz", model, out) == [True]
    with pytest.raises(UserError, match="another input"):
        infer(other, model, out)
    assert np.array_equal(voxels(out / "one" / "mask.nii.gz"), before)
    assert infer(other, model, out, overwrite=True) == [False]


@pytest.mark.parametrize("after_a_run", [True, False])
def test_mask_that_a_person_made_or_edited_is_not_replaced(trained, scans, tmp_path, after_a_run):
    if after_a_run:
        infer(scans, trained(HEAD)[1], tmp_path / "out")
    _, label, affine = toy_scan(HEAD)
    mask = write_nifti(tmp_path / "out" / "one" / "mask.nii.gz", label, affine)
    infer(scans, trained(HEAD)[1], tmp_path / "out")
    run(HEAD, "measure", dataset_dir=tmp_path / "out", output_dir=tmp_path / "out")
    assert read(mask.with_name("measurements.json"))["model"] is None
    assert np.array_equal(voxels(mask), label)


def test_overwrite_takes_a_persons_files_only_when_a_result_replaces_them(trained, scans, tmp_path):
    folder = tmp_path / "out" / "one"
    folder.mkdir(parents=True)
    for name in ("mask.nii.gz", "lesion_7.stl"):
        (folder / name).write_text("mine")
    with pytest.raises(UserError, match="2 of 2 cases failed"):
        infer(scans, trained(HEAD)[1], folder.parent, overwrite=True, hu_offset=5000)
    assert [path.read_text() for path in folder.iterdir()] == ["mine", "mine"]
    infer(scans, trained(HEAD)[1], folder.parent, overwrite=True)
    assert voxels(folder / "mask.nii.gz").any() and not (folder / "lesion_7.stl").exists()


@pytest.mark.parametrize("name", ["one/lesion_1.stl", "one/report.html", "measurements.csv", "index.html"])
def test_file_that_no_run_wrote_is_not_replaced(trained, scans, tmp_path, name):
    (tmp_path / "out" / "one").mkdir(parents=True)
    (tmp_path / "out" / name).write_text("mine")
    with pytest.raises(UserError, match="Choose another output folder"):
        infer(scans, trained(HEAD)[1], tmp_path / "out")
    assert (tmp_path / "out" / name).read_text() == "mine"


def test_one_file_alone_names_the_folders_above_the_scans(trained, scans, tmp_path):
    infer(scans.rename(tmp_path / "Doe_Jane"), trained(HEAD)[1], tmp_path / "out", report=True)
    assert [path.name for path in (tmp_path / "out").rglob("*.*") if b"Doe_Jane" in path.read_bytes()] == [
        "sources.json"
    ]


@pytest.mark.parametrize(("radius", "expected_ml"), [(6, []), (15, [4 / 3 * np.pi * 3**3])])
def test_large_piece_that_the_clean_up_removes_is_reported(radius, expected_ml):
    x, y, z = np.indices((80, 40, 100))
    lumen = (np.hypot(x - 10, y - 20) < 6) | (np.hypot(np.hypot(x - 55, y - 20), z - 30) < radius)
    affine = np.diag([2, 2, 2, 1.0])
    scan = Volume(np.where(lumen, 300, 0).astype(np.int16), affine)
    data = {"pred": MetaTensor(torch.from_numpy(np.stack([lumen, 0 * lumen])).float(), affine), "scan": scan}
    warnings = RestoreMaskd(2, "tree")(data)["warnings"]
    assert [int(re.search(r"removed (\d+) mL", text)[1]) for text in warnings] == pytest.approx(expected_ml, rel=0.02)


def test_failed_write_leaves_no_half_result(trained, scans, tmp_path):
    words = command(HEAD, "inference", dataset_dir=scans, ckpt_dir=trained(HEAD)[1], output_dir="out")
    message = refusal(words, tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000)))
    assert "Could not write out/one/report.html" in message
    kept = {"automatic.nii.gz", "case.json", "probability.npz"}  # so that the network need not run again
    assert {path.name for path in (tmp_path / "out" / "one").iterdir()} == kept


@pytest.mark.parametrize(
    ("run_id", "flags", "expected"),
    [
        ("training", {"epohcs": 3}, "--epohcs is not a setting of this run. Did you mean --epochs?"),
        ("inference", {"spacing": "1,1,1"}, "--spacing is not a setting of this run."),
        ("inference", {"overwrite": "flase"}, "--overwrite must be true or false, but got 'flase'."),
    ],
)
def test_mistyped_flag_is_refused(run_id, flags, expected, tmp_path):
    assert refusal(command(HEAD, run_id, **flags), tmp_path).startswith(expected)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"device": "gpu"}, "--device is cpu"),
        ({"device": "cuda:99"}, "no device"),
        ({"output_dir": None}, "with --output_dir"),
        ({"dataset_dir": "nowhere"}, "nowhere"),
        ({"run_id": "inferance"}, "Did you mean inference"),
    ],
)
def test_other_mistakes_name_their_cause(trained, scans, tmp_path, flags, expected):
    with pytest.raises(UserError, match=expected):
        run(HEAD, "inference", **{"dataset_dir": scans, "ckpt_dir": trained(HEAD)[1], "output_dir": tmp_path} | flags)


def test_paths_stay_text_and_no_run_id_is_needed(trained, scans, tmp_path):
    scans.rename(tmp_path / "2024.10")
    shutil.copytree(trained(HEAD)[1], tmp_path / "a,b")
    words = command(
        HEAD, "inference", "small", dataset_dir="2024.10", ckpt_dir="a,b", output_dir="out#1", report="false"
    )
    words.remove("inference")
    assert "back end on cpu: numba" in succeeds([*words, "--device=cpu"], tmp_path)
    assert sorted(path.name for path in (tmp_path / "out#1" / "one").glob("[!.]*")) == [
        *("automatic.nii.gz", "case.json", "mask.nii.gz", "measurements.json", "probability.npz", "thumbnail.webp")
    ]


@pytest.mark.parametrize("bundle", BOTH)
def test_python_and_measurement_give_the_commands_result(trained, bundle, tmp_path):
    data, model = trained(bundle)
    scan = data / "imagesTr" / "Smith_0.nii.gz"
    run(bundle, "inference", dataset_dir=scan, ckpt_dir=model, output_dir=tmp_path / "out")
    expected = read(tmp_path / "out/Smith_0/measurements.json")
    mask, measurements = segment(scan, model)
    assert np.array_equal(mask.array, voxels(tmp_path / "out/Smith_0/mask.nii.gz"))
    assert measurements == expected
    run(bundle, "measure", dataset_dir=tmp_path / "out", image_dir=data, output_dir=tmp_path / "measured")
    assert read(tmp_path / "measured/Smith_0/measurements.json") == expected


def test_any_tools_masks_are_measured_by_the_command(tmp_path):
    _, label, affine = toy_scan(AORTA)
    write_nifti(tmp_path / "masks" / "tube.nii.gz", (label == 1).astype(np.uint8) * 52, affine)
    flags = {"dataset_dir": "masks", "output_dir": "out", "label_map": "52:1", "z_range_mm": "120,160"}
    succeeds(command(AORTA, "measurement", **flags), tmp_path)
    lumen = read(tmp_path / "out/tube/measurements.json")["lumen"]
    assert (lumen["max_diameter_mm"], lumen["length_mm"]) == pytest.approx((16, 40), abs=1.2)


def test_min_confidence_is_a_flag(trained, scans, tmp_path):
    infer(scans, trained(HEAD)[1], tmp_path / "out", min_confidence=0.6)
    assert read(tmp_path / "out" / "run.json")["recipe"]["min_confidence"] == 0.6
    assert voxels(tmp_path / "out" / "one" / "mask.nii.gz").any()


@pytest.mark.parametrize(("least", "voxel_count"), [(0, 64), (0.8, 0)])
def test_mask_follows_min_confidence(least, voxel_count):
    probabilities = torch.zeros(1, 12, 12, 12)
    probabilities[0, 4:8, 4:8, 4:8] = 0.7
    data = {"pred": MetaTensor(probabilities), "scan": Volume(np.zeros((12, 12, 12)), np.eye(4))}
    assert RestoreMaskd(1, min_confidence=least)(data)["pred"].sum() == voxel_count
