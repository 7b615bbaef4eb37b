"""Which scans are one patient's, by their names."""

import pytest

from custom_components.io import find_labelled
from custom_components.io.layouts.patients import describe_patients

from .checks import AFFINE, HU, write_all
from .writers import write_dicom_series


def cases_named(root, names):
    write_all(root, *(f"{folder}/{name}.nii" for name in names for folder in ("images", "labels")))
    cases, problems = find_labelled(root)
    assert not problems
    return cases


@pytest.mark.parametrize(
    "visits",
    [
        ("{}_preop", "{}_postop"),
        ("{}_2019", "{}_2021"),
        ("{}_arterial", "{}_venous"),
        ("pre/{}", "post/{}"),
        ("{}", "{}_followup"),
        ("{}-20190304", "{}-20210506"),
    ],
)
@pytest.mark.parametrize("patients", [("AAA001", "AAA002", "AAA003"), ("x", "y", "z")])
def test_visits_are_one_patient(tmp_path, visits, patients):
    cases = cases_named(tmp_path, [visit.format(patient) for patient in patients for visit in visits])
    keys = {case.name: case.patient for case in cases}
    assert all(len({keys[visit.format(patient)] for visit in visits}) == 1 for patient in patients)
    assert describe_patients(cases) == "3 patients: 6 scans by their names."


@pytest.mark.parametrize(
    "names",
    [
        [f"case_{n}" for n in range(2001, 2021)],
        ["sim1_000", "sim1_001", "sim2_000"],
        ["v2_ann", "v2_bob"],
        ["A_2019_001", "A_2019_002"],
    ],
)
def test_numbered_cases_are_each_a_patient(tmp_path, names):
    assert describe_patients(cases_named(tmp_path, names)).startswith(f"{len(names)} patients")


@pytest.mark.parametrize(
    "names", [("ct/A01_preop", "later/A01_postop"), ("P01pre", "P01post"), ("2019_A03", "2021_A03")]
)
def test_other_spellings_of_two_visits(tmp_path, names):
    assert describe_patients(cases_named(tmp_path, [*names, "other"])).startswith("2 patients")


def test_a_name_joins_a_series_to_a_file(tmp_path):
    write_dicom_series(tmp_path / "images/A01_preop", HU, AFFINE)
    write_all(tmp_path, "labels/A01_preop.nii")
    assert describe_patients(cases_named(tmp_path, ["A01_postop"])).startswith("1 patient:")


def test_unsettled_names_stay_together_and_ask_for_the_column(tmp_path):
    text = describe_patients(cases_named(tmp_path, ["A1_x", "A1_y", "A2_x", "A2_y", "A3_x"]))
    assert text.startswith("3 patients") and "A1_x and A1_y" in text and "patient column" in text
