"""Real DICOM SEG, RTSTRUCT and Slicer files, against answers that other tools made."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from matplotlib.path import Path as Outline
from nibabel.affines import apply_affine

from custom_components.io import label_of, read_mask, read_scan, source_of

from .checks import LABELS


def masked(path, label_map, like=None):
    return read_mask(label_of(path), labels=LABELS, label_map=label_map, like=like)


@pytest.mark.parametrize(
    ("name", "number", "answer"),
    [("liver", 1, "liver_seg"), *(("partial_overlaps", n, f"partial_overlaps-{n}") for n in (1, 2, 3))],
)
def test_seg_is_its_nrrd(real_data, name, number, answer):
    folder = real_data / "label_files/dicom_seg"
    scan = read_scan(source_of(folder / "ct"))
    values = sitk.GetArrayFromImage(sitk.ReadImage(folder / f"{answer}.nrrd"))
    expected = masked(folder / f"{answer}.nrrd", {int(n): int(n == number) for n in np.unique(values)}, scan)
    ours = masked(folder / f"{name}.dcm", {n: int(n == number) for n in range(1, 6)}, scan)
    assert expected.array.any()
    np.testing.assert_array_equal(ours.array, expected.array)


@pytest.mark.parametrize("name", ["sparse-labelmap-noppv", "sparse-labelmap-ppv5"])
def test_label_map_with_frames_left_out_keeps_its_gap(real_data, name):
    path = real_data / "label_files/dicom_seg" / f"{name}.dcm"
    mask, dataset = masked(path, {"liver": 1}), pydicom.dcmread(path)
    assert mask.array.sum() == np.count_nonzero(dataset.pixel_array == 1)
    assert sorted(set(apply_affine(mask.affine, np.argwhere(mask.array))[:, 2].round(2))) == [-177.75, -172.75]
    assert not mask.array[..., 1].any()


def test_rtstruct_is_what_its_contours_enclose(real_data):
    folder = real_data / "label_files/rtstruct"
    scan = read_scan(source_of(folder / "ct"))
    mask = masked(folder / "structures.dcm", {"Vertebra_c40": 1, "LN_c40": 0, "Carina_c40": 0}, scan)
    expected, pixels = np.zeros(scan.array.shape, bool), np.argwhere(np.ones(scan.array.shape[:2]))
    rim = np.zeros_like(expected)
    for contour in pydicom.dcmread(folder / "structures.dcm").ROIContourSequence[3].ContourSequence:
        points = apply_affine(
            np.linalg.inv(scan.affine), np.array(contour.ContourData, float).reshape(-1, 3) * [-1, -1, 1]
        )
        expected[..., round(points[0, 2])] ^= Outline(points[:, :2]).contains_points(pixels).reshape(512, 512)
        rim[tuple(np.rint(points).astype(int).T)] = (
            True  # this file's contours step from one voxel's centre to the next
        )
    assert np.array_equal(mask.array, expected | rim) and scan.array[mask.array > 0].mean() > 100


def test_slicer_segment_in_a_second_layer(real_data):
    path = real_data / "label_files/slicer/SegmentationOverlapping.seg.nrrd"
    mask = masked(path, {"overlapping sphere": 1, "tissue": 0}, read_scan(source_of(path.with_name("CTChest4.nrrd"))))
    assert np.count_nonzero(mask.array) == np.count_nonzero(sitk.GetArrayFromImage(sitk.ReadImage(path))[..., 1])
