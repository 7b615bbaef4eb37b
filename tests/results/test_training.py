"""From scans to a fine-tuned model by the short commands, and what that model then says of itself."""

import shutil

import nibabel as nib
import numpy as np
import pytest

from custom_components import cli
from custom_components.datasets import Inputs
from custom_components.errors import UserError
from custom_components.model.store import read_card
from custom_components.training.validation import Validator
from custom_components.workflows.check import check
from tests.results.study import Study, cubes, save
from tests.toys import HEAD, TASKS, as_printed, read, refusal, succeeds, table, toy_scan, train
from tests.toys import cli as command


@pytest.fixture
def study(trained, tmp_path):
    study = Study(tmp_path, trained(HEAD)[1], "")
    for seed, name in enumerate("abcde", 20):
        study.add_scan(name, seed)
    cli.segment(HEAD, str(study.scans), str(study.out), model=str(study.model), report="false")
    return study


def test_reviewed_folder_is_a_data_set_of_its_accepted_and_corrected_cases(study, tmp_path):
    with pytest.raises(UserError, match="Review it first"), as_printed():
        cli.train(HEAD, str(study.out), str(tmp_path / "tuned"))
    for case, verdict in (("a", "accepted"), ("b", "accepted"), ("d", "excluded")):
        study.decide(case, verdict=verdict)
    for case in "cd":
        save(study.out / case / "mask.seg.nrrd", toy_scan(HEAD, 22)[1] | cubes((10, 10, 5)))
    assert "aneurysm-bundles update" in Inputs(TASKS[HEAD], study.out).labelled()[1][0]
    cli.update(str(study.out))
    save(study.out / "d/mask.seg.nrrd", cubes((10, 10, 5)))  # a new mask does not bring an excluded case back
    cli.update(str(study.out))
    cli.train(
        HEAD, str(study.out), str(tmp_path / "tuned"), pretrained=str(study.model), epochs="1", split_ratios="2,1,0"
    )
    split = read(tmp_path / "tuned/run.json")["split"]
    assert sorted(split["train"] + split["val"]) == ["a", "b", "c"]
    card = read_card(tmp_path / "tuned")
    kinds = {"accepted": len({"a", "b"} & set(split["train"])), "corrected": int("c" in split["train"])}
    assert {kind: card.provenance.label_kinds.get(kind, 0) for kind in kinds} == kinds
    (warning,) = card.warnings
    assert (
        "accuracy on patients is unknown" in warning
        and "1 unseen patient " in warning
        and "a person accepted" in warning
    )
    cli.evaluate(HEAD, str(study.out), str(tmp_path / "scores"), model=str(study.model), report="false")
    assert {row["case"] for row in table(tmp_path / "scores/metrics.csv")} == {"a", "b", "c"}
    assert any("a model's own masks" in text for text in read(tmp_path / "scores/summary.json")["warnings"])


def test_models_own_masks_earn_no_claim_wherever_they_are_copied(study, tmp_path, capsys):
    data = tmp_path / "data"
    shutil.copytree(study.scans, data / "images")
    (data / "labels").mkdir()
    for case in "abcde":
        shutil.copy(study.out / case / "mask.nii.gz", data / f"labels/{case}.nii.gz")
    train(HEAD, data, tmp_path / "own", split_ratios=[1, 0, 0])
    card = read_card(tmp_path / "own")
    assert (card.provenance.other_scans, card.provenance.unreviewed_scans) == (0, 5)
    assert "nobody reviewed" in card.describe()["Trained on"] and "unknown" in card.warnings[0]
    edited = nib.load(data / "labels/e.nii.gz")  # an editor that keeps the header
    nib.save(
        nib.Nifti1Image(np.asarray(edited.dataobj) | cubes((10, 10, 5)), None, edited.header), data / "labels/e.nii.gz"
    )
    check(Inputs(TASKS[HEAD], data))
    assert "4 of 5 labels are a model's own masks" in capsys.readouterr().out


def test_short_commands_take_their_configs_flags_and_refuse_others(trained, tmp_path):
    assert "--points" in succeeds(command("segment", "--help"), tmp_path)
    words = command("measure", HEAD, trained(HEAD)[0], "2024.10")
    assert "Did you mean --report" in refusal([*words, "--reprot", "false"], tmp_path)
    assert "given twice" in refusal([*words, "--points", "a.csv", "--points", "b.csv"], tmp_path)
    succeeds([*words, "--report", "false", "--image_dir", trained(HEAD)[0]], tmp_path)
    assert {row["mask_source"] for row in table(tmp_path / "2024.10/measurements.csv")} == {"given"}
    with pytest.raises(UserError, match="given twice"):
        cli.segment(HEAD, "scans", "out", output_dir="other")


def test_labels_that_began_as_a_models_masks_do_not_choose_the_epoch(study, tmp_path, monkeypatch):
    def worse_each_epoch(validator, epoch):
        validator.score, validator.dice = 1 / epoch, {"aneurysm": 1 / epoch}

    monkeypatch.setattr(Validator, "run", worse_each_epoch)
    for case in "abcde":
        study.decide(case, verdict="accepted")
    cli.update(str(study.out))
    for folder in ("copied", "drawn"):
        shutil.copytree(study.scans, tmp_path / folder / "images")
        (tmp_path / folder / "labels").mkdir()
    for seed, case in enumerate("abcde", 20):
        shutil.copy(study.out / case / "mask.nii.gz", tmp_path / f"copied/labels/{case}.nii.gz")
        save(tmp_path / f"drawn/labels/{case}.nii.gz", toy_scan(HEAD, seed)[1])
    for data, epoch in ((study.out, 2), (tmp_path / "copied", 2), (tmp_path / "drawn", 1)):
        tuned = tmp_path / f"tuned_on_{data.name}"
        cli.train(HEAD, str(data), str(tuned), pretrained=str(study.model), epochs="2", split_ratios="4,1,0")
        assert read_card(tuned).scores["epoch"] == epoch
