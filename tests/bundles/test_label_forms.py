"""Labels as people have them, through the commands. Each form must score 1 against the plain file of the same label."""

import shutil

import highdicom
import nibabel as nib
import numpy as np
import pydicom
import pytest

from custom_components.datasets import Inputs
from custom_components.errors import UserError
from custom_components.io import Volume, label_of, read_mask, read_scan, source_of, write_dicom_seg
from custom_components.workflows.check import check
from tests.io.structured_reports import table_of
from tests.io.writers import (
    make_affine,
    write_dicom_series,
    write_nifti,
    write_rtstruct,
    write_slicer_segmentation,
    write_stl,
)
from tests.toys import AORTA, HEAD, TASKS, cli, read, refusal, run, succeeds, table, toy_scan, train

HU, LABEL, AFFINE = toy_scan(AORTA)
LUMEN, THROMBUS, OUTER = LABEL == 1, LABEL == 2, LABEL > 0
ELSEWHERE = np.zeros_like(LUMEN)
ELSEWHERE[2:9, 3:30, 2:30] = True
ORGANS = ["liver", "spleen", "vertebrae_L1", "rib_left_10", "iliac_vena_left", "inferior_vena_cava", "heart", "colon"]


def files(folder, **structures):
    for name, mask in structures.items():
        write_nifti(folder / f"{name}.nii.gz", mask.astype(np.uint8), AFFINE)


def our_seg(labels, series):
    source = source_of(series[0].parent)
    write_dicom_seg(labels / "1.2.3.dcm", Volume(LABEL, AFFINE), source, labels=TASKS[AORTA].labels, algorithm="test")


def other_seg(labels, series, kind, segments):
    images = [pydicom.dcmread(file) for file in series]
    for image in images:
        for keyword in ("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"):
            setattr(image, keyword, "")
    tissue = pydicom.sr.codedict.codes.SCT.Tissue
    described = [
        highdicom.seg.SegmentDescription(n, name, tissue, tissue, "MANUAL") for n, name in enumerate(segments, 1)
    ]
    pixels = np.stack([mask.T for mask in segments.values()], -1).astype(
        np.float32 if kind == "FRACTIONAL" else np.uint8
    )
    uids = highdicom.UID(), 7, highdicom.UID(), 1
    highdicom.seg.Segmentation(images, pixels, kind, described, *uids, "a", "b", "c", "d").save_as(
        labels / "export.dcm"
    )


def surfaces(labels, _):
    write_stl(labels / "a/lumen.stl", LUMEN, AFFINE, "RAS")
    write_stl(labels / "a/outer_wall.stl", OUTER, AFFINE)


def zipped_seg(labels, series):
    our_seg(labels.with_name("packed"), series)
    shutil.make_archive(labels / "export", "zip", labels.with_name("packed"))


def cropped(labels, _):
    write_nifti(labels / "a.nii.gz", LABEL[5:, 3:-2], AFFINE @ nib.affines.from_matvec(np.eye(3), (5, 3, 0)))


FORMS = {
    "our SEG": our_seg,
    "overlapping SEG": lambda *where: other_seg(*where, "BINARY", {"Aorta": OUTER, "Liver": ELSEWHERE, "Lumen": LUMEN}),
    "label map SEG": lambda *where: other_seg(*where, "LABELMAP", {"ILT": THROMBUS, "blood": LUMEN}),
    "fractional SEG": lambda *where: other_seg(*where, "FRACTIONAL", {"clot": THROMBUS, "lumen": LUMEN}),
    "RTSTRUCT": lambda labels, series: write_rtstruct(
        labels / "RS.dcm", {"BODY": HU > -500, "ILT": THROMBUS, "Aorta": LUMEN, "unused": LABEL > 2}, AFFINE, series
    ),
    "mask as a series": lambda labels, _: write_dicom_series(labels / "a", LABEL, AFFINE, Modality="OT"),
    "lumen and thrombus": lambda labels, _: files(labels / "a", lumen=LUMEN, thrombus=THROMBUS * 255),
    "outer wall and lumen": lambda labels, _: files(labels / "a/segmentations", outer_wall=OUTER, lumen=LUMEN),
    "prefixed files": lambda labels, _: files(labels, a_lumen=LUMEN, a_thrombus=THROMBUS),
    "prefixed, with a suffix": lambda labels, _: files(labels, a_Aorta_mask=LUMEN, a_Thrombus_mask=THROMBUS),
    "as Slicer exports them": lambda labels, _: files(
        labels / "a", Segmentation_lumen=LUMEN, Segmentation_ILT=THROMBUS
    ),
    "SEG in a zip": zipped_seg,
    "among organs": lambda labels, _: files(
        labels / "a", aorta=OUTER, thrombus=THROMBUS, **dict.fromkeys([*ORGANS, "a_new_organ"], ELSEWHERE)
    ),
    "surfaces": surfaces,
    "named segments": lambda labels, _: write_slicer_segmentation(
        labels / "a.seg.nrrd", np.uint8([0, 2, 1])[LABEL], AFFINE, [("ILT", 0, 1), ("Aorta", 0, 2)]
    ),
    "cropped": cropped,
}


def data_set(root, form):
    (root / "labels").mkdir(parents=True)
    FORMS[form](root / "labels", write_dicom_series(root / "images/a", HU, AFFINE))
    return root


def scores(out):
    return {row["label"]: row["dice"] and float(row["dice"]) for row in table(out / "metrics.csv")}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_the_plain_label(form, tmp_path, capsys):
    data, plain = data_set(tmp_path / "data", form), write_nifti(tmp_path / "a.nii.gz", LABEL, AFFINE)
    check(Inputs(TASKS[AORTA], data))
    assert "1 usable cases" in capsys.readouterr().out
    run(AORTA, "evaluate", dataset_dir=data, prediction_dir=plain, output_dir=tmp_path / "scores", measure=False)
    assert scores(tmp_path / "scores") == {"lumen": 1, "thrombus": 1, "aorta": 1}
    flags = {"image_dir": data / "images", "report": False}
    run(AORTA, "measure", dataset_dir=data, output_dir=tmp_path / "out", **flags)
    (row,) = table(tmp_path / "out/measurements.csv")
    assert float(row["thrombus_volume_mm3"]) == pytest.approx(
        THROMBUS.sum() * Volume(LABEL, AFFINE).voxel_mm3, rel=1e-4
    )
    assert float(row["aneurysm_max_diameter_mm"]) == pytest.approx(27.2, abs=1.5)


def test_an_archives_export_trains_and_is_measured_as_it_lies(tmp_path):
    for patient, form in (("p1", "our SEG"), ("p2", "RTSTRUCT")):
        study = tmp_path / "export" / patient
        write_dicom_series(study / "plain", HU // 2, AFFINE)
        (study / "drawn").mkdir()
        FORMS[form](study / "drawn", write_dicom_series(study / "arterial", HU + (patient == "p1"), AFFINE))
    split = train(AORTA, tmp_path / "export", tmp_path / "model", epochs=1)["split"]
    assert sorted(split["train"] + split["val"]) == ["p1/arterial", "p2/arterial"]
    run(AORTA, "measure", dataset_dir=tmp_path / "export", output_dir=tmp_path / "out", report=False)
    assert len({row["lumen_volume_mm3"] for row in table(tmp_path / "out/measurements.csv")}) == 1


def test_no_case_folder_is_dropped_whatever_its_label(tmp_path, capsys):
    labels = [{"lumen": LUMEN}, {"totalseg_output/aorta": OUTER}, {"label": LABEL}, {"outer_wall": OUTER}]
    for number, (scan, label) in enumerate(zip(("ct", "arterial", "imaging", "p3"), labels, strict=True)):
        write_nifti(tmp_path / f"p{number}/{scan}.nii.gz", HU + number, AFFINE)
        files(tmp_path / f"p{number}", **label)
    check(Inputs(TASKS[AORTA], tmp_path))
    said = capsys.readouterr().out
    assert "4 usable cases" in said and "1 of 4 labels are of the outer wall alone" in said


def test_numbered_lesions_beside_a_head_scan_are_one_label(tmp_path):
    write_nifti(tmp_path / "h/cta.nii.gz", HU, AFFINE)
    files(tmp_path / "h", aneurysm_1=THROMBUS, aneurysm_2=ELSEWHERE, vessels=LUMEN)
    inputs = Inputs(TASKS[HEAD], tmp_path)
    (case,), _ = inputs.labelled()
    np.testing.assert_array_equal(inputs.mask(case.label).array, THROMBUS | ELSEWHERE)


def test_a_list_may_name_folders_of_structures(tmp_path):
    for name in "ab":
        write_nifti(tmp_path / f"{name}/ct.nii.gz", HU, AFFINE)
        files(tmp_path / name / "drawn", lumen=LUMEN, thrombus=THROMBUS)
    (tmp_path / "list.csv").write_text("image,label,patient\na/ct.nii.gz,a/drawn,1\nb/ct.nii.gz,b/drawn,1\n")
    first, second = Inputs(TASKS[AORTA], tmp_path).labelled()[0]
    assert first.patient == second.patient and first.label.structures == ("lumen", "thrombus")


@pytest.mark.parametrize("name", ["Calcified thrombus", "Aorta with stent", "Abdominal wall", "Outer contour", "AAA"])
def test_a_name_that_may_mean_several_things_is_refused(name, tmp_path):
    path = write_slicer_segmentation(tmp_path / "a.seg.nrrd", LABEL, AFFINE, [("lumen", 0, 1), (name, 0, 2)])
    with pytest.raises(UserError, match="which label its segment 2"):
        read_mask(label_of(path), labels=TASKS[AORTA].labels)


def test_a_totalsegmentator_folder_is_one_aorta(tmp_path):
    upper = np.arange(LABEL.shape[2]) > 8
    files(tmp_path / "s1", aorta=LUMEN & upper, iliac_artery_left=LUMEN & ~upper, **dict.fromkeys(ORGANS, ELSEWHERE))
    run(AORTA, "measure", dataset_dir=tmp_path / "s1", output_dir=tmp_path / "out", report=False)
    (row,) = table(tmp_path / "out/measurements.csv")
    assert row["case"] == "s1" and float(row["aneurysm_max_diameter_mm"]) == pytest.approx(16, abs=1)
    assert float(row["lumen_volume_mm3"]) == pytest.approx(LUMEN.sum() * Volume(LABEL, AFFINE).voxel_mm3, rel=1e-4)


@pytest.mark.parametrize(
    "names",
    [("aorta_001", "aorta_002"), ("aorta_a", "aorta_b"), ("p1_aorta", "p2_aorta"), ("jones_aorta", "smith_lumen")],
)
def test_cases_named_after_the_aorta_stay_apart(names, tmp_path):
    files(tmp_path / "masks", **dict.fromkeys(names, LABEL))
    run(AORTA, "measure", dataset_dir=tmp_path / "masks", output_dir=tmp_path / "out", report=False)
    assert tuple(row["case"] for row in table(tmp_path / "out/measurements.csv")) == names


@pytest.mark.parametrize("form", ["our SEG", "RTSTRUCT"])
def test_a_label_on_uneven_tilted_slices_lands_on_the_grid(form, tmp_path):
    affine, places = make_affine((1.5, 1.6, 1.7), tilt=15), [*range(20), *range(21, 51, 2)]
    series = write_dicom_series(tmp_path / "ct", HU, affine, places=places, SliceThickness=3.4)
    scan = read_scan(source_of(tmp_path / "ct"))
    bright = Volume((scan.array > 300).astype(np.uint8), scan.affine)
    if form == "RTSTRUCT":
        spread = np.zeros((*LUMEN.shape[:2], 50), bool)
        spread[..., places] = LUMEN
        write_rtstruct(tmp_path / "label.dcm", {"lumen": spread}, affine, series)
    else:
        write_dicom_seg(tmp_path / "label.dcm", bright, source_of(tmp_path / "ct"), labels={1: "lumen"}, algorithm="a")
    label = read_mask(label_of(tmp_path / "label.dcm"), labels=TASKS[AORTA].labels, like=scan)
    assert np.count_nonzero(label.array != bright.array) < 0.02 * bright.array.sum()


def another_patients(labels, _):
    write_rtstruct(labels / "a.dcm", {"lumen": LUMEN}, AFFINE, write_dicom_series(labels.parent / "b", HU, AFFINE))


def open_surface(labels, _):
    content = write_stl(labels / "a.stl", LUMEN, AFFINE).read_bytes()
    count = np.frombuffer(content[80:84], "<u4") - 9
    (labels / "a.stl").write_bytes(content[:80] + count.tobytes() + content[84 : -9 * 50])


REFUSED = {
    "drawn on another series": another_patients,
    "is an open surface": open_surface,
    "misses its scan": lambda labels, _: write_stl(
        labels / "a.stl", LUMEN, np.diag([-1, -1, 1, 1]) @ AFFINE + np.eye(4, k=3) * 99
    ),
    "swapped.*--label_map 1:2,2:1": lambda labels, _: files(labels, a=np.uint8([0, 2, 1])[LABEL]),
    "which label its segment 1": lambda *where: other_seg(*where, "BINARY", {"red": LUMEN, "blue": THROMBUS}),
    "only other structures": lambda labels, _: files(labels / "a", liver=ELSEWHERE, spleen=OUTER),
    "other structures, and": lambda labels, _: files(labels / "a", liver=OUTER),
    "thrombus and no lumen": lambda labels, _: files(labels, a_thrombus=THROMBUS),
    "lumen along under half": lambda labels, _: files(labels / "a", aorta=OUTER, lumen=LUMEN & (np.arange(35) < 9)),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_cause(cause, tmp_path):
    (tmp_path / "labels").mkdir()
    REFUSED[cause](tmp_path / "labels", write_dicom_series(tmp_path / "images/a", HU, AFFINE))
    with pytest.raises(UserError, match=cause):
        check(Inputs(TASKS[AORTA], tmp_path))


def test_the_advice_mends_swapped_labels_and_names_map_on_the_command_line(tmp_path):
    files(tmp_path / "labels", a=np.uint8([0, 2, 1])[LABEL])
    write_nifti(tmp_path / "images/a.nii.gz", HU, AFFINE)
    with pytest.raises(UserError, match="swapped"):
        run(AORTA, "measure", dataset_dir=tmp_path, image_dir=tmp_path / "images", output_dir=tmp_path / "out")
    write_slicer_segmentation(tmp_path / "labels/b.seg.nrrd", LABEL, AFFINE, [("red", 0, 1), ("dark blue", 0, 2)])
    shutil.copy(tmp_path / "images/a.nii.gz", tmp_path / "images/b.nii.gz")
    assert "1:2,2:1" in refusal(cli("check", AORTA, tmp_path), tmp_path)
    mapped = succeeds(cli("check", AORTA, tmp_path, "--label_map", "1:2,2:1,red:lumen,dark blue:thrombus"), tmp_path)
    assert "No problems" in mapped and "2 patients" in mapped


def test_measurements_as_a_structured_report(trained, tmp_path):
    write_dicom_series(tmp_path / "ct", HU, AFFINE)
    flags = {"ckpt_dir": trained(AORTA)[1], "dicom_seg": True, "dicom_sr": True, "report": False}
    run(AORTA, "inference", dataset_dir=tmp_path / "ct", output_dir=tmp_path / "out", **flags)
    values, report = read(tmp_path / "out/ct/measurements.json"), pydicom.dcmread(tmp_path / "out/ct/measurements.dcm")
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    stored = table_of(tmp_path / "out/ct/measurements.dcm")["whole_aorta"]
    assert stored["81827009"] == (values["aneurysm"]["max_diameter_mm"], "mm")
    assert stored["118565006"] == (values["aneurysm"]["volume_mm3"], "mm3")
    lumen, thrombus = pydicom.dcmread(tmp_path / "out/ct/segmentation.dcm").SegmentSequence
    assert lumen.SegmentedPropertyCategoryCodeSequence[0].CodeValue == "91723000"
    assert lumen.RecommendedDisplayCIELabValue != thrombus.RecommendedDisplayCIELabValue
    assert values["model"]["Trained on"] in lumen.SegmentDescription
