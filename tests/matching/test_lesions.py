"""Registering heads, and pairing their lesions."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine

from custom_components.matching import Mismatch, Status, Visit, compare_lesions
from custom_components.matching.head_scans import register_heads
from custom_components.matching.lesions import pair_lesions
from custom_components.morphometry import measure_lesions
from tests.matching.patients import head, posed

NODDED = posed((22, -6, 12), (40, -70, 300))
A, B, C, D, LOW = (-10, 0, 8), (10, 0, 8), (0, 6, -5), (-12, -5, -4), (5, 0, -19)


def visit(case, person, balls, pose=None, spacing=(0.8, 0.8, 0.8), low=-24):
    scan, mask = head(person, balls, posed() if pose is None else pose, spacing, low)
    return Visit({"case": case, **measure_lesions(mask.array, mask.affine).values}, scan=scan)


@pytest.fixture(scope="module")
def first():
    return visit("first", 1, {A: 7, B: 6, C: 5, LOW: 4})


@pytest.fixture(scope="module")
def second():
    """B has outgrown A, C has gone, D is new, and the scan ends above LOW."""
    return visit("second", 1, {A: 7, B: 9, D: 4}, NODDED, (-0.7, -0.7, 1.0), low=-13)


@pytest.fixture(scope="module")
def comparison(first, second):
    return compare_lesions(first, second)


def test_the_pose_is_found(comparison):
    assert apply_affine(comparison.pose, [A, B, C]) == pytest.approx(apply_affine(NODDED, [A, B, C]), abs=0.3)


def test_lesions_are_paired_by_place_and_not_by_number(comparison):
    found = [(one.target, one.status, one.before.lesion, one.after.lesion) for one in comparison.changes]
    assert found == [
        ("lesion_1", Status.COMPARED, 1, 2),
        ("lesion_2", Status.COMPARED, 2, 1),
        ("lesion_3", Status.VANISHED, 3, None),
        ("lesion_4", Status.NOT_COMPARED, 4, None),
        ("lesion_5", Status.NEW, None, 3),
    ]
    same, grown, _, outside, new = comparison.changes
    assert same.within_scatter and not grown.within_scatter
    assert grown.change_mm == pytest.approx(3, abs=0.5)
    assert grown.change_mm3 == pytest.approx(np.pi / 6 * (9**3 - 6**3), rel=0.06)
    assert "outside the later scan" in outside.reason
    assert new.change_mm is None and new.before.volume_mm3 is None


def test_a_lesion_keeps_its_name_at_the_next_visit(comparison, second):
    third = visit("third", 1, {B: 9, D: 8, C: 4})
    found = [(one.target, one.status) for one in compare_lesions(second, third, comparison).changes]
    assert found == [("lesion_1", "vanished"), ("lesion_2", "compared"), ("lesion_5", "compared"), ("lesion_6", "new")]


def test_a_plain_scan_shows_no_absence_and_a_cut_lesion_has_no_growth(first):
    later = visit("later", 1, {A: 7, LOW: 4}, low=-18)
    plain = replace(later, values=later.values | {"warning_codes": ["no_contrast"]})
    _, unseen, _, cut = compare_lesions(first, plain).changes
    assert unseen.status == Status.NOT_COMPARED and "no arterial contrast" in unseen.reason
    assert cut.status == Status.NOT_COMPARED and cut.change_mm3 is None and "edge of a scan" in cut.reason


def test_another_patient_is_refused(first):
    with pytest.raises(Mismatch, match="different patients"):
        compare_lesions(first, visit("other", 2, {A: 7, B: 6, C: 5, LOW: 4}))


def test_a_real_head_is_found_under_another_pose_and_coverage(real_data):
    from custom_components.io import Volume, read_scan, source_of
    from custom_components.morphometry.grid import resample, world_bounds

    scan = read_scan(source_of(real_data / "head_ct.nii.gz"))
    moved = Volume(scan.array, NODDED @ scan.affine)
    bounds = world_bounds(moved) + np.array([[0, 0, 120], [0, 0, -70]])
    pose, likeness = register_heads(scan, resample(moved, bounds, 1.3, outside=-1000))
    points = world_bounds(scan).mean(axis=0) + 40 * np.eye(3)
    assert likeness > 0.9 and apply_affine(pose, points) == pytest.approx(apply_affine(NODDED, points), abs=0.5)


def lesion(centre, diameter_mm):
    return {"centroid_ras_mm": centre, "volume_mm3": np.pi / 6 * diameter_mm**3}


@given(st.permutations(range(5)), st.integers(0, 5), st.tuples(*[st.floats(-180, 180)] * 3))
def test_pairs_do_not_depend_on_order_or_pose(order, kept, degrees):
    pose, centres = posed(degrees, (5, 60, -70)), np.outer(range(5), [7, 4, 0])
    before = [lesion(centre, 4) for centre in centres]
    after = [lesion(apply_affine(pose, centres[index] + 0.6), 5) for index in order[:kept]]
    assert pair_lesions(before, after, pose)[0] == {index: place for place, index in enumerate(order[:kept])}


def test_a_speck_does_not_take_the_place_of_a_grown_sac():
    after = [lesion((1, 0, 0), 1.5), lesion((-3, 0, 0), 9)]
    assert pair_lesions([lesion((0, 0, 0), 7)], after, posed())[0] == {0: 1}
