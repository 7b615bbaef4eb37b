"""What release 0.1.0 stored still opens. ``make_0_1_0.py`` made the files with that release's code."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from custom_components import segment
from custom_components.errors import UserError
from custom_components.io import write_json
from custom_components.model.store import read_card
from custom_components.workflows.compare import compare
from custom_components.workflows.growth import growth
from tests.io.writers import write_nifti
from tests.toys import AORTA, BOTH, HEAD, read, run, table, toy_scan, train, voxels, weights

FLAGS = {HEAD: {"optimizer_name": "muon", "chamfer_after": 0.5}, AORTA: {"learning_rate": 0.02}}


@pytest.fixture(params=BOTH)
def stored(request, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("0.1.0.tar.xz"), tmp_path, filter="data")
    return tmp_path / request.param


def test_model_gives_the_same_masks_and_keys(stored):
    for name in ("Smith_0", "Smith_1"):
        mask, measures = segment(stored / f"data/imagesTr/{name}.nii.gz", stored / "model")
        expected = voxels(stored / "results" / name / "mask.nii.gz")
        assert np.count_nonzero(mask.array != expected) <= 0.002 * np.count_nonzero(
            expected
        )  # processors round differently
        old = read(stored / "results" / name / "measurements.json")
        assert old.keys() <= measures.keys() and old["model"]["Model"] == measures["model"]["Model"]


@pytest.mark.parametrize("stored", [AORTA], indirect=True)
def test_growth_measures_its_masks_afresh(stored):
    shutil.copytree(stored / "results/Smith_0", stored / "results/again")
    (stored / "visits.csv").write_text("case,patient,date\nSmith_0,p,2020-01-15\nagain,p,2021-01-15\n")
    growth(stored / "results", stored / "visits.csv", stored / "growth")
    row = next(row for row in table(stored / "growth/growth.csv") if row["target"] == "abdominal")
    old = read(stored / "results/Smith_0/measurements.json")["aneurysm"]["max_diameter_mm"]
    assert (float(row["from_mm"]), float(row["change_mm"])) == pytest.approx((old, 0), abs=0.5)
    assert "an earlier release" in row["warnings"]


def test_stopped_run_continues_with_its_optimiser(stored):
    model, before = stored / "model", read(stored / "model/run.json")
    steps = torch.load(model / "checkpoint.pt")["state"]["optimizer"]["state"]
    record = train(stored.name, stored / "data", model, epochs=8, patches_per_scan=24, width=2, **FLAGS[stored.name])
    assert (record["resumed_from_epoch"], record["epochs_done"]) == (6, 8)
    assert record["history"][:6] == before["history"] and record["split"] == before["split"]
    assert record["history"][6]["loss"] < record["history"][0]["loss"]
    now = torch.load(model / "checkpoint.pt")["state"]["optimizer"]["state"]
    assert max(state["step"] for state in now.values()) == max(state["step"] for state in steps.values()) + 24


def test_model_is_fine_tuned_with_its_recipe(stored):
    flags = {"dataset_dir": stored / "data", "ckpt_dir": stored / "tuned", "pretrained": stored / "model"}
    run(stored.name, "train", **flags, epochs=1, learning_rate=0, patches_per_scan=1)
    old, new = (read(stored / name / "recipe.json")["recipe"] for name in ("model", "tuned"))
    assert new["optimizer_name"] == old.pop("optimizer")
    old["network_args"] |= {"bounded": False, "use_points": False} if stored.name == HEAD else {}
    assert {key for key in old if old[key] != new[key]} == {"epochs", "learning_rate", "patches_per_scan"}
    assert weights(stored / "tuned").keys() == weights(stored / "model").keys()


@pytest.mark.parametrize("stored", [HEAD], indirect=True)
def test_model_of_format_2_has_no_bound_and_no_pointer_unless_it_says_so(stored):
    scan, card = stored / "data/imagesTr/Smith_0.nii.gz", read(stored / "model/recipe.json")
    expected = segment(scan, stored / "model")[0].array
    card["recipe"] |= {"labels": ["aneurysm"], "optimizer_name": card["recipe"].pop("optimizer")}
    write_json(stored / "model/recipe.json", card | {"format_version": 2})
    assert np.array_equal(segment(scan, stored / "model")[0].array, expected)
    assert read_card(stored / "model").recipe.network_args["use_points"] is False
    card["recipe"]["network_args"]["use_points"] = True
    write_json(stored / "model/recipe.json", card | {"format_version": 2})
    assert read_card(stored / "model").recipe.network_args["use_points"] is True


@pytest.mark.parametrize("stored", [HEAD], indirect=True)
def test_stopped_run_is_not_continued_when_the_pointer_is_asked_for(stored):
    flags = FLAGS[HEAD] | {"network_args#use_points": True}
    with pytest.raises(UserError, match=r"different run \(other network_args\)"):
        train(HEAD, stored / "data", stored / "model", epochs=8, patches_per_scan=24, width=2, **flags)


def test_results_are_read_protected_and_rerun(stored):
    bundle, out = stored.name, stored / "results"
    old = shutil.copytree(out, stored / "old")
    flags = {"dataset_dir": stored / "data", "output_dir": out}
    with pytest.raises(UserError, match=f"holds the results of {bundle}"):
        run(HEAD if bundle == AORTA else AORTA, "measure", **flags)
    run(bundle, "measure", dataset_dir=out, output_dir=stored / "measured")
    assert (
        read(stored / "measured/Smith_0/measurements.json")["model"] == read(out / "Smith_0/measurements.json")["model"]
    )
    run(bundle, "evaluate", **flags, ckpt_dir=stored / "model", split="all", report=False)
    compare([old, out], stored / "compared")
    assert all(
        abs(float(row["difference"])) < 0.005
        for row in table(stored / "compared/comparison.csv")
        if row["metric"] == "dice"
    )
    assert [row["case"] for row in table(out / "measurements.csv")] == [
        row["case"] for row in table(old / "measurements.csv")
    ]


def test_old_rows_stay_whole_beside_a_newly_measured_case(stored):
    out = stored / "results"
    before, stored_bytes = table(out / "measurements.csv"), (out / "Smith_0/measurements.json").read_bytes()
    write_nifti(stored / "new.nii.gz", *toy_scan(stored.name, 3)[1:])
    run(stored.name, "measure", dataset_dir=stored / "new.nii.gz", output_dir=out, report=False)
    after = table(out / "measurements.csv")
    assert len(after) > len(before)
    for old, row in zip(before, (row for row in after if row["case"] != "new"), strict=True):
        assert all(reason.partition(": ")[2] in row["reasons"] for reason in old.pop("reasons").split(" | "))
        assert old.items() <= row.items()
    assert (out / "Smith_0/measurements.json").read_bytes() == stored_bytes


def test_edit_under_an_unfinished_stamp_is_protected(stored):
    folder = stored / "results/Smith_0"
    write_json(folder / ".measurement.json", {"path": "0" * 16, "content": "0" * 64})
    _, label, affine = toy_scan(stored.name, 3)
    write_nifti(folder / "mask.nii.gz", label, affine)
    flags = {"dataset_dir": stored / "data", "ckpt_dir": stored / "model", "report": False}
    run(stored.name, "inference", **flags, output_dir=folder.parent)
    assert read(folder / "measurements.json")["mask_source"] == "corrected"
    assert np.array_equal(voxels(folder / "mask.nii.gz"), label)
