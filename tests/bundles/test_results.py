"""No run removes or replaces a person's edit, or another run's good result."""

import random
import signal
import subprocess
import time
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from filelock import FileLock

from custom_components.errors import UserError
from tests.io.writers import make_affine, write_nifti
from tests.results.study import Study, interrupted
from tests.toys import AORTA, HEAD, command, read, refusal, run, succeeds, voxels


@pytest.fixture
def study(trained, tmp_path):
    return Study(tmp_path, trained(HEAD)[1])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_edit_outlives_a_measurement_that_is_stopped_on_its_case(study, stop):
    study.infer()
    edit = study.draw(study.out / "a/mask.nii.gz", (10, 10, 5)).read_bytes()
    process = subprocess.Popen(
        command(HEAD, "measurement", dataset_dir=study.out, output_dir=study.out),
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job ignores it
    )
    while process.poll() is None and not list(study.out.glob(".partial-*")):
        time.sleep(0.002)
    process.send_signal(stop)
    assert process.wait() != 0
    words = command(
        HEAD, "inference", dataset_dir=study.scans, ckpt_dir=study.model, output_dir=study.out, report=False
    )
    succeeds(words, study.folder)
    assert (study.row("a")["mask_source"], study.voxels_listed("a")) == ("corrected", 216)
    assert (study.out / "a/mask.nii.gz").read_bytes() == edit


def test_mixed_cohort_finishes_with_the_offset_and_no_flag_costs_a_result(study):
    study.add_scan("high", 0, offset=1024)
    words = command(
        HEAD, "inference", dataset_dir=study.scans, ckpt_dir=study.model, output_dir=study.out, report=False
    )
    assert "Pass --hu_offset -1024" in refusal(words, study.folder)
    before = study.files()
    assert "4 cases done (3 unchanged" in succeeds([*words, "--hu_offset", "-1024"], study.folder)
    assert before.items() < study.files().items()
    assert np.array_equal(voxels(study.out / "high/mask.nii.gz"), voxels(study.out / "a/mask.nii.gz"))
    before = study.files()
    for flags in ({}, {"hu_offset": 5000}):
        with pytest.raises(UserError, match="cases failed"):
            study.infer(**flags)
        assert study.files() == before
    assert all(row["volume_mm3"] and "an earlier run's" in row["error"] for row in study.rows())


def test_other_bundle_is_kept_out(study, trained):
    study.infer()
    before = study.files()
    words = command(AORTA, "inference", dataset_dir=study.scans, ckpt_dir=trained(AORTA)[1], output_dir=study.out)
    assert "holds the results of uia_mtmu" in refusal(words, study.folder)
    with pytest.raises(UserError, match="holds the results of uia_mtmu"):
        run(AORTA, "measure", dataset_dir=study.out, output_dir=study.out)
    assert study.files() == before


def test_corrected_mask_updates_its_row_alone_and_inference_leaves_it_so(study):
    (study.scans / "broken.nii.gz").write_bytes(b"")
    with pytest.raises(UserError, match="1 of 4"):
        study.infer()
    before = {row["case"]: row for row in study.rows()}
    corrected = study.draw(study.folder / "corrected/b.nii.gz", (10, 10, 5))
    succeeds(command(HEAD, "measurement", dataset_dir=corrected, output_dir=study.out), study.folder)
    for flags in (None, {}, {"overlap": 0.3}):
        if flags is not None:
            with pytest.raises(UserError):
                study.infer(**flags)
        after = {row["case"]: row for row in study.rows()}
        assert float(after["b"]["volume_mm3"]) == pytest.approx(6**3 * 0.95 * 1.05 * 1.1, abs=0.01)
        assert flags or [after[case] for case in ("a", "broken", "c")] == [
            before[case] for case in ("a", "broken", "c")
        ]
    (study.scans / "broken.nii.gz").unlink()
    study.infer(overlap=0.3, overwrite=True)
    assert {row["case"] for row in study.rows()} == set("abc")


def test_another_patients_mask_of_the_same_name_is_not_measured_into_a_result(study):
    study.infer()
    other = write_nifti(study.folder / "other/a.nii.gz", np.ones((9, 9, 9), np.uint8), make_affine((1, 1, 1)))
    with pytest.raises(UserError, match="another input"):
        study.measure(other)


def test_measuring_in_place_keeps_the_necks_of_unedited_cases(study):
    study.infer(report=True)
    before = study.files()
    study.draw(study.out / "a/mask.nii.gz", (10, 10, 5))
    study.measure()
    assert {path.parent.name for path, content in study.files().items() if before.get(path) != content} == {"a"}


def test_result_that_a_rerun_replaces_is_archived(study):
    study.infer()
    first = (study.out / "a/mask.nii.gz").read_bytes()
    study.add_scan("a", 7)
    study.infer()
    assert (
        zipfile.ZipFile(study.out / ".earlier/a/1.zip").read("mask.nii.gz")
        == first
        != (study.out / "a/mask.nii.gz").read_bytes()
    )


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_added_column_follows_its_lesion_through_reruns(study, delimiter):
    masks = study.folder / "masks"
    study.draw(masks / "007.nii.gz", (2, 2, 2), (20, 20, 20), (30, 4, 4))
    study.measure(masks)
    study.annotate({0: "-3,5", 1: "clipped; 2019", 2: "gone"}, delimiter)
    text = (study.out / "measurements.csv").read_bytes()
    (study.out / "measurements.csv").write_bytes(text.replace(b"\n007", b"\n7"))
    study.draw(masks / "007.nii.gz", (20, 20, 20), (2, 2, 2))
    succeeds(command(HEAD, "measurement", dataset_dir=masks, output_dir=study.out), study.folder)
    study.measure(masks)
    assert [(row["status"], row["lesion"], row["note"]) for row in study.rows()] == [
        ("done", "1", "clipped; 2019"),
        ("done", "2", "-3,5"),
        ("note", "", "gone"),
    ]
    assert not list(study.out.glob("*_edited_*"))


@pytest.mark.parametrize(
    ("name", "old", "new"), [("measurements.csv", "done", "checked"), ("index.html", "Cohort", "Mine")]
)
def test_other_change_to_a_table_or_page_is_kept_in_a_copy(study, name, old, new):
    study.infer()
    path = study.out / name
    path.write_text(edited := path.read_text().replace(old, new, 1))
    study.infer()
    assert path.with_stem(f"{path.stem}_edited_1").read_text() == edited != path.read_text()


def test_table_that_cannot_be_read_stops_the_run_before_it_starts(study):
    study.infer()
    (study.out / "measurements.csv").write_bytes("case,note\na,größer\n".encode("cp1252"))
    with pytest.raises(UserError, match="Save it as CSV UTF-8"):
        study.infer()


def test_second_run_cannot_enter_a_busy_folder(study):
    study.out.mkdir()
    with FileLock(study.out / ".lock"):
        words = command(HEAD, "inference", dataset_dir=study.scans, ckpt_dir=study.model, output_dir=study.out)
        assert "Another run is writing" in refusal(words, study.folder)
    assert not study.files()


def test_case_named_like_a_result_costs_only_itself(study):
    names = ["run.json", "Index.html", "a/report.html"]
    for name in names:
        study.add_scan(name, 0)
    with pytest.raises(UserError, match="3 of 6 cases failed"):
        study.infer()
    assert {row["case"] for row in study.rows() if "Rename its scan" in row["error"]} == set(names)
    assert len(read(study.out / "run.json")["cases"]) == 6


@pytest.mark.parametrize("name", ["./%x", "./$x", "./@x"])
def test_folder_whose_name_means_something_to_monai_stays_a_folder(study, name):
    study.scans.rename(study.folder / name)
    succeeds(
        command(HEAD, "inference", dataset_dir=name, ckpt_dir=study.model, output_dir=f"{name}#out", report=False),
        study.folder,
    )
    assert (study.folder / f"{name}#out/a/mask.nii.gz").exists()


@pytest.mark.parametrize("seed", range(5))
def test_no_sequence_of_runs_edits_and_interrupts_loses_work(study, seed, monkeypatch):
    rng, edits, notes = random.Random(seed), {}, set()
    (study.scans / "c.nii.gz").unlink()
    study.infer()
    for step in range(10):
        action = rng.choice(["infer", "infer", "measure", "measure", "edit", "note"])
        case = rng.choice("ab")
        if action == "edit":
            edits[case] = study.draw(study.out / case / "mask.nii.gz", (10 + step, 9, 9)).read_bytes()
        elif action == "note" and (free := [n for n, row in enumerate(study.rows()) if not row.get("note")]):
            study.annotate({rng.choice(free): f"note {step}"})
            notes.add(f"note {step}")
        elif action in ("infer", "measure"):
            flags = rng.choice([{}, {"overlap": rng.choice([0.2, 0.3])}, {"hu_offset": -1024}, {"hu_offset": 5000}])
            with suppress(UserError), interrupted(monkeypatch, rng.choice([-1, rng.randint(1, 12)])):
                study.infer(**flags) if action == "infer" else study.measure()
        assert {case: (study.out / case / "mask.nii.gz").read_bytes() for case in edits} == edits
        assert all((study.out / case / "automatic.nii.gz").is_file() for case in "ab")
        assert notes <= {row.get("note") for row in study.rows()}

    # Whatever went before, the folder can be brought up to date.
    study.infer()
    assert {row["case"] for row in study.rows() if row["mask_source"] == "corrected"} == edits.keys()
    study.measure()
    for case in "ab":
        listed = sum(float(row["volume_mm3"] or 0) for row in study.rows() if row["case"] == case)
        assert listed == pytest.approx(voxels(study.out / case / "mask.nii.gz").sum() * 0.95 * 1.05 * 1.1, abs=0.01)
