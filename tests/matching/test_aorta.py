"""Two visits of an aorta, against closed forms."""

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine

from custom_components.matching import Mismatch, Status, Visit, compare_aortas
from custom_components.matching.wall import aortic_wall_growth, outward_mm
from tests.matching.patients import SAC_Z, abdomen, aorta_values, posed, radius, volume_mm3

poses = st.builds(posed, st.tuples(*[st.floats(-15, 15)] * 3), st.tuples(*[st.floats(-400, 400)] * 3))
lows, highs = st.integers(-40, 15), st.integers(110, 200)


def changes(earlier, later):
    return {change.target: change for change in compare_aortas(Visit(earlier), Visit(later)).changes}


@given(st.floats(0, 8), lows, highs, lows, highs, poses)
def test_growth_is_that_of_the_shared_stretch_in_any_pose_and_coverage(growth, low, high, low_2, high_2, pose):
    change = changes(aorta_values(44, low, high, posed()), aorta_values(44 + growth, low_2, high_2, pose))["abdominal"]
    bottom, top = max(low, low_2) + 5, min(high, high_2) - 5
    assert change.change_mm == pytest.approx(growth, abs=0.1)
    assert change.equal_area_change_mm == pytest.approx(growth, abs=0.1) and not change.warnings
    assert change.same_level_from_mm == pytest.approx(44, abs=0.3)
    assert change.shared_length_mm == pytest.approx(top - bottom, abs=2.5)
    assert change.before.volume_mm3 == pytest.approx(volume_mm3(44, bottom, top), rel=0.015)
    added = volume_mm3(44 + growth, bottom, top) - volume_mm3(44, bottom, top)
    assert change.change_mm3 == pytest.approx(added, abs=250)


@given(poses, lows, highs)
def test_the_pose_of_a_winding_aorta_is_found_from_its_mask(pose, low, high):
    earlier, later = aorta_values(40, 0, 150, posed(), sway_mm=12), aorta_values(43, low, high, pose, sway_mm=12)
    found = compare_aortas(Visit(earlier), Visit(later)).pose
    points = earlier["aneurysm"]["profile"]["centreline_ras_mm"]
    assert np.linalg.norm(apply_affine(found, points) - apply_affine(pose, points), axis=1).max() < 2


@pytest.mark.parametrize(("growth", "within"), [(0.4, True), (-0.4, True), (4, False), (-4, False)])
def test_a_small_change_is_marked_as_scatter(growth, within):
    change = changes(aorta_values(44, 0, 150, posed()), aorta_values(44 + growth, 0, 150, posed()))["abdominal"]
    assert change.within_scatter is within and change.volume_within_scatter is within


def test_a_landmark_placed_elsewhere_is_no_growth():
    earlier = aorta_values(44, 0, 170, posed(), renal=110)
    found = changes(earlier, aorta_values(44, 0, 150, posed(), renal=130, source="estimated"))
    assert found["infrarenal"].after.volume_mm3 == pytest.approx(volume_mm3(44, 5, 110), rel=0.01)
    assert found["infrarenal"].change_mm3 == pytest.approx(0, abs=100)
    assert found["suprarenal"].change_mm3 == pytest.approx(0, abs=100)


def test_a_gap_in_one_mask_is_left_out_of_both():
    change = changes(aorta_values(44, 0, 150, posed(), lost=(100, 120)), aorta_values(44, 0, 150, posed()))["abdominal"]
    assert change.shared_length_mm == pytest.approx(120, abs=1)
    assert change.change_mm3 == pytest.approx(0, abs=100)


def test_a_sac_that_only_one_scan_shows_is_no_growth_but_is_named():
    earlier, later = (aorta_values(50, low, 220, posed(), renal=130, sway_mm=8) for low in (80, 0))
    change = changes(earlier, later)["abdominal"]
    assert change.change_mm == pytest.approx(0, abs=0.3)
    assert [warning.code for warning in change.warnings] == ["widest_not_shared"] and "50.0 mm" in change.warnings[0]


def test_a_longer_chord_with_no_more_area_is_pointed_out():
    later = aorta_values(44, 0, 150, posed())
    later["aneurysm"]["profile"]["diameter_mm"][43:48] += 3
    change = changes(aorta_values(44, 0, 150, posed()), later)["abdominal"]
    assert (change.change_mm, change.equal_area_change_mm) == pytest.approx((3, 0), abs=0.1)
    assert [warning.code for warning in change.warnings] == ["uneven_change"]


def test_a_segment_that_is_not_shared_is_empty_with_a_reason():
    change = changes(aorta_values(44, 0, 150, posed()), aorta_values(44, 0, 150, posed()))["left_iliac"]
    assert (change.status, change.change_mm, change.before.volume_mm3) == (Status.NOT_COMPARED, None, None)
    assert "either scan" in change.reason


def test_featureless_tubes_say_that_their_levels_are_uncertain():
    def codes(widest_mm):
        visits = [Visit(aorta_values(widest_mm, 0, high, posed())) for high in (100, 200)]
        return [warning.code for warning in compare_aortas(*visits).warnings]

    assert codes(20) == ["matched_by_shape", "levels_uncertain"] and codes(44) == ["matched_by_shape"]


def test_a_sac_that_has_doubled_is_not_slid_aside_to_where_only_healthy_ends_meet():
    change = changes(aorta_values(34, 0, 120, posed()), aorta_values(48, -20, 150, posed()))["abdominal"]
    assert change.change_mm == pytest.approx(14, abs=0.1)


def test_unlike_aortas_are_refused():
    with pytest.raises(Mismatch, match="different patients"):
        changes(aorta_values(44, 0, 150, posed(), renal=110), aorta_values(44, 0, 150, posed(), renal=140, sway_mm=15))


def test_a_chest_is_not_compared_with_an_abdomen():
    chest = aorta_values(20, 0, 150, posed())
    chest["segments"] |= {"thoracic": {"length_mm": 150}, "abdominal": None}
    with pytest.raises(Mismatch, match="of the chest and the other of the abdomen"):
        changes(chest, aorta_values(20, 0, 150, posed()))


def test_short_and_empty_masks_are_refused():
    whole, empty = aorta_values(44, 0, 150, posed()), aorta_values(44, 0, 150, posed(), case="second")
    empty |= {"aneurysm": {"profile": None}, "finding": "no aorta found"}
    with pytest.raises(Mismatch, match="second has no aorta to compare: no aorta found"):
        changes(whole, empty)
    with pytest.raises(Mismatch, match="needs 40 mm"):
        changes(whole, aorta_values(44, 50, 70, posed()))


def visit_with_scan(person, low, high, pose, spacing):
    return Visit(aorta_values(20, low, high, pose), scan=abdomen(person, 20, low, high, pose, spacing)[0])


def test_scans_place_a_tube_that_has_no_features_and_tell_patients_apart():
    pose = posed((6, -4, 7), (30, -20, 250))
    earlier = visit_with_scan(1, 0, 120, posed(), (2, 2, 2))
    comparison = compare_aortas(earlier, visit_with_scan(1, 37, 140, pose, (-1.7, -1.7, 3)))
    points = np.array([[0, 0, 40], [0, 0, 120], [30, -30, 80]])
    assert apply_affine(comparison.pose, points) == pytest.approx(apply_affine(pose, points), abs=0.5)
    assert comparison.warnings == []
    with pytest.raises(Mismatch, match="different patients"):
        compare_aortas(earlier, visit_with_scan(2, 0, 120, posed(), (2, 2, 2)))


def test_distance_from_a_wall_is_signed():
    ball = trimesh.creation.icosphere(4, 10)
    assert outward_mm(ball, np.array([[0, 0, 13.0], [-8, 0, 0]])) == pytest.approx([3, -2], abs=0.05)


def test_a_sac_that_grows_forwards_shows_so_however_the_aorta_has_drifted():
    pose, z = posed((5, 0, 10), (10, 20, 30)), np.linspace(0, 150, 151)
    wall = trimesh.creation.revolve(np.r_[[[0, 0]], np.c_[radius(z, 44), z], [[0, 150]]], sections=90)
    later = aorta_values(50, 0, 150, posed())
    centreline = later["aneurysm"]["profile"]["centreline_ras_mm"]
    centreline[:, 1] += radius(centreline[:, 2], 50) - radius(centreline[:, 2], 44)
    centreline[:] = apply_affine(pose, centreline)
    comparison = compare_aortas(Visit(aorta_values(44, 0, 150, posed())), Visit(later))
    comparison.pose[:] = pose @ posed(shift=(0, 2, 0))
    front, back, neck, beyond = (0, 28, SAC_Z), (0, -22, SAC_Z), (0, 10, 125), (0, 10, 170)
    growth = aortic_wall_growth(comparison, wall, apply_affine(pose, [front, back, neck, beyond]))
    assert growth == pytest.approx([6, 0, 0, np.nan], abs=0.7, nan_ok=True)
