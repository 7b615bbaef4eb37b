"""A study as a scanner exports it: phases, time points, reformats and spectral results."""

import pickle
import shutil

import numpy as np
import pydicom
import pytest
from pydicom.fileset import FileSet

from custom_components.io import file_digest, find_scans, read_scan, source_of

from .checks import HU, MASK, assert_is_phantom, names_of, read, refusal
from .writers import make_affine, write_dicom_series, write_enhanced_dicom, write_rtstruct

AXIAL, COUNT = make_affine(), HU.shape[2]
STUDY = {"StudyInstanceUID": "1.2", "PatientID": "SECRET1", "FrameOfReferenceUID": "1.2.9"}
SERIES = STUDY | {"SeriesInstanceUID": "1.2.3"}
DERIVED = ["DERIVED", "SECONDARY", "MPR"]


def write(folder, prefix, hu=HU, affine=AXIAL, **tags):
    return write_dicom_series(folder, hu, affine, names=[f"{prefix}_{k}.dcm" for k in range(hu.shape[2])], **tags)


def assert_shifted_phantoms(sources, shifts):
    for source, shift in zip(sources, shifts, strict=True):
        np.testing.assert_array_equal(read_scan(pickle.loads(pickle.dumps(source))).array, HU + shift)
    assert len(set(map(file_digest, sources))) == len(shifts)


@pytest.mark.parametrize(
    ("keyword", "pattern", "unit"),
    [
        ("NominalPercentageOfCardiacPhase", None, ""),
        ("ScanOptions", "TP{}PC0500", ""),
        ("ScanOptions", "TP{}MS0500", "ms"),
        ("ImageComments", "61bpm, {} %, 83ms", ""),
        ("SeriesDescription", "Secret {}.0%", ""),
        ("TriggerTime", "{}", "ms"),
    ],
)
@pytest.mark.parametrize("slabs", [False, True])
def test_cardiac_phases_are_a_case_each(tmp_path, keyword, pattern, unit, slabs):
    for phase in (30, 70):
        time = (lambda k, phase=phase: f"10150{k // 5}.{phase}") if slabs else "101500"
        tags = {keyword: pattern.format(phase) if pattern else phase, "AcquisitionTime": time}
        write(tmp_path / "p", phase, HU + phase, **SERIES, **tags)
    sources = find_scans(tmp_path)
    assert names_of(sources) == [f"p_phase-30{unit}", f"p_phase-70{unit}"]
    assert_shifted_phantoms(sources, (30, 70))


def test_phases_at_fixed_delays_whose_percentages_vary_with_each_beat(tmp_path):
    for delay in (30, 70):
        comment = lambda k, delay=delay: f"{delay // 10 + k // 5 % 2} %"  # noqa: E731
        write(tmp_path, delay, HU + delay, TriggerTime=delay, ImageComments=comment, **SERIES)
    assert_shifted_phantoms(find_scans(tmp_path), (30, 70))


def test_phases_half_a_step_apart_are_not_interleaved(tmp_path):
    for phase in (0, 50):
        places = np.arange(COUNT) + phase / 100
        write(tmp_path, phase, HU + phase, places=places, NominalPercentageOfCardiacPhase=phase, **SERIES)
    assert_shifted_phantoms(find_scans(tmp_path), (0, 50))


@pytest.mark.parametrize("percent", [lambda k: (75, 74, 75)[k // 5], lambda k: 7 * k])
def test_slabs_of_one_triggered_scan_stay_one_stack(tmp_path, percent):
    write(tmp_path, "a", NominalPercentageOfCardiacPhase=percent)
    assert_is_phantom(read(tmp_path), AXIAL)


TIME_POINTS = {
    "index": lambda n: {"FrameContentSequence": {"TemporalPositionIndex": n + 1}},
    "number": lambda n: {"FrameContentSequence": {"FrameAcquisitionNumber": n + 1}},
    "time": lambda n: {"FrameContentSequence": {"FrameAcquisitionDateTime": f"2020010110150{n}"}},
    "phase": lambda n: {"CardiacSynchronizationSequence": {"NominalPercentageOfCardiacPhase": 10 * n}},
}


@pytest.mark.parametrize("tag", TIME_POINTS)
def test_time_points_in_one_enhanced_file_are_a_case_each(tmp_path, tag):
    hu, places = np.concatenate([HU + n for n in range(3)], axis=2), [*range(COUNT)] * 3
    file = tmp_path / "images/ct.dcm"
    write_enhanced_dicom(file, hu, AXIAL, places=places, per_frame=lambda k: TIME_POINTS[tag](k // COUNT))
    archive = shutil.make_archive(tmp_path / "packed", "zip", file.parent)
    (tmp_path / "labels").mkdir()
    for root in (file, file.parent, tmp_path, archive):
        assert_shifted_phantoms(find_scans(root), range(3))


@pytest.mark.parametrize("tag", [*TIME_POINTS, "InstanceNumber", "AcquisitionNumber"])
def test_time_points_in_an_enhanced_file_each_are_a_case_each(tmp_path, tag):
    for n in range(2):
        tags = {"per_frame": lambda _, n=n: TIME_POINTS[tag](n)} if tag in TIME_POINTS else {tag: n + 1}
        write_enhanced_dicom(tmp_path / f"{n}.dcm", HU + n, AXIAL, **SERIES, **tags)
    assert_shifted_phantoms(find_scans(tmp_path), range(2))


def test_enhanced_files_that_follow_each_other_stay_one_stack(tmp_path):
    for number, places in ((1, range(5)), (3, range(5, 9)), (2, range(9, COUNT))):
        write_enhanced_dicom(
            tmp_path / str(number), HU[..., places], AXIAL, places=places, InstanceNumber=number, **SERIES
        )
    assert_is_phantom(read(tmp_path), AXIAL)


REFORMATS = {
    "coronal": (HU.transpose(0, 2, 1)[..., ::3], AXIAL[:, [0, 2, 1, 3]] @ np.diag([1, 1, 3, 1])),
    "sagittal": (HU.transpose(1, 2, 0)[..., ::3], AXIAL[:, [1, 2, 0, 3]] @ np.diag([1, 1, 3, 1])),
    "thick": (HU[..., ::3], AXIAL @ np.diag([1, 1, 3, 1])),
}


def write_reformat(folder, kind, **tags):
    return write(folder, kind, *REFORMATS[kind], **STUDY | {"SeriesNumber": 3, "ImageType": DERIVED} | tags)


@pytest.mark.parametrize("kind", REFORMATS)
@pytest.mark.parametrize(("folder", "name"), [("p", "p_series-2"), ("other", "p")])
def test_a_reformat_is_skipped_beside_its_source_and_read_alone(tmp_path, kind, folder, name, caplog):
    write_reformat(tmp_path / folder, kind)
    assert read(tmp_path).array.size == REFORMATS[kind][0].size
    write(tmp_path / "p", "thin", **STUDY)
    (source,) = find_scans(tmp_path)
    assert_is_phantom(read_scan(source), AXIAL)
    assert source.name == name and source.skipped_uids
    assert f"Skipped series 3 in {tmp_path / folder}: it is a reformat" in caplog.text


@pytest.mark.parametrize(
    ("kind", "tags"),
    [
        ("coronal", {"AcquisitionTime": "101600"}),
        ("coronal", {"AcquisitionNumber": 2}),
        ("coronal", {"StudyInstanceUID": "1.3"}),
        ("coronal", {"FrameOfReferenceUID": "1.2.8"}),
        ("thick", {"ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"]}),
        ("thick", {"SeriesDescription": "VNC"}),
        ("thick", {"places": range(2, 7)}),
    ],
)
def test_a_series_that_repeats_no_other_is_a_case(tmp_path, kind, tags):
    write(tmp_path, "thin", AcquisitionTime="101500", AcquisitionNumber=1, **STUDY)
    write_reformat(tmp_path, kind, **tags)
    assert len(find_scans(tmp_path)) == 2


def test_a_reformat_with_a_label_is_read(tmp_path):
    write(tmp_path / "p", "thin", **STUDY)
    files = write_reformat(tmp_path / "p", "thick")
    write_rtstruct(tmp_path / "p/label.dcm", {"lumen": MASK[..., ::3] > 0}, REFORMATS["thick"][1], files)
    assert names_of(find_scans(tmp_path)) == ["p_series-2", "p_series-3"]


def typed(*values, **tags):
    return {"ImageType": ["DERIVED", "PRIMARY", "AXIAL", *values], **tags}


@pytest.mark.parametrize(
    "tags",
    [
        *(
            typed(term)
            for term in ("MAT_SPECIFIC", "MAT_FRACTIONAL", "MAT_MODIFIED", "EFF_ATOMIC_NUM", "GSI MD", "IOD")
        ),
        typed("MAT_SPECIFIC", SeriesDescription="Secret VNC 70 keV"),
        *(typed(SeriesDescription=text) for text in ("DE_Abd Iodine", "Jod 1.0 Qr40", "Rho/Z")),
        *({"SeriesDescription": text} for text in ("Iodine(Water)", "Iodine no Water", "Z Effective", "IodineMap")),
        {"ImageComments": "Calcium mg/ml"},
    ],
)
def test_a_material_map_is_skipped_or_refused_even_in_hounsfield_units(tmp_path, tags, caplog):
    write(tmp_path / "p", "map", SeriesNumber=5, RescaleType="HU", **STUDY, **tags)
    refusal(tmp_path / "p", "material map")
    write(tmp_path / "p", "ct", **STUDY)
    assert names_of(find_scans(tmp_path)) == ["p_series-2"]
    assert "Skipped series 5" in caplog.text and "Secret" not in caplog.text


def characteristics(kev):
    item = pydicom.Dataset()
    item.MonoenergeticEnergyEquivalent = kev
    return [item]


@pytest.mark.parametrize(
    ("tags", "kind"),
    [
        (typed("VMI"), "virtual monoenergetic image"),
        (typed("VMI", MultienergyCTCharacteristicsSequence=characteristics(40.0)), "(40 keV)"),
        (typed("VMI", SeriesDescription="Secret iodine map protocol"), "monoenergetic"),
        (typed("ME55KEV"), "(55 keV)"),
        (typed("GSI MONO", SeriesDescription="Secret 70keV"), "(70 keV)"),
        ({"SeriesDescription": "Secret, MonoE 50keV[HU]"}, "(50 keV)"),
        (typed("MAT_REMOVED"), "material-removed"),
        (typed(SeriesDescription="Secret VNC [HU*]"), "non-contrast"),
        (typed("GSI VUE"), "non-contrast"),
        (typed("MIXED"), None),
        (typed(SeriesDescription="Vue axiale avec iode"), None),
        (typed(SeriesDescription="CTA with iodine"), None),
        ({"SeriesDescription": "Iodine 350 mg/ml, 100 kV", "ImageComments": "Iomeron 400mg/ml, period 2"}, None),
    ],
)
def test_other_spectral_images_are_read_and_say_what_they_are(tmp_path, tags, kind):
    write(tmp_path, "a", **tags)
    scan = read(tmp_path)
    assert_is_phantom(scan, AXIAL)
    assert [(one.code, kind in one, "secret" in one.lower()) for one in scan.warnings] == [
        ("spectral", True, False)
    ] * bool(kind)


def test_an_enhanced_material_map_is_known_by_its_frames(tmp_path):
    groups = {"CTImageFrameTypeSequence": {"FrameType": ["DERIVED", "PRIMARY", "VOLUME", "NONE", "MAT_SPECIFIC"]}}
    write_enhanced_dicom(tmp_path / "p/a.dcm", HU, AXIAL, per_frame=lambda _: groups)
    refusal(tmp_path / "p", "material map")


@pytest.mark.parametrize("name", ["DICOMDIR", "dicomdir"])
def test_a_dicomdir_is_read_as_its_folder(tmp_path, name):
    write(tmp_path / "p/IMAGES", "a")
    index = tmp_path / "p" / name
    FileSet().write(tmp_path)
    shutil.move(tmp_path / "DICOMDIR", index)
    assert find_scans(index) == find_scans(index.parent) and source_of(index) == source_of(index.parent)
    (tmp_path / "list.csv").write_text(f"image,label\np/{name},\n")
    (source,) = find_scans(tmp_path / "list.csv")
    assert source.name == "p"
    assert_is_phantom(read_scan(source), AXIAL)
