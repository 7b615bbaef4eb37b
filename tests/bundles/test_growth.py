"""The growth command, on the results of measurement and of inference."""

import re
import shutil

import numpy as np
import pytest

from custom_components.errors import Fault, UserError
from custom_components.io import Volume, write_volume
from custom_components.workflows.growth import growth
from custom_components.workflows.simulate_study import simulate_study
from tests.io.writers import write_dicom_series
from tests.matching.patients import abdomen, head, posed, volume_mm3
from tests.results.study import save
from tests.toys import AORTA, HEAD, cli, read, refusal, run, succeeds, table

NAMED = "patient,from_case,to_case,years,target,from_mm,to_mm,mm_per_year,from_mm3,to_mm3,mm3_per_year"
PAIR = "first,p,2017-03-09\nsecond,p,2019-03-09"
YEARS = 730 / 365.25
VISITS = {
    "first": (1, 40, 0, 120, posed(), (2, 2, 2)),
    "second": (1, 45, -20, 150, posed((5, -4, 8), (20, 30, -200)), (-1.8, -1.8, 2.5)),
    "third": (1, 45.3, 10, 130, posed((-3, 0, 0), (0, 0, 77)), (2, 2, 2)),
    "stranger": (2, 40, 0, 120, posed(), (2, 2, 2)),
}


def measured(folder, bundle, volumes, **flags):
    for case, (scan, mask) in volumes.items():
        write_volume(folder / "scans" / f"{case}.nii.gz", scan)
        write_volume(folder / "masks" / f"{case}.nii.gz", mask)
    run(bundle, "measure", dataset_dir=folder / "masks", output_dir=folder / "out", **flags)
    return folder


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    volumes = {case: abdomen(*visit) for case, visit in VISITS.items()}
    return measured(tmp_path_factory.mktemp("study"), AORTA, volumes, report=False)


def visits(folder, rows):
    (folder / "visits.csv").write_text(f"case,patient,date\n{rows}\n", encoding="utf-8")
    return folder / "visits.csv"


def abdominal(folder):
    return [row for row in table(folder / "growth.csv") if row["target"] == "abdominal"]


def test_the_command_gives_each_successive_pair_and_no_date(study, tmp_path):
    listed = visits(tmp_path, f"third,p,2020-08-21\n{PAIR}\nstranger,alone,2017-03-09")
    flags = ["--visits", listed, "--output_dir", tmp_path / "d", "--image_dir", study / "scans"]
    log = succeeds(cli("growth", study / "out", *flags), tmp_path)
    assert "one visit only, and so not compared: alone" in log
    assert (tmp_path / "d/growth.csv").read_text().startswith(NAMED)
    one, two = abdominal(tmp_path / "d")
    assert [(row["from_case"], row["to_case"]) for row in (one, two)] == [("first", "second"), ("second", "third")]
    assert float(one["years"]) == pytest.approx(YEARS, abs=1e-3)
    assert float(one["mm_per_year"]) == pytest.approx(5 / YEARS, abs=0.3)
    added = volume_mm3(45, 0, 120) - volume_mm3(40, 0, 120)
    assert float(one["mm3_per_year"]) == pytest.approx(added / YEARS, rel=0.1)
    assert (one["within_scatter"], two["within_scatter"]) == ("False", "True")
    iliac = next(row for row in table(tmp_path / "d/growth.csv") if row["target"] == "left_iliac")
    assert iliac["from_mm"] == iliac["mm3_per_year"] == "" and "No iliac bifurcation" in iliac["reasons"]
    assert read(tmp_path / "d/growth.json")["format_version"] == 1
    texts = [log, *(path.read_text() for path in (tmp_path / "d").rglob("*") if path.is_file())]
    assert not any(re.search("2017-?03|2019-?03|2020-?08", text) for text in texts)


def test_a_pair_that_does_not_match_costs_only_itself(study, tmp_path):
    listed = visits(tmp_path, f"{PAIR}\nthird,q,2017-01-01\nstranger,q,2018-01-01")
    flags = ["--visits", listed, "--output_dir", tmp_path / "d", "--image_dir", study / "scans"]
    assert re.search(
        "q .third to stranger.* different patients", refusal(cli("growth", study / "out", *flags), tmp_path)
    )
    failed = table(tmp_path / "d/growth.csv")[-1]
    assert (failed["status"], failed["to_mm"]) == ("failed", "") and len(abdominal(tmp_path / "d")) == 1


@pytest.mark.parametrize(
    ("rows", "code", "message"),
    [
        ("first,p,\nsecond,p,2019-03-09", "no_date", "first has no date"),
        ("first,p,2019-03-09\nsecond,p,2019-03-09", "same_date", "first and second have the same date"),
        ("first,p,1919-03-09\nsecond,p,2019-03-09", "far_apart", "over 40 years apart"),
        ("frist,p,2017-03-09\nsecond,p,2019-03-09", "no_result", "no result for frist.* Did you mean first"),
    ],
)
def test_a_patients_problem_is_named_in_the_results(study, tmp_path, rows, code, message):
    with pytest.raises(UserError, match=message):
        growth(study / "out", visits(tmp_path, rows), tmp_path / "d")
    (pair,) = read(tmp_path / "d/growth.json")["pairs"]
    assert pair["error_code"] == code and "2019" not in pair["error"]


def test_dates_come_from_dicom_and_stay_out_of_the_results(study, tmp_path):
    for case, day in (("first", "20170309"), ("second", "20190309")):
        scan = abdomen(*VISITS[case])[0]
        write_dicom_series(tmp_path / "dicom" / case / "series", scan.array, scan.affine, StudyDate=day)
    growth(study / "out", visits(tmp_path, "second,p,\nfirst,p,"), tmp_path / "d", image_dir=tmp_path / "dicom")
    (row,) = abdominal(tmp_path / "d")
    assert row["from_case"] == "first" and float(row["years"]) == pytest.approx(YEARS, abs=1e-3)
    assert not any(re.search("20170309|SECRET", path.read_text()) for path in (tmp_path / "d").rglob("*.*"))


@pytest.mark.parametrize(
    ("rows", "codes"),
    [
        ("first,p,2019-03-09\nsecond,p,2017-03-09", ["dates_disagree"]),
        ("first,p,2017-03-09\nsecond,p,", ["mixed_dates"]),
        ("first,p,2017-03-09\nsecond,p,2019-03-09\nthird,p,", [None, "mixed_dates"]),
    ],
)
def test_typed_dates_must_fit_the_headers(study, tmp_path, rows, codes):
    for case, day in (("first", "21170309"), ("second", "21190309"), ("third", "21200309")):  # an anonymiser's
        scan = abdomen(*VISITS[case])[0]
        write_dicom_series(tmp_path / "dicom" / case, scan.array, scan.affine, StudyDate=day)
    with pytest.raises(UserError, match="typed date"):
        growth(study / "out", visits(tmp_path, rows), tmp_path / "d", image_dir=tmp_path / "dicom")
    pairs = read(tmp_path / "d/growth.json")["pairs"]
    assert [pair["error_code"] for pair in pairs] == codes and pairs[-1]["years"] is None


def test_a_rerun_keeps_a_persons_work_and_drops_old_pages(study, tmp_path):
    out = tmp_path / "d"
    growth(study / "out", visits(tmp_path, f"{PAIR}\nthird,gone,\nstranger,noted,"), out)
    header, *rows = (out / "growth.csv").read_text().splitlines()
    (out / "growth.csv").write_text("\n".join([f"{header},reader", *(f"{row},{n}" for n, row in enumerate(rows))]))
    for name in ("p", "noted"):
        (out / f"patients/{name}.html").write_text("mine")
    growth(study / "out", visits(tmp_path, PAIR), out)
    assert abdominal(out)[0]["reader"] == "1"
    assert {path.name: path.read_text() == "mine" for path in (out / "patients").iterdir()} == {
        "p.html": False,
        "p_edited_1.html": True,
        "noted.html": True,
    }


def test_a_file_that_no_run_wrote_is_not_replaced(study, tmp_path):
    (tmp_path / "growth.html").write_text("mine")
    with pytest.raises(UserError, match="no run wrote") as error:
        growth(study / "out", visits(tmp_path, PAIR), tmp_path)
    assert error.value.code == Fault.PROTECTED and (tmp_path / "growth.html").read_text() == "mine"


def test_what_is_no_study_is_refused(study, tmp_path):
    with pytest.raises(UserError, match="holds no results"):
        growth(study / "scans", visits(tmp_path, PAIR), tmp_path / "d")
    with pytest.raises(UserError, match="No patient has two visits"):
        growth(study / "out", visits(tmp_path, "first,p,\nsecond,q,"), tmp_path / "d")


@pytest.fixture(scope="module")
def inferred(trained, tmp_path_factory):
    """With fat around the tube, as the toy model would mark the texture."""
    folder = tmp_path_factory.mktemp("inferred")
    for case in ("first", "second"):
        scan, mask = abdomen(*VISITS[case])
        in_fat = np.where(mask.array, scan.array, scan.array // 8 - 90)
        write_volume(folder / f"scans/{case}.nii.gz", Volume(in_fat, scan.affine))
    flags = {"ckpt_dir": trained(AORTA)[1], "check_anatomy": False, "report": False}
    run(AORTA, "inference", dataset_dir=folder / "scans", output_dir=folder / "out", **flags)
    return folder


def test_the_mask_that_counts_is_the_one_that_the_user_meant_last(inferred, tmp_path):
    out = shutil.copytree(inferred / "out", tmp_path / "out")
    own, elsewhere = out / "second/mask.nii.gz", tmp_path / "masks/second.nii.gz"

    def correct(path, widest_mm):
        write_volume(path, abdomen(1, widest_mm, *VISITS["second"][2:])[1])

    def later():
        growth(out, visits(tmp_path, PAIR), tmp_path / "d")
        (pair,) = read(tmp_path / "d/growth.json")["pairs"]
        return pair["targets"][1]["to_mm"], {"measured_afresh"} & set(pair["warning_codes"])

    assert later() == (read(out / "second/measurements.json")["aneurysm"]["max_diameter_mm"], set())
    correct(own, 48)
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    assert later() == (pytest.approx(48, abs=0.7), {"measured_afresh"})
    assert before == {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    run(AORTA, "measure", dataset_dir=own, output_dir=out, report=False)
    assert later() == (pytest.approx(48, abs=0.7), set())
    correct(own, 42)
    assert later() == (pytest.approx(42, abs=0.7), {"measured_afresh"})
    correct(elsewhere, 38)
    with pytest.raises(UserError, match="different corrections"):
        run(AORTA, "measure", dataset_dir=elsewhere, output_dir=out, report=False)
    own.unlink()
    run(AORTA, "measure", dataset_dir=elsewhere, output_dir=out, report=False)
    assert later() == (pytest.approx(38, abs=0.7), set())
    assert "not made by the same model" in abdominal(tmp_path / "d")[0]["warnings"]


def test_growth_takes_a_correction_of_any_name_and_leaves_an_excluded_visit_out(study, tmp_path):
    out = tmp_path / "out"
    run(AORTA, "measure", dataset_dir=study / "masks", image_dir=study / "scans", output_dir=out, report=False)
    corrected = abdomen(1, 48, *VISITS["third"][2:])[1]
    save(out / "third/mask.seg.nrrd", corrected.array, corrected.affine)
    (out / "second/review.json").write_text('{"verdict": "excluded"}')
    growth(out, visits(tmp_path, f"{PAIR}\nthird,p,2020-08-21"), tmp_path / "d")
    (row,) = abdominal(tmp_path / "d")
    assert (row["from_case"], row["to_case"]) == ("first", "third")
    assert float(row["change_mm"]) == pytest.approx(8, abs=0.7) and "no_scan" not in str(
        read(tmp_path / "d/growth.json")
    )


def test_another_scan_under_a_cases_name_is_refused(inferred, study, tmp_path):
    scans = shutil.copytree(inferred / "scans", tmp_path / "scans")
    shutil.copy(study / "scans/third.nii.gz", scans / "second.nii.gz")
    with pytest.raises(UserError, match="is not the scan that the result of second"):
        growth(inferred / "out", visits(tmp_path, PAIR), tmp_path / "d", image_dir=scans)


def test_heads_need_their_scans_and_name_new_and_vanished_lesions(tmp_path):
    grown, gone, new, nodded = (-10, 0, 8), (10, 0, 8), (0, 6, -8), posed((15, 0, -8), (0, 50, 90))
    volumes = {
        "first": head(1, {grown: 6, gone: 4}, posed(), (0.8, 0.8, 0.8)),
        "second": head(1, {grown: 8, new: 5}, nodded, (0.7, 0.7, 1.0)),
        "third": head(1, {}, posed(), (1, 1, 1)),
        "fourth": head(1, {}, nodded, (1, 1, 1)),
    }
    measured(tmp_path, HEAD, volumes, report=False)
    listed = visits(tmp_path, f"{PAIR}\nthird,q,2020-01-01\nfourth,q,2021-01-01")
    with pytest.raises(UserError, match="--image_dir"):
        growth(tmp_path / "out", listed, tmp_path / "d")
    growth(tmp_path / "out", listed, tmp_path / "d", image_dir=tmp_path / "scans")
    rows = table(tmp_path / "d/growth.csv")
    found = [(row["target"], row["status"]) for row in rows]
    assert found == [("lesion_1", "compared"), ("lesion_2", "vanished"), ("lesion_3", "new"), ("", "no_lesions")]
    assert float(rows[0]["mm_per_year"]) == pytest.approx(2 / YEARS, abs=0.25)
    assert rows[1]["to_mm"] == rows[1]["mm_per_year"] == rows[2]["from_mm3"] == ""


def test_a_simulated_study_grows_by_what_it_says(tmp_path):
    succeeds(cli("simulate_study", tmp_path / "study", "--patients", 1, "--seed", 1), tmp_path)
    run(AORTA, "measure", dataset_dir=tmp_path / "study/labels", output_dir=tmp_path / "out", report=False)
    growth(tmp_path / "out", tmp_path / "study/visits.csv", tmp_path / "d")
    true_mm = float(table(tmp_path / "study/truth.csv")[0]["change_mm"])
    assert true_mm > 2 and float(abdominal(tmp_path / "d")[0]["change_mm"]) == pytest.approx(true_mm, abs=0.7)
    with pytest.raises(UserError, match="not empty"):
        simulate_study(tmp_path / "study", patients=1, seed=0)
