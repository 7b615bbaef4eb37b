"""A person's points, range, verdict and corrections stay with their case, and every output follows them."""

import shutil
import zipfile

import numpy as np
import pydicom
import pytest

from custom_components.errors import UserError
from custom_components.io import read_mask, source_of
from custom_components.io.layouts.label_files import label_of
from tests.io.writers import write_dicom_series, write_nifti
from tests.results.study import FORMS, VOXEL_MM3, Study, cubes, sac_of, save
from tests.toys import AORTA, HEAD, read, run, table, toy_scan, voxels

CUBE = (10, 10, 5)


def test_points_outlast_a_run_without_the_flag_and_another_model(study):
    study.infer(points=study.points(("a", "not_aneurysm", sac_of(0)), ("b", "aneurysm", sac_of(1))))
    for step in (study.infer, study.update, study.measure, lambda: study.infer(overlap=0.3, overwrite=True)):
        step()
        assert [(row["lesion_count"], row["pointed"]) for row in study.rows()] == [("0", ""), ("1", "True")]
        assert {row["mask_source"] for row in study.rows()} == {"pointed"}
        assert voxels(study.out / "a/automatic.nii.gz").any() and not voxels(study.out / "a/mask.nii.gz").any()
    study.decide("a", points=[])
    study.update()
    assert np.array_equal(voxels(study.out / "a/mask.nii.gz"), voxels(study.out / "a/automatic.nii.gz"))
    assert study.row("a")["mask_source"] == "automatic"


def test_a_file_of_points_replaces_its_own_and_adds_to_the_others(study):
    def kinds():
        return [(one["kind"], one["ras_mm"]) for one in read(study.out / "a/review.json")["points"]]

    first, moved, other = ([r, *sac_of(0)[1:]] for r in (sac_of(0)[0] - 12, sac_of(0)[0] + 12, sac_of(0)[0]))
    study.infer(points=study.points(("a", "not_aneurysm", first)))
    study.infer(points=study.points(("a", "aneurysm", other), name="more.csv"))
    study.infer(points=study.points(("a", "not_aneurysm", moved)))
    assert kinds() == [("aneurysm", other), ("not_aneurysm", moved)]


def test_outline_stays_when_its_model_has_gone(trained, tmp_path):
    study = Study(tmp_path, shutil.copytree(trained(HEAD)[1], tmp_path / "model"), "a")
    study.infer(min_confidence=1, points=study.points(("a", "aneurysm", sac_of(0))))
    outlined = voxels(study.out / "a/mask.nii.gz")
    shutil.rmtree(study.model)
    (study.out / "a/mask.nii.gz").unlink()
    study.update()
    assert outlined.any() and np.array_equal(voxels(study.out / "a/mask.nii.gz"), outlined)


def test_landmark_and_range_outlast_a_run_without_their_flags(trained, tmp_path):
    study, affine = Study(tmp_path, trained(AORTA)[1], "a", AORTA), toy_scan(AORTA)[2]
    level = (affine @ [*np.argwhere(toy_scan(AORTA)[1] == 1).mean(0), 1])[:3] + np.array([0, 0, 12])
    study.infer(points=study.points(("a", "renal", level)), z_range_mm=[120, 160])
    before = study.values("a")
    assert before["landmarks"]["lowest_renal"]["source"] == "given"
    assert before["aneurysm"]["length_mm"] == pytest.approx(40, abs=1.5)
    for step in (study.infer, study.measure, lambda: study.infer(overwrite=True)):
        step()
        assert study.values("a") == before


@pytest.mark.parametrize("name", FORMS)
def test_correction_counts_under_any_name_and_is_a_success(study, name):
    automatic = voxels(study.out / "a/mask.nii.gz")
    study.draw(study.out / "a" / name, CUBE)
    write_nifti(study.out / "a/ct.nii.gz", *toy_scan(HEAD)[::2])  # Slicer saves the scan too
    study.add_scan("new", 9)
    for step in (study.measure, study.infer, lambda: study.infer(overlap=0.3, overwrite=True), study.update):
        step()
        assert (study.voxels_listed("a"), study.row("a")["mask_source"]) == (216, "corrected")
        assert np.array_equal(voxels(study.out / "a/mask.nii.gz"), cubes(CUBE))
        assert {row["case"] for row in study.rows()} <= {"a", "b", "new"} and study.values("a")["model"] is None
        assert (voxels(study.out / "a/automatic.nii.gz") != automatic).sum() < 0.1 * automatic.sum()
    next(path for path in (study.out / "a" / name, *study.out.glob("a/automatic_*"))[::-1]).unlink()
    study.update()
    assert study.row("a")["mask_source"] == "automatic" and study.values("a")["model"]


def test_mask_that_is_only_saved_again_is_no_correction(study):
    for name in FORMS[:3]:
        save(study.out / "a" / name, voxels(study.out / "a/automatic.nii.gz"))
    study.update()
    assert study.row("a")["mask_source"] == "automatic"


@pytest.mark.parametrize("name", ["b.nii.gz", "b_corrected.seg.nrrd"])
def test_correction_from_elsewhere_is_kept_in_the_case(study, name):
    for corners, count in (([CUBE], 216), ([CUBE, (20, 20, 20)], 341)):
        study.measure(study.draw(study.folder / "elsewhere" / name, *corners))
        assert study.voxels_listed("b") == count
    shutil.rmtree(study.folder / "elsewhere")
    for step in (study.measure, study.infer, study.update):
        step()
        assert (study.voxels_listed("b"), study.row("b")["mask_source"]) == (341, "corrected")
    study.draw(study.out / "b/mask.nii.gz", (12, 11, 9))  # an edit of the current mask goes on from it
    study.update()
    assert study.voxels_listed("b") == 216


@pytest.mark.parametrize("first", ["mask.nii.gz", "mask.seg.nrrd"])
@pytest.mark.parametrize("second", ["out/a/mask_corrected.nii.gz", "elsewhere/a.nii.gz"])
def test_two_different_corrections_are_refused_by_name(study, first, second):
    kept = study.draw(study.out / "a" / first, CUBE).read_bytes()
    study.update()
    other = study.draw(study.folder / second, (20, 20, 20))
    with pytest.raises(UserError, match="different corrections") as error:
        study.measure(other)
    assert first in str(error.value) and other.name in str(error.value)
    assert (study.out / "a" / first).read_bytes() == kept
    if other.is_relative_to(study.out):
        assert study.row("a")["status"] == "failed" and not (study.out / "a/measurements.json").exists()
    study.measure(study.draw(other, CUBE))
    assert study.voxels_listed("a") == 216


def test_later_of_a_point_and_a_correction_wins(study):
    sac = toy_scan(HEAD, 0)[1]
    study.infer(points=study.points(("a", "not_aneurysm", sac_of(0))))
    save(study.out / "a/mask.nii.gz", sac | cubes(CUBE))
    study.update()
    assert study.voxels_listed("a") == sac.sum() + 216 and "point_overruled" in study.values("a")["warning_codes"]
    corner = (toy_scan(HEAD)[2] @ [12, 12, 7, 1])[:3]
    study.measure(points=study.points(("a", "not_aneurysm", corner), name="later.csv"))
    study.infer()
    assert np.array_equal(voxels(study.out / "a/mask.nii.gz"), sac) and study.voxels_listed("a") == sac.sum()
    assert np.array_equal(voxels(study.out / "a/corrected.nii.gz"), sac | cubes(CUBE))


def test_measuring_one_case_leaves_no_other_row_stale(study):
    study.add_scan("c", 2)
    study.infer()
    automatic = study.voxels_listed("c")
    study.draw(study.out / "b/mask.nii.gz", CUBE, (20, 20, 20))
    (study.out / "c/mask.nii.gz").unlink()
    study.measure(study.draw(study.out / "a/mask.nii.gz", CUBE))
    assert [study.voxels_listed(case) for case in "abc"] == [216, 341, automatic]
    assert voxels(study.out / "c/mask.nii.gz").sum() == automatic


def test_verdict_keeps_its_mask_under_a_new_model_and_lapses_with_an_edit(study):
    study.decide("a", verdict="accepted", reviewer="=AB", note="<b>fine</b>")
    study.infer(report=True)
    accepted = voxels(study.out / "a/mask.nii.gz")
    study.infer(min_confidence=1, report=True)
    assert [(row["verdict"], row["reviewer"], row["lesion_count"]) for row in study.rows()] == [
        ("accepted", "'=AB", "1"),
        ("", "", "0"),
    ]
    assert np.array_equal(voxels(study.out / "a/mask.nii.gz"), accepted)
    assert "&lt;b&gt;fine" in (study.out / "a/report.html").read_text() and study.values("a")["verdict"] == "accepted"
    study.draw(study.out / "a/mask.seg.nrrd", CUBE)
    study.update()
    assert study.row("a")["verdict"] == "" and "Accepted" not in (study.out / "a/report.html").read_text()
    (study.out / "a/mask.seg.nrrd").unlink()
    study.update()
    assert study.row("a")["verdict"] == "accepted"


@pytest.mark.parametrize("lost", ["mask.nii.gz", "measurements.json", "case.json"])
def test_accepted_mask_outlasts_a_lost_file_and_a_new_model(study, lost):
    study.decide("a", verdict="accepted")
    study.draw(study.out / "b/mask.seg.nrrd", CUBE)
    study.update()
    accepted = voxels(study.out / "a/mask.nii.gz")
    for case in "ab":
        (study.out / case / lost).unlink()
    study.infer(min_confidence=1)
    assert np.array_equal(voxels(study.out / "a/mask.nii.gz"), accepted) and study.row("a")["verdict"] == "accepted"
    assert study.voxels_listed("b") == 216


@pytest.mark.parametrize(
    ("content", "cause"),
    [({"verdcit": "accepted"}, "Did you mean verdict"), ({"verdict": "ok"}, "accepted"), ({"points": [3]}, "ras_mm")],
)
def test_mistake_in_a_review_fails_its_case_and_stays_as_typed(study, content, cause):
    study.decide("a", **content)
    typed = (study.out / "a/review.json").read_bytes()
    with pytest.raises(UserError, match=f"(?s)1 of 2 cases failed.*{cause}"):
        study.infer()
    assert (study.out / "a/review.json").read_bytes() == typed and study.row("a")["status"] == "failed"


def test_copy_without_hidden_files_is_whole_and_finds_its_scans(study, tmp_path_factory):
    study.draw(study.out / "a/mask.seg.nrrd", CUBE)
    study.update()
    before = [row | {"note": note} for row, note in zip(study.rows(), ("seen", ""), strict=True)]
    study.annotate({0: "seen"})
    copy = Study(tmp_path_factory.mktemp("copy") / "study", study.model, "")
    shutil.copytree(study.folder, copy.folder, ignore=shutil.ignore_patterns(".*"))
    shutil.rmtree(study.folder)
    copy.infer()
    assert copy.rows() == before and all(case["reused"] for case in read(copy.out / "run.json")["cases"])
    save(copy.out / "b/mask.seg.nrrd", toy_scan(HEAD, 1)[1] | cubes(CUBE))
    copy.update()
    assert copy.row("b")["neck_diameter_mm"] and not list(copy.out.glob("*_edited_*"))


def test_backup_of_a_cases_folder_is_no_second_patient(study):
    for name in ("a - Copy", "a (2)", "a_backup"):
        shutil.copytree(study.out / "a", study.out / name)
    before = study.files()
    for step in (study.update, study.infer, lambda: study.measure(report=False)):
        step()
        assert [row["case"] for row in study.rows()] == ["a", "b"] and study.files() == before


def test_correction_that_lost_a_segment_says_so(tmp_path):
    study, (_, label, affine) = Study(tmp_path, None, "", AORTA), toy_scan(AORTA)
    study.measure(save(tmp_path / "a.nii.gz", label, affine), report=False)
    save(study.out / "a/Segmentation.seg.nrrd", label * (label == 1), affine)
    study.update()
    removed_ml = np.count_nonzero(label == 2) * abs(np.linalg.det(affine)) / 1000
    assert f"no thrombus, and the mask before it had {removed_ml:.0f} mL" in study.row("a")["warnings"]
    assert study.values("a")["review_score"] >= 0.5


def test_review_follows_a_renamed_scan(study):
    study.draw(study.out / "a/mask.seg.nrrd", CUBE)
    (study.scans / "a.nii.gz").rename(study.scans / "p 1.nii.gz")
    study.update()  # it finds the scan under its new name
    assert "no_scan" not in study.values("a")["warning_codes"]
    study.add_scan("a", 7)
    study.infer()
    assert [(row["case"], row["mask_source"]) for row in study.rows()] == [
        ("a", "automatic"),
        ("b", "automatic"),
        ("p 1", "corrected"),
    ]
    assert study.values("p 1")["case"] == "p 1"


def test_reviewed_case_is_not_taken_over_by_another_scan(study):
    drawn = study.draw(study.out / "a/mask.seg.nrrd", CUBE).read_bytes()
    write_nifti(study.scans / "a.nii.gz", toy_scan(HEAD, 0)[0].astype(np.float32), toy_scan(HEAD)[2])
    study.infer()  # the same voxels in another file
    study.add_scan("a", 7)
    for step, cause in ((study.update, "has changed"), (study.infer, "a person's review")):
        with pytest.raises(UserError, match=cause):
            step()
        assert study.row("a")["status"] == "failed" and (study.out / "a/mask.seg.nrrd").read_bytes() == drawn
    study.infer(overwrite=True)
    assert drawn in [
        zipfile.ZipFile(path).read(name)
        for path in study.out.glob(".earlier/a/*")
        for name in zipfile.ZipFile(path).namelist()
    ]
    assert study.row("a")["mask_source"] == "automatic"


def test_scans_that_have_moved_are_asked_for_and_then_remembered(study):
    moved = study.scans.rename(study.folder / "Doe_Jane")
    study.update()  # nothing has changed, so no scan is needed
    save(study.out / "a/mask.nii.gz", toy_scan(HEAD, 0)[1] | cubes(CUBE))
    with pytest.raises(UserError, match="--image_dir"):
        study.update()
    study.update(image_dir=moved)
    save(study.out / "b/mask.nii.gz", toy_scan(HEAD, 1)[1] | cubes(CUBE))
    (moved / "broken.nii.gz").write_bytes(b"")
    with pytest.raises(UserError, match="Doe_Jane"):
        study.infer(dataset_dir=moved)
    assert study.row("a")["neck_diameter_mm"] and study.row("b")["neck_diameter_mm"]
    assert [path.name for path in study.out.rglob("*.*") if path.is_file() and b"Doe_Jane" in path.read_bytes()] == [
        "sources.json"
    ]


def test_dicom_files_follow_a_correction(trained, tmp_path):
    pytest.importorskip("highdicom")
    study = Study(tmp_path, trained(HEAD)[1], "")
    write_dicom_series(study.scans / "a", *toy_scan(HEAD)[::2])
    study.infer(dicom_seg=True, dicom_sr=True)
    study.draw(study.out / "a/mask.seg.nrrd", CUBE)
    study.measure()
    grid = read_mask(source_of(study.out / "a/mask.nii.gz"), labels={1: "aneurysm"})
    seg = read_mask(label_of(study.out / "a/segmentation.dcm"), labels={1: "aneurysm"}, like=grid)
    assert np.array_equal(seg.array, cubes(CUBE))
    assert pydicom.dcmread(study.out / "a/segmentation.dcm").SegmentSequence[0].SegmentAlgorithmType != "AUTOMATIC"
    numbers = [
        one.value
        for one in pydicom.dcmread(study.out / "a/measurements.dcm").iterall()
        if one.keyword == "NumericValue"
    ]
    assert pytest.approx(216 * VOXEL_MM3, abs=0.01) in list(map(float, numbers))


def test_another_folder_takes_a_case_with_its_review(study):
    study.draw(study.out / "a/mask.seg.nrrd", CUBE)
    for corners, count in (([CUBE], 216), ([CUBE, (20, 20, 20)], 341)):
        study.draw(study.out / "a/mask.seg.nrrd", *corners)
        run(HEAD, "measure", dataset_dir=study.out, output_dir=study.folder / "second", report=False)
        rows = table(study.folder / "second/measurements.csv")
        assert sum(float(row["volume_mm3"]) for row in rows if row["case"] == "a") == pytest.approx(
            count * VOXEL_MM3, abs=0.01
        )
        assert {(row["case"], row["mask_source"]) for row in rows} == {("a", "corrected"), ("b", "automatic")}


def test_evaluation_scores_the_models_mask_and_never_a_review(trained, tmp_path):
    data, model = trained(HEAD)
    flags = {"dataset_dir": data, "ckpt_dir": model, "output_dir": tmp_path, "split": "test", "report": False}
    run(HEAD, "evaluate", **flags)
    (before,) = table(tmp_path / "metrics.csv")
    save(tmp_path / before["case"] / "mask.nii.gz", cubes(CUBE))
    run(HEAD, "evaluate", **flags)
    assert table(tmp_path / "metrics.csv") == [before] and float(before["dice"]) > 0.5


def test_aorta_point_changes_the_current_mask_and_not_the_models_own(trained, tmp_path):
    study = Study(tmp_path, trained(AORTA)[1], "", AORTA)
    hu, label, affine = toy_scan(AORTA)
    short = np.where((np.arange(hu.shape[2]) > 22) & (label > 0), 35, hu).astype(np.int16)
    write_nifti(study.scans / "a.nii.gz", np.concatenate([hu, short]), affine)
    study.infer(check_anatomy=False)
    automatic = voxels(study.out / "a/automatic.nii.gz")
    place = (affine @ [*np.argwhere(label[..., :20] == 1).mean(0) + np.array([len(hu), 0, 0]), 1])[:3]
    study.decide("a", points=[{"kind": "aorta", "ras_mm": place.tolist()}])
    for step in (study.update, lambda: study.infer(check_anatomy=False, overwrite=True)):
        step()
        mask = voxels(study.out / "a/mask.nii.gz")
        assert mask[len(hu) :].any() and not mask[: len(hu)].any() and not automatic[len(hu) :].any()
        assert np.array_equal(voxels(study.out / "a/automatic.nii.gz"), automatic)
