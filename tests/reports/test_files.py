"""JSON, STL and CSV, read back."""

import codecs
import csv
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import trimesh

from custom_components.errors import Notice
from custom_components.io.atomic import write_json
from custom_components.io.volume import Volume
from custom_components.reports.case.stl import write_surfaces
from custom_components.reports.tables import write_csv
from custom_components.reports.written import Written
from tests.reports.writing import write_case, write_cohort
from tests.toys import TASKS


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def with_mask(result, array, **changes):
    measured = TASKS[result.bundle].describe(result.name, Volume(array, result.mask.affine), None)
    return replace(measured, scan=result.scan, **changes)


def cohort(folder, *results, failed=()):
    for result in results:
        write_json(folder / result.name / "measurements.json", result.as_json())
    cases = [{"case": result.name, "status": "done", "error": None} for result in results]
    cases += [{"case": name, "status": "failed", "error": "It is truncated."} for name in failed]
    write_cohort(folder, results[0].bundle, cases)
    return read_csv(folder / "measurements.csv")


def test_a_case_without_its_scan_has_every_file(aorta, tmp_path):
    write_case(tmp_path, replace(aorta, scan=None, model=None, mask_source="given"))
    names = {path.name for path in tmp_path.glob("[!.]*")}
    assert names == {"measurements.json", "report.html", "thumbnail.webp", *TASKS[aorta.bundle].geometry_files} - {
        "lumen_flow.stl"
    }
    content = json.loads((tmp_path / "measurements.json").read_text())
    head = {"format_version": 3, "case": "aorta", "bundle": "aaa_cacunet", "finding": "a sac", "model": None}
    head |= {"mask_source": "given", "verdict": None, "reviewer": None, "review_note": None}
    said = {"warnings": aorta.warnings, "warning_codes": ["test"], "notes": aorta.morphometry.notes}
    said |= {"note_codes": ["no_bifurcation"], **aorta.review_score.as_json()}
    assert content == {**head, **said, **aorta.morphometry.values}
    assert "No model was run" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("bundle", ["aorta", "lesions"])
@pytest.mark.parametrize("voxels", [0, 1])
def test_a_mask_with_nothing_to_measure_shows_the_given_finding(bundle, voxels, request, tmp_path):
    result = request.getfixturevalue(bundle)
    array = np.zeros_like(result.mask.array)
    array[5, 5, 5] = 2 * voxels
    write_case(tmp_path, with_mask(result, array, finding="no arterial contrast"))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "no arterial contrast" in page and "no aneurysm" not in page.lower()
    assert not list(tmp_path.glob("*.stl"))


def test_an_stl_is_closed_in_ras_and_says_so(lesions, tmp_path):
    write_surfaces(tmp_path, lesions.morphometry.surfaces)
    header = (tmp_path / "lesion_1.stl").read_bytes()[:80]
    assert b"SPACE=RAS" in header and not header.startswith(b"solid")
    mesh = trimesh.load(tmp_path / "lesion_1.stl")
    assert mesh.is_watertight and mesh.volume > 0
    assert mesh.center_mass == pytest.approx((8, 0, 5), abs=0.3)


def test_a_cohort_has_a_row_per_lesion_empty_scan_and_failure(lesions, tmp_path):
    empty = with_mask(
        lesions, np.zeros_like(lesions.mask.array), name="a/患者 1", warnings=[Notice("1", "One."), Notice("2", "Two.")]
    )
    rows = cohort(tmp_path, lesions, empty, failed=["broken"])
    assert [(row["case"], row["status"], row["lesion_count"], row["lesion"]) for row in rows] == [
        ("head", "done", "2", "1"),
        ("head", "done", "2", "2"),
        ("a/患者 1", "done", "0", ""),
        ("broken", "failed", "", ""),
    ]
    assert float(rows[1]["centroid_r_mm"]) == pytest.approx(-8, abs=0.3)
    assert float(rows[0]["neck_diameter_mm"]) == lesions.morphometry.values["lesions"][0]["neck_diameter_mm"]
    assert (rows[2]["warnings"], rows[3]["error"]) == ("One. | Two.", "It is truncated.")


def test_an_aorta_row_carries_its_flags_and_reasons(aorta, tmp_path):
    (row,) = cohort(tmp_path, aorta)
    assert float(row["aneurysm_max_diameter_mm"]) == aorta.morphometry.values["aneurysm"]["max_diameter_mm"]
    assert (row["bifurcation_found"], row["aneurysm_max_diameter_above_bifurcation_mm"]) == ("False", "")
    (columns,) = (part for part in row["reasons"].split(" | ") if ": No iliac bifurcation" in part)
    assert "lumen_max_diameter_above_bifurcation_mm" in columns


@pytest.mark.parametrize("content", ["{", "[]", '{"format_version": 1, "bundle": "uia_mtmu"}'])
def test_an_unusable_result_is_listed_as_failed(content, tmp_path):
    (tmp_path / "case").mkdir()
    (tmp_path / "case" / "measurements.json").write_text(content)
    write_cohort(tmp_path, "aaa_cacunet", [{"case": "case", "status": "done", "error": None}])
    (row,) = read_csv(tmp_path / "measurements.csv")
    assert row["status"] == "failed" and "measurements.json" in row["error"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", "  =1", "＝1"])
def test_text_that_a_spreadsheet_would_run_is_inert(text, tmp_path):
    write_csv(tmp_path / "table.csv", [{"case": text}], ["case"])
    assert read_csv(tmp_path / "table.csv") == [{"case": f"'{text}"}]


def test_numbers_stay_numbers_and_gaps_stay_empty(tmp_path):
    row = {"a": -1.5, "b": np.float32(-2), "c": None, "d": float("nan"), "e": 'é, "x"', "ignored": 1}
    write_csv(tmp_path / "table.csv", [row], list("abcdef"))
    assert (tmp_path / "table.csv").read_bytes() == 'a,b,c,d,e,f\n-1.5,-2.0,,,"é, ""x""",\n'.encode("utf-8-sig")


@pytest.mark.parametrize(("case", "start"), [("Muller", b"case"), ("Müller", codecs.BOM_UTF8 + b"case")])
def test_only_a_table_with_accents_is_marked_for_excel_and_the_mark_is_no_edit(case, start, tmp_path):
    for size in (1, 2):
        Written(tmp_path).update_table("table.csv", [{"case": case, "size": size}], ["case", "size"], ["case"])
    assert (tmp_path / "table.csv").read_bytes().startswith(start)
    assert [path.name for path in tmp_path.glob("*.csv")] == ["table.csv"]


def test_writing_tables_loads_neither_matplotlib_nor_torch():
    code = (
        "import sys, custom_components.reports.tables; sys.exit('matplotlib' in sys.modules or 'torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
