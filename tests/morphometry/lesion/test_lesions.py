"""Intracranial aneurysms against closed forms."""

import numpy as np
import pytest

from custom_components.morphometry import measure_lesions
from custom_components.morphometry.lesion.dome import DOME_KEYS

from ..shapes import HEAD_GRIDS, angiogram, ellipsoid, rod, union, voxelise

on_every_grid = pytest.mark.parametrize("grid", HEAD_GRIDS)


def voxel_mm(grid):
    """The side of a cube of the voxel's volume: stricter than its longest side."""
    return np.cbrt(abs(np.linalg.det(HEAD_GRIDS[grid])))


def ball_on_tube(grid, radius, tube_radius, offset, *, label_radius=None, blood_hu=350, bone=None):
    """A ball whose centre is ``offset`` above the axis of a tube along x. The label leaves out the tube."""
    tube, ball = rod((-50, 0, 0), (50, 0, 0), tube_radius), ellipsoid((0, 0, offset), radius)
    label, reach = ellipsoid((0, 0, offset), label_radius or radius), radius + 9
    mask = voxelise(
        HEAD_GRIDS[grid], (-reach, -reach, -9), (reach, reach, offset + reach), lambda p: label(p) & ~tube(p)
    )
    scan = angiogram(mask, union(tube, ball), blood_hu=blood_hu, bone=bone)
    return measure_lesions(mask.array, mask.affine, image=scan).values["lesions"][0]


def true_neck(radius, tube_radius, offset):
    """The diameter and the height of the plane of the tube's wall within the ball, by quadrature around the tube."""
    angles = np.linspace(-np.pi, np.pi, 20001)
    z = tube_radius * np.cos(angles)
    lengths = 2 * np.sqrt(np.maximum(radius**2 - tube_radius**2 - offset**2 + 2 * offset * z, 0))
    return 2 * np.sqrt(np.sum(lengths * z) * (angles[1] - angles[0]) / np.pi), np.average(z, weights=lengths)


@on_every_grid
@pytest.mark.parametrize("diameter", [3, 5, 10, 25])
def test_the_diameter_of_a_ball_is_within_a_voxel(grid, diameter):
    centre = np.array([7.3, -20.1, 11.6])
    mask = voxelise(
        HEAD_GRIDS[grid], centre - diameter / 2 - 2, centre + diameter / 2 + 2, ellipsoid(centre, diameter / 2)
    )
    (lesion,) = measure_lesions(mask.array, mask.affine).values["lesions"]
    assert lesion["max_diameter_mm"] == pytest.approx(diameter, abs=voxel_mm(grid))
    assert lesion["centroid_ras_mm"] == pytest.approx(centre, abs=voxel_mm(grid) / 2)
    if diameter >= 10:
        assert lesion["volume_mm3"] == pytest.approx(np.pi * diameter**3 / 6, rel=0.02)
        assert lesion["surface_mm2"] == pytest.approx(np.pi * diameter**2, rel=0.06)
        assert lesion["undulation_index"] < 0.02


@on_every_grid
def test_the_longest_chord_of_a_slanted_capsule(grid):
    mask = voxelise(HEAD_GRIDS[grid], (-5, -5, -5), (11, 9, 17), rod((0, 0, 0), (4, 3, 12), 2.5, rounded=True))
    (lesion,) = measure_lesions(mask.array, mask.affine).values["lesions"]
    assert lesion["max_diameter_mm"] == pytest.approx(13 + 5, abs=voxel_mm(grid))


def test_the_undulation_of_two_lobes():
    lobes = union(ellipsoid((-4, 0, 0), 5), ellipsoid((4, 0, 0), 5))
    mask = voxelise(HEAD_GRIDS["fine, oblique"], (-11, -7, -7), (11, 7, 7), lobes)
    ball, cap = 4 / 3 * np.pi * 5**3, np.pi * (3 * 5 - 1) / 3
    expected = 1 - 2 * (ball - cap) / (ball + np.pi * 25 * 8)
    (lesion,) = measure_lesions(mask.array, mask.affine).values["lesions"]
    assert lesion["undulation_index"] == pytest.approx(expected, abs=0.02)


@on_every_grid
@pytest.mark.parametrize(("radius", "tube_radius", "offset"), [(2.5, 1.5, 3), (5, 2, 5.8), (4, 2.5, 4), (9, 2, 10)])
def test_the_neck_and_height_of_a_ball_on_a_tube(grid, radius, tube_radius, offset):
    lesion = ball_on_tube(grid, radius, tube_radius, offset)
    neck, plane = true_neck(radius, tube_radius, offset)
    assert lesion["neck_diameter_mm"] == pytest.approx(neck, abs=2 * voxel_mm(grid))
    assert lesion["height_mm"] == pytest.approx(offset + radius - plane, abs=2 * voxel_mm(grid))
    assert lesion["parent_diameter_mm"] == pytest.approx(2 * tube_radius, abs=np.abs(HEAD_GRIDS[grid]).max())
    assert lesion["neck_normal_ras"][2] > 0.95


def test_the_indices_of_a_ball_on_a_tube():
    lesion = ball_on_tube("fine, oblique", 6, 3, 7.5)
    neck, plane = true_neck(6, 3, 7.5)
    height = 7.5 + 6 - plane
    volume, area = np.pi * height**2 * (6 - height / 3), 2 * np.pi * 6 * height
    assert lesion["aspect_ratio"] == pytest.approx(height / neck, rel=0.15)
    assert lesion["bottleneck_factor"] == pytest.approx(12 / neck, rel=0.15)
    assert lesion["size_ratio"] == pytest.approx(height / 6, rel=0.1)
    for index in ("nonsphericity_index", "ellipticity_index"):
        assert lesion[index] == pytest.approx(1 - np.cbrt(18 * np.pi) * volume ** (2 / 3) / area, abs=0.03)


def test_a_hemisphere_scores_zero():
    ball = ellipsoid((0, 0, 0), 6)
    mask = voxelise(HEAD_GRIDS["fine, oblique"], (-15, -15, -9), (15, 15, 12), lambda p: ball(p) & (p[:, 2] > 0))
    scan = angiogram(mask, union(ball, lambda points: points[:, 2] <= 0))
    (lesion,) = measure_lesions(mask.array, mask.affine, image=scan).values["lesions"]
    assert lesion["nonsphericity_index"] == pytest.approx(0, abs=0.04)
    assert lesion["ellipticity_index"] == pytest.approx(0, abs=0.04)
    assert lesion["aspect_ratio"] == pytest.approx(0.5, abs=0.05)
    assert lesion["bottleneck_factor"] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    "hazard", [{"label_radius": 4.5}, {"bone": lambda points: points[:, 1] > 5.2}], ids=["tight label", "bone"]
)
def test_other_brightness_beside_the_dome_is_not_the_neck(hazard):
    lesion = ball_on_tube("fine, oblique", 5, 2, 5.5, **hazard)
    neck, _ = true_neck(hazard.get("label_radius", 5), 2, 5.5)
    assert lesion["neck_diameter_mm"] == pytest.approx(neck, abs=2 * voxel_mm("fine, oblique"))
    assert lesion["neck_normal_ras"][2] > 0.9


@pytest.mark.parametrize(
    ("case", "reason"),
    [({"offset": 5.5, "blood_hu": 50}, "not filled with contrast"), ({"offset": 12}, "No contrast-filled artery")],
)
def test_a_neck_that_the_scan_does_not_show_is_not_invented(case, reason):
    lesion = ball_on_tube("millimetre", 5, 2, **case)
    assert all(lesion[key] is None and reason in lesion["reasons"][key] for key in DOME_KEYS)


def test_a_fusiform_swelling_is_marked_as_having_two_contacts():
    ball = ellipsoid((0, 0, 0), 4)
    mask = voxelise(HEAD_GRIDS["sheared"], (-14, -8, -8), (14, 8, 8), ball)
    result = measure_lesions(
        mask.array, mask.affine, image=angiogram(mask, union(ball, rod((-20, 0, 0), (20, 0, 0), 2)))
    )
    assert result.values["lesions"][0]["neck_ambiguous"] and "more than one place" in result.warnings[0]


def test_lesions_are_26_connected_largest_first_and_marked_at_the_edge():
    mask = np.zeros((30, 30, 30), np.uint8)
    mask[0:4, 3:7, 3:7] = 1
    mask[10:14, 10:14, 10:14] = mask[14:18, 14:18, 14:18] = 1
    result = measure_lesions(mask, np.diag([0.5, 0.5, 2, 1]))
    assert [(lesion["volume_mm3"], lesion["cut_off"]) for lesion in result.values["lesions"]] == [
        (64, False),
        (32, True),
    ]
    assert result.warnings == ["Cut off by the edge of the scan, so perhaps larger than measured: lesion 2."]
    assert "scan" in result.values["lesions"][0]["reasons"]["neck_diameter_mm"]


def test_a_scan_on_another_grid_is_refused():
    with pytest.raises(ValueError, match="shape"):
        measure_lesions(np.ones((3, 3, 3), np.uint8), np.eye(4), image=np.ones((3, 3, 4)))


@pytest.mark.parametrize(("radius", "tube_radius", "offset"), [(4, 2.5, 4), (5, 2, 4.5), (6, 3, 7.5)])
def test_the_hollow_that_the_artery_leaves_is_no_undulation(radius, tube_radius, offset):
    assert ball_on_tube("fine, oblique", radius, tube_radius, offset)["undulation_index"] < 0.03


@on_every_grid
def test_neck_and_width_of_an_oval_dome_cut_by_a_plane(grid):
    dome = ellipsoid((0, 0, 3), (6, 4, 5))
    mask = voxelise(HEAD_GRIDS[grid], (-15, -13, -9), (15, 13, 14), lambda p: dome(p) & (p[:, 2] > 0))
    scan = angiogram(mask, union(dome, ellipsoid((0, 0, -2), (6, 4, 3.4)), rod((-30, 0, -4), (30, 0, -4), 2.5)))
    (lesion,) = measure_lesions(mask.array, mask.affine, image=scan).values["lesions"]
    assert lesion["neck_diameter_mm"] == pytest.approx(2 * 0.8 * np.sqrt(6 * 4), abs=voxel_mm(grid))
    assert lesion["neck_max_mm"] == pytest.approx(12 * 0.8, abs=1.5 * voxel_mm(grid))
    assert lesion["width_mm"] == pytest.approx(12, abs=voxel_mm(grid))
    assert lesion["dome_to_neck"] == pytest.approx(1 / 0.8, abs=0.15)
