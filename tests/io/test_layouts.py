import json

import pytest

from custom_components.io import find_labelled, find_masks, find_scans, labelled_case

from .checks import AFFINE, HU, names_of, write_all
from .writers import write_dicom_series, write_enhanced_dicom

CSV = "image,label,patient,split\nct/a.nii,seg/a.nii,7,train\nct/b.nii,seg/b.nii,7,train\nct/é.nii,seg/é.nii,8,val\n"


def clean_cases(root):
    cases, problems = find_labelled(root)
    assert problems == []
    return cases


def groups(cases):
    return [names_of(c for c in cases if c.patient == key) for key in dict.fromkeys(c.patient for c in cases) if key]


@pytest.fixture
def listed(tmp_path):
    write_all(tmp_path, *(f"{folder}/{name}.nii" for folder in ("ct", "seg") for name in "abé"))
    return tmp_path


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("imagesTr/{}.nii.gz", "labelsTr/{}.nii.gz"),
        ("imagesTr/{}_0000.nii.gz", "labelsTr/{}.nii.gz"),
        ("images/{}.nii", "labels/{}.seg.nrrd"),
        ("{}.nii.gz", "labels/final/{}.nii.gz"),
    ],
)
def test_folder_layouts_need_no_flag(tmp_path, image, label):
    stems = ["c_0000", "c_0001"]
    write_all(tmp_path, *(pattern.format(stem) for pattern in (image, label) for stem in stems))
    cases = clean_cases(tmp_path)
    assert [(case.image.path, case.label.path) for case in cases] == [
        (tmp_path / image.format(stem), tmp_path / label.format(stem)) for stem in stems
    ]
    assert [(case.patient, case.split) for case in cases] == [(None, None)] * 2
    assert find_scans(tmp_path) == [case.image for case in cases]
    assert find_masks(tmp_path) == [case.label for case in cases]


def test_unlabelled_scans_are_normal_for_monai_label_and_images_ts(tmp_path):
    write_all(tmp_path / "m", "a.nii", "b.nii", "labels/final/a.nii", "labels/original/b.nii")
    write_all(tmp_path / "d", "imagesTr/a.nii", "labelsTr/a.nii", "imagesTs/b.nii")
    for root in (tmp_path / "m", tmp_path / "d"):
        assert names_of(clean_cases(root)) == ["a"]
        assert names_of(find_scans(root)) == ["a", "b"]
    write_all(tmp_path / "d", "labelsTs/b.nii")
    assert [case.split for case in clean_cases(tmp_path / "d")] == [None, "test"]


def test_every_problem_is_listed_at_once(tmp_path):
    write_all(tmp_path / "imagesTr", "good.nii", "alone.nii", "twice.nii", "twice.nii.gz")
    write_all(tmp_path / "labelsTr", "good.nii", "orphan.nii", "twice.nii", "two.nii")
    write_dicom_series(tmp_path / "imagesTr/two", HU, AFFINE)
    write_dicom_series(tmp_path / "imagesTr/two", HU, AFFINE, names=list("abcdefghijklmn"), SeriesNumber=5)
    cases, problems = find_labelled(tmp_path)
    assert names_of(cases) == ["good"]
    expected = ["alone.nii has no label", "orphan.nii has no scan", "case name twice", "two_series-2, two_series-5"]
    assert sorted(text for text in expected for problem in problems if text in problem) == sorted(expected)
    assert len(problems) == 4


def test_no_layout_is_a_problem(tmp_path):
    write_all(tmp_path / "bare", "imagesTr/a.nii")
    (tmp_path / "other.csv").write_text("a,b\n1,2\n")
    for name, cause in {
        "": "no labelled",
        "absent": "not exist",
        "bare": "labelsTr does",
        "other.csv": "columns",
    }.items():
        cases, (problem,) = find_labelled(tmp_path / name)
        assert not cases
        assert cause in problem


def test_dicom_cases_are_grouped_by_a_hash_of_the_patient_id(tmp_path):
    for name, patient in {"a/study/ct": "SECRET1", "b": "SECRET1", "c": "Anonymous", "d": ""}.items():
        write_dicom_series(tmp_path / "images" / name, HU[:, :, :3], AFFINE, PatientID=patient)
    write_enhanced_dicom(tmp_path / "images" / "e.dcm", HU, AFFINE, PatientID="SECRET2")
    write_all(tmp_path, *(f"labels/{name}.nii" for name in "abcde"))
    cases = clean_cases(tmp_path)
    assert groups(cases) == [["a", "b"], ["e"]]
    assert "SECRET" not in repr(cases)
    assert names_of(find_scans(tmp_path)) == names_of(find_masks(tmp_path)) == names_of(cases)


@pytest.mark.parametrize(
    "names",
    [
        ("sub-01_ses-1", "sub-01_ses-2", "sub-02_ses-1"),
        ("ann/2019", "ann/2021", "bob/2019"),
        ("patient1", "patient1_followup", "patient12"),
        ("aaa_01_scan1", "aaa_01_scan2", "aaa_02_scan1"),
        ("aaa_01", "aaa_01_followup", "aaa_02_scan1"),
    ],
)
def test_patients_that_are_evident_from_names(tmp_path, names):
    write_all(tmp_path, *(f"{folder}/{name}.nii" for folder in ("images", "labels") for name in names))
    assert groups(clean_cases(tmp_path)) == [list(names[:2]), [names[2]]]


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n").replace(",", ";").replace("/", "\\"),
        "sep=,\nMy cohort,,,\n\n" + CSV.replace(",", " , ") + ",,,\n\n",
        CSV.replace(",", "\t").replace("image", "Image Path").replace("label", "MASK").replace("patient", "Patient ID"),
        CSV.replace("7,train", '"007",Training', 1).replace("7,train", "７.0,train").replace("val", "Validation"),
        CSV.replace("image,label,patient,split", "cta_img_file,aneurysm_seg_file,id,subset").replace("val", "eval"),
    ],
    ids=["clean", "Windows", "title and blank rows", "other titles", "other values", "Large IA"],
)
def test_a_csv_as_spreadsheets_save_it(listed, text):
    (listed / "cases.csv").write_bytes(text.encode())
    cases = clean_cases(listed)
    assert cases == clean_cases(listed / "cases.csv")
    assert [(case.image.path, case.label.path, case.split) for case in cases] == [
        (listed / f"ct/{name}.nii", listed / f"seg/{name}.nii", split)
        for name, split in zip("abé", ("train", "train", "val"), strict=True)
    ]
    assert groups(cases)[0] == ["a", "b"]
    assert names_of(find_scans(listed)) == names_of(find_masks(listed)) == ["a", "b", "é"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (",8,", ",7,", "two sides of the split: a (train), b (train), é (val)"),
        ("val", "maybe", "row 4 has the split 'maybe'"),
        ("seg/b.nii", "", "row 3 has no label"),
        ("ct/b.nii", "ct/gone.nii", "gone.nii does not exist"),
        ("ct/b.nii", "ct/a.nii", "share the case name a"),
        ("seg/b.nii", "seg/a.nii", "is the label of a and b"),
    ],
)
def test_mistakes_in_a_csv(listed, old, new, cause):
    (listed / "cases.csv").write_text(CSV.replace(old, new), encoding="utf-8")
    (problem,) = find_labelled(listed)[1]
    assert cause in problem


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_csv_in_another_encoding_is_told_how_to_be_saved(listed, encoding):
    (listed / "cases.csv").write_text(CSV, encoding=encoding)
    problems = find_labelled(listed)[1]
    assert problems
    assert all("CSV UTF-8" in problem for problem in problems)


def test_a_csv_beside_the_folders_gives_their_patients(tmp_path):
    write_all(tmp_path, *(f"{folder}/{name}.nii" for folder in ("imagesTr", "labelsTr") for name in "ab"))
    (tmp_path / "cases.csv").write_text(
        "patient,image,label\nx,imagesTr/a.nii,labelsTr/a.nii\nX,imagesTr/b.nii,labelsTr/b.nii"
    )
    assert groups(clean_cases(tmp_path)) == [["a", "b"]]
    (tmp_path / "more.csv").write_text(CSV, encoding="utf-8")
    assert "several lists" in find_labelled(tmp_path)[1][0]


def test_row_ids_and_spreadsheet_errors_do_not_hide_a_patient(tmp_path):
    write_all(tmp_path, *(f"{folder}/sub-1_ses-{visit}.nii" for folder in ("ct", "seg") for visit in (1, 2)))
    rows = [f"{n},{cell},ct/sub-1_ses-{n}.nii,seg/sub-1_ses-{n}.nii" for n, cell in ((1, "#REF!"), (2, "n/a"))]
    (tmp_path / "cases.csv").write_text("\n".join(["id,patient,image,label", *rows]))
    assert groups(clean_cases(tmp_path)) == [["sub-1_ses-1", "sub-1_ses-2"]]


def test_a_decathlon_list(listed):
    a, b, c = ({"image": f"./ct/{name}.nii", "label": f"./seg/{name}.nii"} for name in "abé")
    file = listed / "dataset.json"
    file.write_text(json.dumps({"labels": {"0": "background"}, "training": [a, b], "test": ["./ct/é.nii"]}))
    assert [(case.name, case.split) for case in clean_cases(listed)] == [("a", None), ("b", None)]
    file.write_text(json.dumps({"training": [a], "validation": [{**b, "image": [b["image"]]}], "testing": [c]}))
    assert [case.split for case in clean_cases(file)] == ["train", "val", "test"]


def test_a_case_from_two_paths(listed):
    case = labelled_case(str(listed / "ct/a.nii"), listed / "seg/b.nii")
    assert (case.name, case.image.path, case.label.path) == ("a", listed / "ct/a.nii", listed / "seg/b.nii")


def test_scans_that_a_folders_list_leaves_out_are_still_found(listed):
    (listed / "cases.csv").write_text("image,label\nct/a.nii,seg/a.nii\n")
    assert sorted(scan.path.name for scan in find_scans(listed)) == ["a.nii", "b.nii", "é.nii"]
    assert [scan.path.name for scan in find_scans(listed / "cases.csv")] == ["a.nii"]
