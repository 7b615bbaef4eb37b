"""Labels that would give a wrong number in silence. Each is read as it was meant, or refused by name."""

import nibabel as nib
import numpy as np
import pydicom
import pytest
from scipy import ndimage
from skimage.measure import find_contours

from custom_components.datasets import Inputs
from custom_components.errors import UserError
from custom_components.io import Volume, find_labelled, find_masks, find_scans, label_of, read_scan, source_of
from custom_components.workflows.check import check
from tests.bundles.test_label_forms import AFFINE, HU, LABEL, LUMEN, THROMBUS, files, other_seg
from tests.io.writers import LPS, make_affine, write_dicom_series, write_nifti, write_rtstruct, write_stl
from tests.toys import AORTA, BOTH, HEAD, TASKS, toy_scan


def mask_of(path, scan=None, bundle=AORTA, **options):
    return Inputs(TASKS[bundle], **options).mask(label_of(path), like=scan).array


def one_case(root, hu, label, affine=AFFINE, name="a"):
    write_nifti(root / f"images/{name}.nii.gz", hu, affine)
    write_nifti(root / f"labels/{name}.nii.gz", label.astype(np.uint8), affine)
    return root


def stored_seg(folder, kind, segments, change):
    other_seg(folder, write_dicom_series(folder / "ct", HU, AFFINE), kind, segments)
    dataset = pydicom.dcmread(folder / "export.dcm")
    change(dataset)
    dataset.save_as(folder / "export.dcm")
    return folder / "export.dcm", read_scan(source_of(folder / "ct"))


def storing(inside, outside=0, declared=255):
    def change(dataset):
        dataset.PixelData = np.where(dataset.pixel_array, inside, outside).astype(np.uint8).tobytes()
        dataset.MaximumFractionalValue = declared

    return change


@pytest.mark.parametrize("stored", [(1, 0, 255), (1, 0, 1), (255, 0, 1), (200, 1, 255), (200, 40, 1), (60, 40, 100)])
def test_a_fractional_seg_is_the_label_that_was_meant(stored, tmp_path):
    path, scan = stored_seg(tmp_path, "FRACTIONAL", {"clot": THROMBUS, "lumen": LUMEN}, storing(*stored))
    np.testing.assert_array_equal(mask_of(path, scan), LABEL)


def test_a_segment_with_voxels_never_becomes_empty(tmp_path):
    faint = stored_seg(tmp_path / "faint", "FRACTIONAL", {"aneurysm": LUMEN}, storing(100))
    with pytest.raises(UserError, match=r"export\.dcm is fractional, and no voxel of its segment 1"):
        mask_of(*faint, HEAD)
    for kind in ("BINARY", "LABELMAP"):
        segments = {"lumen": LUMEN, "clot": THROMBUS}
        undescribed = stored_seg(tmp_path / kind, kind, segments, lambda dataset: dataset.SegmentSequence.pop())
        with pytest.raises(UserError, match="which label its segment 2"):
            mask_of(*undescribed)
    with pytest.raises(UserError, match="only fractions"):
        mask_of(write_nifti(tmp_path / "scaled.nii", (LUMEN / 255).astype(np.float32), AFFINE))


@pytest.mark.parametrize("bundle", BOTH)
@pytest.mark.parametrize("part", [np.s_[:], np.s_[10:33, 8:31]], ids=["whole", "a crop with no air"])
def test_a_label_of_the_background_is_refused_with_no_map(bundle, part, tmp_path):
    hu, label, affine = toy_scan(bundle)
    wrong = (label == 0) if bundle == HEAD else (label == 1) + 1
    with pytest.raises(UserError, match=r"a\.nii\.gz cannot be a mask of .* inverted") as refused:
        check(Inputs(TASKS[bundle], one_case(tmp_path, hu[part], wrong[part], affine)))
    assert "label_map" not in str(refused.value)
    assert TASKS[bundle].mask_problem(Volume(wrong[part].astype(np.uint8), affine), None)


def test_a_background_that_leaves_the_corners_out_is_refused():
    x, y, _ = np.indices(HU.shape)
    in_view = np.hypot(x - 21, y - 19) < 19
    thin = Volume(np.where(np.hypot(x - 21, y - 19) < 13, HU, -1000), AFFINE)
    assert "lies in air" in TASKS[AORTA].mask_problem(Volume(np.uint8(in_view * (LUMEN + 1)), AFFINE), thin)
    assert "litres" in TASKS[HEAD].mask_problem(Volume(np.uint8(in_view), make_affine((5, 5, 5))), None)
    crop = Volume(np.pad(np.uint8(toy_scan(HEAD)[1] == 0), 9), make_affine((1, 1, 1)))
    assert "corners" in TASKS[HEAD].mask_problem(crop, None)


@pytest.mark.parametrize("bundle", BOTH)
def test_tight_crops_and_blocks_are_no_background(bundle):
    label = toy_scan(bundle)[1]
    (box,) = ndimage.find_objects(np.uint8(label > 0))
    for mask in (label[box], label[box][:, :, 4:5], np.ones((2, 2, 1)), np.pad(np.ones((14, 14, 14)), 1), label * 0):
        assert TASKS[bundle].mask_problem(Volume(mask.astype(np.uint8), make_affine((3, 3, 3))), None) is None


CENTRED = make_affine((1.5, 1.5, 1.5), origin=(47.25, 47.25, 0))


def trunk(blood=300):
    """A centred scan, in which half a turn takes the aorta into a vertebra that is brighter than it."""
    x, y, _ = np.indices((64, 64, 24))
    lumen, outer = np.hypot(x - 38, y - 20) < 5, np.hypot(x - 40, y - 20) < 9
    hu = np.select([lumen, outer, np.hypot(x - 26, y - 44) < 12], [blood, 40, 400], -80)
    hu = ndimage.gaussian_filter(hu.astype(float), 0.6) + np.random.default_rng(0).normal(0, 12, hu.shape)
    return Volume(hu.astype(np.int16), CENTRED), lumen, outer


def unstated_stl(path, mask, space):
    return write_stl(path, mask, CENTRED if space == "LPS" else LPS @ CENTRED)


@pytest.mark.parametrize("space", ["LPS", "RAS"])
@pytest.mark.parametrize("blood", [300, 45])
def test_a_surface_with_no_space_lies_where_its_scan_shows_it(space, blood, tmp_path):
    scan, lumen, outer = trunk(blood)
    np.testing.assert_array_equal(mask_of(unstated_stl(tmp_path / "a.stl", outer, space), scan), outer)
    unstated_stl(tmp_path / "b/outer_wall.stl", outer, space)
    unstated_stl(tmp_path / "b/lumen.stl", lumen, space)
    np.testing.assert_array_equal(mask_of(tmp_path / "b", scan), 2 * outer - lumen)


def test_a_surface_that_its_scan_does_not_place_is_refused_unless_it_states_its_space(tmp_path):
    scan, lumen, _ = trunk()
    for hu in (
        np.full_like(scan.array, 40),
        np.maximum(scan.array, scan.array[::-1, ::-1]) * (lumen | lumen[::-1, ::-1]),
    ):
        with pytest.raises(UserError, match=r"a\.stl does not say whether it is in LPS or RAS"):
            mask_of(unstated_stl(tmp_path / "a.stl", lumen, "RAS"), Volume(hu, CENTRED))
        stated = write_stl(tmp_path / "b.stl", lumen, CENTRED, "LPS")
        np.testing.assert_array_equal(mask_of(stated, Volume(hu, CENTRED)), lumen)


def structure_set(folder, outlines, affine, kind="CLOSED_PLANAR", decimals=6, name="aneurysm"):
    """``outlines`` are in voxels."""
    series = write_dicom_series(folder / "ct", HU, affine)
    dataset = pydicom.dcmread(write_rtstruct(folder / "rs.dcm", {name: LABEL > 2}, affine, series))
    for outline in outlines:
        contour = pydicom.Dataset()
        contour.ContourGeometricType = kind
        contour.ContourData = nib.affines.apply_affine(LPS @ affine, outline).round(decimals).ravel().tolist()
        dataset.ROIContourSequence[0].ContourSequence.append(contour)
    dataset.save_as(folder / "rs.dcm")
    return folder / "rs.dcm", read_scan(source_of(folder / "ct"))


@pytest.mark.parametrize(("degrees", "decimals"), [((0, 0, 0), 6), ((0, 0, 0), 1), ((10, -20, 15), 2)])
def test_contours_through_voxel_centres_keep_those_voxels_and_their_holes(degrees, decimals, tmp_path):
    drawn = THROMBUS.copy()
    drawn[3, 4, 5] = drawn[3:9, 30, 6] = drawn[0:3, 0:2, 7] = True
    outlines = [
        np.c_[np.rint(outline[:-1] - 1), [z] * (len(outline) - 1)]
        for z in range(drawn.shape[2])
        for outline in find_contours(np.pad(drawn[..., z], 1), 0.99, fully_connected="high")
    ]
    drawn[40, 4, 5] = drawn[40, 8:12, 5] = True
    outlines += [[[40, 4, 5]], [[40, 8, 5], [40, 11, 5]]]  # as OpenCV gives a lone voxel and a row
    path, scan = structure_set(tmp_path, outlines, make_affine(degrees=degrees), decimals=decimals)
    np.testing.assert_array_equal(mask_of(path, scan, HEAD), drawn)


@pytest.mark.parametrize(("low", "high", "inside"), [(2.25, 7.75, np.s_[3:8]), (2, 7.5, np.s_[2:8])])
def test_contours_between_centres_take_no_voxel_beyond_them(low, high, inside, tmp_path):
    square = [[low, low, 4], [high, low, 4], [high, high, 4], [low, high, 4]]
    expected = np.zeros_like(LABEL)
    expected[inside, inside, 4] = 1
    np.testing.assert_array_equal(mask_of(*structure_set(tmp_path, [square], AFFINE), HEAD), expected)


def test_a_lesion_that_is_only_a_point_is_refused_but_an_isocentre_is_ignored(tmp_path):
    with pytest.raises(UserError, match="points or open lines"):
        mask_of(*structure_set(tmp_path / "a", [[[5, 5, 5]]], AFFINE, "POINT"), HEAD)
    assert not mask_of(*structure_set(tmp_path / "b", [[[5, 5, 5]]], AFFINE, "POINT", name="iso"), HEAD).any()


@pytest.mark.parametrize(
    ("scan", "label"),
    [
        ("images/p1.nii.gz", "labels/p1.img"),
        ("imagesTr/p1_0000.nii.gz", "labelsTr/p1.img.gz"),
        ("images/p1.nii.gz", "labels/p1.npy"),
        ("images/p1.nii.gz", "labels/p1/000.png"),
        ("images/p1.nii.gz", "labels/p1/thrombus.mgz"),
        ("p1.nii.gz", "labels/final/p1.mgz"),
        ("p1/ct.nii.gz", "p1/label.img"),
    ],
)
def test_a_label_in_another_format_is_named(scan, label, tmp_path):
    write_nifti(tmp_path / scan, HU, AFFINE)
    (tmp_path / label).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / label).write_bytes(LABEL.tobytes())
    if "thrombus" in label:
        files(tmp_path / "labels/p1", lumen=LUMEN)
    with pytest.raises(UserError, match=f"{label} is in a format that is not read. Convert it") as refused:
        check(Inputs(TASKS[AORTA], tmp_path))
    assert "has a problem" in str(refused.value)


def test_such_a_mask_is_not_left_out_of_a_measurement_unless_it_was_converted(tmp_path):
    files(tmp_path, p1=LABEL)
    for name in ("p1.img", "p1.npz", "p2.img", "p2.hdr", "notes.txt"):
        (tmp_path / name).write_bytes(LABEL.tobytes())
    good, unread = find_masks(tmp_path)
    assert not good.problem and unread.name == "p2" and "p2.img is in a format" in unread.problem
    with pytest.raises(UserError, match=r"p1\.npz is in a format"):
        find_masks(tmp_path / "p1.npz")


NAMES = [
    ("abdominal_sac", "thoracic_sac"),
    ("p1_aorta", "p2_aorta"),
    ("p1_abdominal_aorta", "p1_thoracic_aorta"),
    ("aorta", "normal", "thrombus", "vein_across"),
    ("site/abdominal_sac", "site/thoracic_aorta"),
]


@pytest.mark.parametrize("names", NAMES)
def test_masks_with_their_scans_names_are_cases(names, tmp_path):
    for name in names:
        write_nifti(tmp_path / f"imagesTr/{name}_0000.nii.gz", HU, AFFINE)
        files(tmp_path / "labelsTr", **{name: LUMEN})
    cases, problems = find_labelled(tmp_path)
    assert not problems
    for masks in (
        [case.label for case in cases],
        find_masks(tmp_path),
        find_masks(tmp_path / "labelsTr", find_scans(tmp_path / "imagesTr")),
    ):
        assert [(mask.name, mask.structures) for mask in masks] == [(name, ()) for name in names]


@pytest.mark.parametrize(
    ("names", "mask"),
    [(NAMES[0], LUMEN), (NAMES[1], LUMEN), (("iliac_aneurysm", "left_sac", "normal"), LUMEN), (NAMES[3], LABEL)],
)
def test_with_no_scans_one_structure_at_several_places_or_whole_labels_are_cases(names, mask, tmp_path):
    files(tmp_path, **dict.fromkeys(names, mask))
    assert tuple(mask.name for mask in find_masks(tmp_path)) == names


def test_one_cases_structures_stay_together(tmp_path):
    files(tmp_path / "a", true_lumen=LUMEN, false_lumen=THROMBUS)
    files(tmp_path / "b", left_aneurysm=LUMEN, right_aneurysm=THROMBUS)
    files(tmp_path / "c", sac_lumen=LUMEN, sac_thrombus=THROMBUS)
    files(tmp_path / "d", kidney_left=LUMEN, kidney_right=THROMBUS)
    assert len(find_masks(tmp_path / "d")) == 1
    scan = source_of(write_nifti(tmp_path / "ct.nii.gz", HU, AFFINE))
    assert len(find_masks(tmp_path / "a")) == len(find_masks(tmp_path / "b", [scan])) == 1
    assert len(find_masks(tmp_path / "c")) == len(find_masks(tmp_path / "a", find_scans(tmp_path / "a"))) == 1
    write_nifti(tmp_path / "b/cta.nii.gz", HU, AFFINE)
    assert len(find_masks(tmp_path / "b")) == 1


def test_a_scan_may_be_named_for_a_structure_in_its_own_folder(tmp_path):
    for name, label in (("abdominal_sac", "label"), ("p1_aorta", "p1_aorta_seg")):
        write_nifti(tmp_path / f"{name}/{name}.nii.gz", HU, AFFINE)
        files(tmp_path / name, **{label: LABEL})
    cases, problems = find_labelled(tmp_path)
    assert not problems and [case.label.path.name for case in cases] == ["label.nii.gz", "p1_aorta_seg.nii.gz"]
