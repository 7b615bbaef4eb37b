import numpy as np
import pydicom
import pytest

from custom_components.errors import UserError
from custom_components.io import Volume, read_scan, source_of, write_dicom_seg
from custom_components.io.dicom.seg import CODES

from .checks import AFFINE, HU, LABELS, MASK
from .writers import LPS, make_affine, world_points, write_dicom_series, write_enhanced_dicom, write_nifti

pytest.importorskip("highdicom")

TILTED = make_affine(tilt=20)
UNEVEN = [0, 1, 2, 3, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22]
ANONYMISED = {
    **dict.fromkeys(("SeriesInstanceUID", "StudyInstanceUID", "SOPInstanceUID"), ""),
    **dict.fromkeys(("FrameOfReferenceUID", "PatientID", "PatientName", "SliceThickness")),
}


def segment_points(path, number):
    """RAS points of one segment, from the file's own geometry and without highdicom."""
    seg = pydicom.dcmread(path)
    shared = seg.SharedFunctionalGroupsSequence[0]
    row_mm, column_mm = map(float, shared.PixelMeasuresSequence[0].PixelSpacing)
    across, down = np.array(shared.PlaneOrientationSequence[0].ImageOrientationPatient, float).reshape(2, 3)
    points = [np.empty((0, 3))]
    planes = seg.pixel_array.reshape(-1, seg.Rows, seg.Columns)
    for groups, plane in zip(seg.PerFrameFunctionalGroupsSequence, planes, strict=True):
        if (groups.get("SegmentIdentificationSequence") or shared.SegmentIdentificationSequence)[
            0
        ].ReferencedSegmentNumber == number:
            origin = np.array(groups.PlanePositionSequence[0].ImagePositionPatient, float)
            points.append(origin + np.argwhere(plane) @ [down * row_mm, across * column_mm])
    return np.vstack(points) @ LPS[:3, :3]


def thresholded(path, mask_of):
    source = source_of(path)
    scan = read_scan(source)
    mask = Volume(mask_of(scan.array).astype(np.uint8), scan.affine)
    return source, mask


@pytest.mark.parametrize("write", [write_dicom_series, write_enhanced_dicom])
@pytest.mark.parametrize(
    ("affine", "options"),
    [(AFFINE, {}), (TILTED, {}), (TILTED, {"places": UNEVEN, "SliceThickness": 3}), (AFFINE, ANONYMISED)],
    ids=["oblique", "tilted", "uneven", "anonymised"],
)
def test_segments_lie_on_the_original_slices(tmp_path, write, affine, options):
    write(tmp_path / "ct", HU, affine, **options)
    source, mask = thresholded(tmp_path / "ct", lambda hu: 2 * (hu > 200) + (hu < -900))
    write_dicom_seg(tmp_path / "seg.dcm", mask, source, labels=LABELS, algorithm="test")
    for number, truth in ((1, HU < -900), (2, MASK)):
        on_grid = np.zeros((*HU.shape[:2], 23))
        on_grid[:, :, options.get("places", list(range(14)))] = truth
        found, expected = segment_points(tmp_path / "seg.dcm", number), world_points(on_grid, affine)
        np.testing.assert_allclose(np.sort(found, axis=0), np.sort(expected, axis=0), atol=1e-3)
    seg = pydicom.dcmread(tmp_path / "seg.dcm")
    assert (seg.SegmentationType, [s.SegmentLabel for s in seg.SegmentSequence]) == ("BINARY", ["lumen", "thrombus"])


def test_an_empty_mask_is_a_valid_segmentation_of_its_series(tmp_path):
    files = write_dicom_series(tmp_path / "ct", HU, AFFINE)
    source, mask = thresholded(tmp_path / "ct", np.zeros_like)
    write_dicom_seg(tmp_path / "seg.dcm", mask, source, labels={1: "aneurysm"}, algorithm="test")
    seg = pydicom.dcmread(tmp_path / "seg.dcm")
    assert not seg.pixel_array.any()
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == pydicom.dcmread(files[0]).SeriesInstanceUID


@pytest.mark.parametrize("select", [np.zeros_like, lambda hu: hu > 0])
def test_no_header_reaches_the_log(tmp_path, caplog, select):
    write_dicom_series(tmp_path / "ct", HU, AFFINE)
    source, mask = thresholded(tmp_path / "ct", select)
    with caplog.at_level("INFO"):  # the bundles' level
        write_dicom_seg(tmp_path / "seg.dcm", mask, source, labels={1: "aneurysm"}, algorithm="test")
    assert not caplog.records


def test_codes_are_those_of_the_dicom_standard():
    from pydicom.sr.codedict import codes

    known = {code.value for code in codes.SCT.concepts.values()}
    assert {value for pair in CODES.values() for value, _ in pair} <= known


@pytest.mark.parametrize("name", ["abdomen_jpeg2000", "head_tilted_uneven"])
def test_real_series(tmp_path, real_data, name):
    source, mask = thresholded(real_data / "dicom" / name, lambda hu: hu > 600)
    write_dicom_seg(tmp_path / "seg.dcm", mask, source, labels={1: "aneurysm"}, algorithm="test")
    points = segment_points(tmp_path / "seg.dcm", 1)
    index = np.rint((points - mask.affine[:3, 3]) @ np.linalg.inv(mask.affine[:3, :3]).T).astype(int)
    assert len(points) > mask.array.sum() / 2
    assert mask.array[tuple(index.T)].all()


def test_refusals_leave_no_file(tmp_path):
    write_dicom_series(tmp_path / "ct", HU, AFFINE)
    dicom, nifti = source_of(tmp_path / "ct"), source_of(write_nifti(tmp_path / "a.nii", HU, AFFINE))

    def refuse(source, affine, cause):
        with pytest.raises(UserError, match=cause):
            write_dicom_seg(tmp_path / "seg.dcm", Volume(MASK, affine), source, labels=LABELS, algorithm="test")

    refuse(nifti, AFFINE, "not DICOM")
    refuse(dicom, TILTED, "grid")
    assert not (tmp_path / "seg.dcm").exists()
