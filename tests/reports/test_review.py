"""The review score, from doubts, warnings and what the model said, and its way into the table."""

import shutil
from pathlib import Path

import pytest

from custom_components.errors import Notice
from custom_components.morphometry import Morphometry
from custom_components.morphometry.doubt import Doubt
from custom_components.reports.case.files import points_line
from custom_components.reports.case.score import review_score_of
from tests.io.writers import write_nifti
from tests.toys import AORTA, BOTH, HEAD, read, run, table, toy_scan

PLAIN = Notice("no_contrast", "Any words.")


def lesion(confidence, pointed=False):
    return {"number": 1, "confidence": confidence, "pointed": pointed, "point_ras_mm": [1, 2, 3]}


def test_doubts_add_up_like_chances_and_come_heaviest_first():
    review = review_score_of(
        Morphometry({}, doubts=[Doubt("a", 0.2, "A."), Doubt("b", 0.5, "B."), Doubt("c", 0.01, "")]), []
    )
    assert review.as_json() == {"review_score": 0.6, "review_reasons": ["B.", "A."], "review_codes": ["b", "a"]}


def test_a_warning_counts_by_its_code_and_a_task_may_weigh_it_less():
    assert (
        review_score_of(Morphometry({}), [Notice("simulation_only", "The scan shows no arterial contrast.")]).score == 0
    )
    assert review_score_of(Morphometry({}), [PLAIN]).score == 0.7
    assert review_score_of(Morphometry({}, doubts=[Doubt(PLAIN.code, 0.15, "")]), [PLAIN]).score == 0.15


def test_a_lesion_that_is_sure_or_pointed_at_or_from_no_model_raises_no_doubt():
    lesions = [lesion(0.99), lesion(0.3, pointed=True), lesion(None)]
    assert review_score_of(Morphometry({"lesions": lesions, "model_doubt": None}), []).score == 0


def test_the_models_doubts_are_all_named_and_count_once():
    mark = {"number": 1, "confidence": 0.4, "point_ras_mm": [0, 0, 0]}
    review = review_score_of(Morphometry({"lesions": [lesion(0.5)], "candidates": [mark], "model_doubt": 0.5}), [])
    assert {doubt.code for doubt in review.doubts} == {"low_confidence", "candidate", "model_doubt"}
    assert review.score == pytest.approx(review.doubts[0].weight, abs=0.001)


@pytest.mark.parametrize("bundle", BOTH)
def test_measuring_puts_a_spoiled_mask_before_its_original(bundle, tmp_path):
    hu, label, affine = toy_scan(bundle)
    spoiled = label.copy()
    spoiled[8:16, 10:20, 4:14] = 1
    for name, mask in (("a_right", label), ("b_wrong", spoiled)):
        write_nifti(tmp_path / f"masks/{name}.nii.gz", mask, affine)
        write_nifti(tmp_path / f"scans/{name}.nii.gz", hu, affine)
    out = tmp_path / "out"
    run(bundle, "measure", dataset_dir=tmp_path / "masks", image_dir=tmp_path / "scans", output_dir=out, report=False)
    rows = {row["case"]: row for row in table(out / "measurements.csv")}
    for name, row in rows.items():
        stored = read(out / name / "measurements.json")
        assert float(row["review_score"]) == stored["review_score"]
        assert row["review_reasons"] == " | ".join(stored["review_reasons"])
    assert float(rows["b_wrong"]["review_score"]) > float(rows["a_right"]["review_score"])
    assert {AORTA: "lumen", HEAD: "no neck"}[bundle] in rows["b_wrong"]["review_reasons"]
    index = (out / "index.html").read_text()
    assert index.index("b_wrong") < index.index("a_right") and index.count("data:image/webp") == 2
    assert "report.html" not in index


def test_measuring_a_models_masks_again_keeps_its_doubt_and_takes_points(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "releases/0.1.0.tar.xz", tmp_path, filter="data")
    scans, out, again = tmp_path / HEAD / "data/imagesTr", tmp_path / "out", tmp_path / "again"
    run(HEAD, "inference", dataset_dir=scans, ckpt_dir=tmp_path / HEAD / "model", output_dir=out, report=False)
    flags = {"dataset_dir": out, "image_dir": scans, "output_dir": again, "report": False}
    run(HEAD, "measure", **flags)
    first, second = (read(folder / "Smith_0/measurements.json") for folder in (out, again))
    assert first["lesions"][0]["confidence"] > 0.5 and first == second
    line = points_line("Smith_0", "not_aneurysm", first["lesions"][0]["point_ras_mm"])
    (tmp_path / "points.csv").write_text(f"case,kind,r_mm,a_mm,s_mm\n{line}\n")
    run(HEAD, "measure", **flags, points=tmp_path / "points.csv")
    assert len(read(again / "Smith_0/measurements.json")["lesions"]) == len(first["lesions"]) - 1
