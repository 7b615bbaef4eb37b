"""What release 0.2.0 stored still opens, with its edits. ``make_0_2_0.py`` made the files with that release's code."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from custom_components.workflows.update import update
from tests.releases.make_0_2_0 import CASES, shrunken
from tests.results.study import Study, save
from tests.toys import AORTA, BOTH, HEAD, read, table, train, voxels

VOLUME = {HEAD: "volume_mm3", AORTA: "aneurysm_volume_mm3"}
EDITS = {"measured_edit": 1, "unmeasured_edit": 2, "elsewhere": 5}


@pytest.fixture(params=BOTH)
def study(request, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("0.2.0.tar.xz"), tmp_path, filter="data")
    study = Study(tmp_path / request.param, tmp_path / request.param / "model", "", request.param)
    study.out = study.folder / "results"
    return study


def assert_whole(study, before):
    rows = {row["case"]: row for row in study.rows()}
    assert rows.keys() == set(CASES) and {row["status"] for row in rows.values()} == {"done"}
    for case, seed in EDITS.items():
        label, affine = shrunken(study.bundle, seed)
        expected = np.count_nonzero(label) * abs(np.linalg.det(affine))
        assert float(rows[case][VOLUME[study.bundle]]) == pytest.approx(expected, abs=0.01)
    assert rows["plain"]["remark"] == "seen twice"
    for case in ("pointed", "pointed_later"):
        if study.bundle == HEAD:
            assert rows[case]["lesion_count"] == before[case]["lesion_count"] == "0"
        else:
            assert rows[case]["lowest_renal_source"] == before[case]["lowest_renal_source"]
            assert float(rows[case]["aneurysm_length_mm"]) == pytest.approx(
                float(before[case]["aneurysm_length_mm"]), abs=0.5
            )
    return rows


def test_folder_opens_whole_through_updates_and_a_new_segmentation(study):
    before = {row["case"]: row for row in study.rows()}
    automatic = voxels(study.out / "plain/mask.nii.gz")
    for step in (study.update, lambda: update(study.out, image_dir=study.scans), study.infer, study.update):
        step()
        rows = assert_whole(study, before)
        assert {case for case in rows if rows[case]["mask_source"] == "corrected"} == EDITS.keys()
        assert (voxels(study.out / "plain/automatic.nii.gz") != automatic).sum() <= 0.002 * automatic.sum()
    assert not list(study.out.glob("*_edited_*")) and not list(study.out.glob("[!.]*/.*"))


def test_segmenting_first_loses_nothing_either(study):
    before = {row["case"]: row for row in study.rows()}
    study.infer(overwrite=True)
    assert_whole(study, before)
    study.measure(save(study.folder / "corrected/elsewhere.nii.gz", *shrunken(study.bundle, 5)))
    assert np.array_equal(voxels(study.out / "elsewhere/mask.nii.gz"), shrunken(study.bundle, 5)[0])


def test_copy_without_its_hidden_files_keeps_every_mask(study):
    study.out = shutil.copytree(study.out, study.folder / "copy", ignore=shutil.ignore_patterns(".*"))
    study.infer()
    assert [row["case"] for row in table(study.out / "measurements.csv")] == sorted(CASES)
    for case in ("measured_edit", "unmeasured_edit"):
        assert np.array_equal(voxels(study.out / case / "mask.nii.gz"), shrunken(study.bundle, EDITS[case])[0])
        assert study.row(case)["mask_source"] == "given"


def test_added_column_that_is_named_like_a_new_one_stays(study):
    path = study.out / "measurements.csv"
    path.write_bytes(path.read_bytes().replace(b",remark", b",Verdict"))
    for _ in range(2):
        study.update()
        assert (study.row("plain")["verdict"], study.row("plain")["Verdict (added)"]) == ("", "seen twice")


def test_stopped_run_continues(study):
    before = read(study.model / "run.json")
    flags = {"epochs": 8, "patches_per_scan": 24, "width": 2, "learning_rate": 0.02}
    record = train(study.bundle, study.folder / "data", study.model, **flags)
    assert (record["resumed_from_epoch"], record["epochs_done"]) == (6, 8)
    assert record["history"][:6] == before["history"]
