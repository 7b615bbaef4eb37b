import nibabel as nib
import numpy as np
import pytest

from custom_components.errors import UserError
from custom_components.io import Volume, parse_label_map, read_mask, source_of, write_volume

from .checks import AFFINE, HU, LABELS, MASK, read
from .writers import (
    AXIS_ORDERS,
    make_affine,
    reoriented,
    write_dicom_series,
    write_file,
    write_nifti,
    write_slicer_segmentation,
)

SCAN = Volume(HU, AFFINE)
TRUTH = MASK.copy()
TRUTH[4:7, 9:12, 8:10] = 2


def label(path, **options):
    return read_mask(source_of(path), **{"labels": LABELS, "like": SCAN, **options})


def assert_is_truth(mask):
    np.testing.assert_array_equal(mask.array, TRUTH, strict=True)
    np.testing.assert_array_equal(mask.affine, AFFINE)


def moved(affine, voxels):
    return affine @ nib.affines.from_matvec(np.eye(3), voxels)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
def test_a_label_in_any_axis_order_comes_back_on_the_scans_grid(tmp_path, name):
    for order in AXIS_ORDERS:
        assert_is_truth(label(write_file(tmp_path / name, *reoriented(TRUTH, AFFINE, order))))


@pytest.mark.parametrize("stored_as", ["float32", "float64", "uint8", "int16"])
def test_whole_floats_and_rounded_geometry_are_accepted(tmp_path, stored_as):
    affine = AFFINE + 1e-7 * (AFFINE[3] == 0)
    assert_is_truth(label(write_nifti(tmp_path / "a.nii", TRUTH.astype(float), affine, stored_as=stored_as)))


def test_a_label_whose_editor_squared_up_the_directions_is_accepted(tmp_path):
    array = np.zeros((512, 512, 4), np.uint8)
    like = Volume(array, make_affine(tilt=0.06))
    np.testing.assert_array_equal(
        label(write_nifti(tmp_path / "a.nii", array, make_affine()), like=like).affine, like.affine
    )


@pytest.mark.parametrize(
    ("array", "affine", "cause"),
    [
        (TRUTH, nib.affines.from_matvec(np.eye(3), (0, 10, 0)) @ AFFINE, "shifted by 10.00 mm"),
        (TRUTH, moved(AFFINE, (0.5, 0, 0)), "shifted by 0.35 mm"),
        (TRUTH, AFFINE @ np.diag([-1, 1, 1, 1]), "shifted"),
        (TRUTH, AFFINE @ np.diag([1, 1, 1.05, 1]), "not on its scan's grid"),
        (TRUTH, np.eye(4), "not on its scan's grid"),
        (TRUTH[1:], moved(AFFINE, (2, 0, 0)), "not on its scan's grid"),
        (TRUTH * 3, AFFINE, "holds 3, 6.*--label_map"),
        (TRUTH.astype(np.int16) * 256, AFFINE, "holds 256, 512"),
        (-TRUTH.astype(np.int16), AFFINE, "holds -2, -1"),
        (TRUTH * 0.4, AFFINE, "not whole numbers"),
        (np.where(TRUTH, np.nan, 0), AFFINE, "not whole numbers"),
        (HU, AFFINE, "a scan and not a mask"),
    ],
)
def test_bad_labels_are_refused(tmp_path, array, affine, cause):
    with pytest.raises(UserError, match=f"a.nii .*{cause}"):
        label(write_nifti(tmp_path / "a.nii", array, affine))


def test_label_map_converts_all_values_at_once(tmp_path):
    path = write_nifti(tmp_path / "a.nii", np.uint8([0, 255, 1])[TRUTH], AFFINE)
    with pytest.raises(UserError, match=r"holds 255.*--label_map VALUE:LABEL"):
        label(path)
    assert_is_truth(label(path, label_map={255: 1, 1: 2}))
    np.testing.assert_array_equal(label(path, label_map={255: 1, 1: 0}).array, MASK)
    with pytest.raises(UserError, match="converts to 7"):
        label(path, label_map={255: 7})


def test_an_empty_label_is_valid(tmp_path):
    assert not label(write_nifti(tmp_path / "a.nii", 0 * MASK, AFFINE)).array.any()


def test_a_label_drawn_on_a_regridded_series_is_accepted(tmp_path):
    places = [*range(7), *range(8, 22, 2)]
    write_dicom_series(tmp_path / "ct", HU, make_affine(tilt=18), places=places, SliceThickness=3)
    scan = read(tmp_path / "ct")
    write_volume(tmp_path / "a.nii.gz", Volume(scan.array > 200, scan.affine))
    np.testing.assert_array_equal(label(tmp_path / "a.nii.gz", like=scan).array, scan.array > 200)


SWAPPED = np.uint8([0, 2, 1])[TRUTH]
LAYERS = np.uint8([TRUTH > 0, TRUTH == 1])


@pytest.mark.parametrize(
    ("array", "segments", "label_map"),
    [
        (TRUTH, [("Segment_1", 0, 1), ("Segment_2", 0, 2)], None),
        (SWAPPED, [("Thrombus", 0, 1), ("lumen", 0, 2)], None),
        (SWAPPED, [("Thrombus", 0, 1), ("lumen", 0, 2)], {1: 2, 2: 1}),
        (SWAPPED, [("ILT", 0, 1), ("aortic lumen", 0, 2)], {1: 2, 2: 1}),
        (SWAPPED, [("mural thrombus", 0, 1), ("aortic lumen", 0, 2)], None),
        (SWAPPED, [("ILT", 0, 1), ("Aorta", 0, 2), ("unused", 0, 3)], None),
        (SWAPPED, [("clot", 0, 1), ("blood", 0, 2)], None),
        (SWAPPED, [("red", 0, 1), ("blue 2", 0, 2)], {"Red": "thrombus", "blue_2": 1}),
        (LAYERS, [("OuterWall", 0, 1), ("lumen", 1, 1)], None),
        (LAYERS, [("thrombus", 0, 1), ("Lumen_1", 1, 1)], None),
    ],
)
def test_slicer_segments_by_name_layer_and_cropped_extent(tmp_path, array, segments, label_map):
    path = tmp_path / "a.seg.nrrd"
    write_slicer_segmentation(path, array[..., 3:20, 2:15, 1:11], moved(AFFINE, (3, 2, 1)), segments)
    assert_is_truth(label(path, label_map=label_map))


@pytest.mark.parametrize(
    ("array", "segments", "offset", "cause"),
    [
        (SWAPPED, [("thrombus", 0, 1), ("Segment_2", 0, 2)], 0, "segment 2"),
        (SWAPPED, [("red", 0, 1), ("blue", 0, 2)], 0, "segment 1"),
        (SWAPPED, [("aorta without thrombus", 0, 1), ("lumen", 0, 2)], 0, "segment 1"),
        (LAYERS, [("Segment_1", 0, 1), ("Segment_2", 1, 1)], 0, "segment 1"),
        (MASK.clip(0, 1), [("Aneurysm", 0, 1)], 0, "segment 1"),
        (MASK * 3, [("kidney", 0, 3)], 0, "only other structures"),
        (MASK, [("lumen", 0, 1)], 7, "grid"),
        (MASK[:-4], [("lumen", 0, 1)], 1.5, "shifted"),
    ],
)
def test_unclear_slicer_segments_are_refused(tmp_path, array, segments, offset, cause):
    with pytest.raises(UserError, match=cause):
        label(write_slicer_segmentation(tmp_path / "a.seg.nrrd", array, moved(AFFINE, (offset, 0, 0)), segments))


@pytest.mark.parametrize(
    "value",
    [
        *({255: 1, 128: 2}, {"255": "1", "128": 2.0}, ("255:1", "128:2")),
        *("255:1,128:2", "255=1, 128=2", "255:1 128:2", "{255: 1, 128: 2}", '{"255": 1, "128": 2}'),
    ],
)
def test_label_map_spellings(value):
    assert parse_label_map(value) == {255: 1, 128: 2}


@pytest.mark.parametrize("value", [None, "", {}])
def test_no_label_map(value):
    assert parse_label_map(value) is None


@pytest.mark.parametrize("value", [255, True, (255, 1), "255:1,255:2", "0.5:1", "255:1.5", "255:1.05", "1:-1"])
def test_unclear_label_maps_are_refused(value):
    with pytest.raises(UserError, match="such as 255:1"):
        parse_label_map(value)


def test_real_masks_match_nibabel(real_data):
    for path in sorted((real_data / "aneurysm_masks").glob("*.nii.gz")):
        mask, image = label(path, like=None), nib.load(path)
        np.testing.assert_array_equal(mask.array, image.get_fdata())
        np.testing.assert_array_equal(mask.affine, image.affine)
