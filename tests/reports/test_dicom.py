"""A case's DICOM objects, read as other programs read them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pydicom
import pytest

from custom_components.io import Volume, label_of, read_mask, read_scan, source_of
from custom_components.io.dicom.report import SNOMED
from custom_components.reports.case import dicom_groups
from custom_components.reports.case.dicom import DICOM_SEG, DICOM_SR, Maker, write_seg, write_sr
from custom_components.reports.cohort.aorta import KEYS, parts_of
from custom_components.tasks import AortaTask, GenericTask, HeadTask
from tests.io.checks import AFFINE, HU, LABELS, MASK
from tests.io.structured_reports import children, code_of, groups_of, table_of
from tests.io.test_dicom_seg import ANONYMISED, UNEVEN, segment_points
from tests.io.writers import make_affine, world_points, write_dicom_series
from tests.morphometry.aorta.test_along import values_of
from tests.morphometry.test_any_mask import small_lesion

pytest.importorskip("highdicom")

MAKER = Maker("a network", "simulated scans")
DIAMETER, SITE, SIDE, SEGMENT, SERIES = "81827009", "363698007", "272741003", "121191", "121232"


@cache
def aorta_groups():
    return AortaTask().dicom_groups(values_of())


def series(folder, affine=AFFINE, **options):
    write_dicom_series(folder / "ct", HU, affine, **options)
    source = source_of(folder / "ct")
    scan = read_scan(source)
    return source, scan, Volume((2 * (scan.array > 200) + (scan.array < -900)).astype(np.uint8), scan.affine)


def report(folder, source, mask, groups):
    write_sr(folder, source, GenericTask("any", ["lumen"]).describe("a", mask, None), groups)
    return folder / DICOM_SR


def column(key):
    return SNOMED[key][0] if key in SNOMED else key


def test_every_measure_of_an_aorta_is_under_its_own_heading(tmp_path):
    source, _, mask = series(tmp_path)
    table = table_of(report(tmp_path, source, mask, aorta_groups()))
    for name, part in parts_of(values_of()).items():
        row = table["whole_aorta" if name == "aneurysm" else name]
        own = {DIAMETER if key == "diameter_mm" else column(key): part[key] for key in KEYS[name] if key != "segment"}
        shown = {heading: cell[0] for heading, cell in row.items() if cell and heading != "max_diameter_position_mm"}
        assert shown == own
    assert table["thrombus"]["fraction"][1] == table["lumen"]["tortuosity"][1] == "1"
    assert "aneurysm" not in table and table["neck"]["angle_degrees"][1] == "deg"


def test_a_lesion_with_no_neck_leaves_its_cells_empty(tmp_path):
    source, _, mask = series(tmp_path)
    (lesion,) = small_lesion()[2].values["lesions"]
    lesions = [lesion | {"neck_diameter_mm": None, "aspect_ratio": None}, lesion | {"number": 2}]
    path = report(tmp_path, source, mask, HeadTask().dicom_groups({"lesions": lesions}))
    first, second = table_of(path).values()
    assert (first["aspect_ratio"], second["aspect_ratio"]) == (None, (lesion["aspect_ratio"], "1"))
    assert first["height_mm"] == second["height_mm"] == (lesion["height_mm"], "mm") and "cut_off" not in first
    (empty,) = children(groups_of(path)["lesion_1"], "aspect_ratio")
    assert code_of(empty, "NumericValueQualifierCodeSequence") == "114006"


def test_a_head_with_no_lesion_has_a_report(tmp_path):
    source, _, mask = series(tmp_path)
    assert table_of(report(tmp_path, source, mask, {})) == {"nothing measured": {}}


@pytest.mark.parametrize("options", [{}, ANONYMISED], ids=["named", "anonymised"])
def test_groups_have_a_site_a_side_and_their_segments(tmp_path, options):
    source, _, mask = series(tmp_path, **options)
    write_seg(tmp_path, source, mask, LABELS, MAKER)
    groups = groups_of(report(tmp_path, source, mask, aorta_groups()))
    seg, document = (pydicom.dcmread(tmp_path / name) for name in (DICOM_SEG, DICOM_SR))
    references = {name: children(group, SEGMENT)[0].ReferencedSOPSequence[0] for name, group in groups.items()}
    assert {one.ReferencedSOPInstanceUID for one in references.values()} == {seg.SOPInstanceUID}
    assert [references[name].ReferencedSegmentNumber for name in ("lumen", "thrombus", "sac")] == [1, 2, [1, 2]]
    (study,) = document.CurrentRequestedProcedureEvidenceSequence
    assert study.StudyInstanceUID == document.StudyInstanceUID == seg.StudyInstanceUID
    assert seg.SeriesInstanceUID in [one.SeriesInstanceUID for one in study.ReferencedSeriesSequence]
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == children(groups["sac"], SERIES)[0].UID
    sites = {name: children(group, SITE)[0] for name, group in groups.items()}
    assert sites["sac"].ConceptCodeSequence[0].CodeMeaning == "Infra-renal Aorta"
    sides = {name: one.ConceptCodeSequence[0].CodeMeaning for name in sites for one in children(sites[name], SIDE)}
    assert sides == {"left_iliac": "Left", "right_iliac": "Right"}
    assert [one.CodingSchemeDesignator for one in document.CodingSchemeIdentificationSequence] == ["99ANEURYSM"]


@pytest.mark.parametrize("has_older_seg", [False, True])
def test_a_report_with_no_seg_of_its_mask_refers_to_the_series(tmp_path, has_older_seg):
    source, _, mask = series(tmp_path)
    if has_older_seg:
        write_seg(tmp_path, source, Volume(MASK.astype(np.uint8), mask.affine), LABELS, MAKER)
    uid = pydicom.dcmread(source.files[0]).SeriesInstanceUID
    for group in groups_of(report(tmp_path, source, mask, aorta_groups())).values():
        assert not children(group, SEGMENT) and uid == children(group, SERIES)[0].UID


def test_sites_are_codes_of_the_standard():
    from pydicom.sr.codedict import codes

    terms = [dicom_groups.AORTA, dicom_groups.INTRACRANIAL, *dicom_groups.SITES.values(), *dicom_groups.SIDES.values()]
    assert set(terms) <= {(code.value, code.meaning) for code in codes.SCT.concepts.values()}


@pytest.mark.parametrize(("is_edited", "kind"), [(False, "AUTOMATIC"), (True, "SEMIAUTOMATIC")])
def test_a_mask_that_a_person_changed_is_not_automatic(tmp_path, is_edited, kind):
    source, _, mask = series(tmp_path)
    write_seg(tmp_path, source, mask, LABELS, replace(MAKER, is_edited=is_edited))
    assert {one.SegmentAlgorithmType for one in pydicom.dcmread(tmp_path / DICOM_SEG).SegmentSequence} == {kind}


def stacked_points(path, number):
    """RAS points of a segment as dcmqi places them: each frame straight above the lowest, at the declared spacing."""
    seg = pydicom.dcmread(path)
    shared = seg.SharedFunctionalGroupsSequence[0]
    measures = shared.PixelMeasuresSequence[0]
    across, down = np.array(shared.PlaneOrientationSequence[0].ImageOrientationPatient, float).reshape(2, 3)
    axes = np.c_[down, across, np.cross(across, down)] * [*measures.PixelSpacing, float(measures.SpacingBetweenSlices)]
    frames = seg.PerFrameFunctionalGroupsSequence
    origins = np.array([one.PlanePositionSequence[0].ImagePositionPatient for one in frames], float)
    lowest = origins[np.argmin(origins @ axes[:, 2])]
    starts = np.floor(np.linalg.solve(axes, (origins - lowest).T).T + 0.5)
    assert (starts >= 0).all()  # or dcmqi refuses the file
    own = np.array([one.SegmentIdentificationSequence[0].ReferencedSegmentNumber == number for one in frames])
    frame, rows, columns = np.nonzero(seg.pixel_array[own])
    return (np.c_[rows, columns, starts[own][frame, 2]] @ axes.T + lowest) * [-1, -1, 1]


@pytest.mark.parametrize("tilt", [0, 0.5, 20, -20, np.degrees(np.arcsin(0.4 / 1.5))])  # the last shifts by half pixels
def test_a_tilted_series_gives_a_seg_that_stacks(tmp_path, tilt):
    affine = make_affine(tilt=tilt, degrees=(10, -20, 15))
    source, scan, mask = series(tmp_path, affine, SliceThickness=3, SpacingBetweenSlices=3)
    assert write_seg(tmp_path, source, mask, LABELS, MAKER) == []
    path = tmp_path / DICOM_SEG
    assert np.linalg.norm(stacked_points(path, 2) - segment_points(path, 2), axis=1).max() < 0.51 * 0.8
    np.testing.assert_allclose(np.sort(segment_points(path, 2), 0), np.sort(world_points(MASK, affine), 0), atol=1e-3)
    np.testing.assert_array_equal(read_mask(label_of(path), labels=LABELS, like=scan).array, mask.array)
    assert np.count_nonzero(read_mask(label_of(path), labels=LABELS).array) == np.count_nonzero(mask.array)


def test_uneven_slices_under_the_mask_give_a_warning(tmp_path):
    source, _, mask = series(tmp_path, places=UNEVEN, SliceThickness=3)
    assert [one.code for one in write_seg(tmp_path, source, mask, LABELS, MAKER)] == ["uneven_dicom_seg"]
    mask.array[..., :6] = 0  # what remains lies on the thick slices alone
    assert write_seg(tmp_path, source, mask, LABELS, MAKER) == []
    path = tmp_path / DICOM_SEG
    np.testing.assert_allclose(stacked_points(path, 2), segment_points(path, 2), atol=1e-3)
