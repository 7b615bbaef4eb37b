"""Each kind of wrong mask is named, sized and placed, and the right one raises no doubt."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from custom_components.morphometry import measure_aorta, measure_lesions
from tests.morphometry.shapes import angiogram, axes, between, ellipsoid, points_of, rod, union, voxelise

GRID = (axes((-1.3, 1.3, 2)), (-45, -45, 0), (55, 45, 200))
LUMEN, SAC = rod((5, 0, -10), (5, 0, 210), 10), ellipsoid((5, 4, 70), (24, 24, 40))
STOMACH = ellipsoid((40, 20, 150), 13)


@cache
def scan():
    """Blood, and clot around it, in fat."""
    mask = voxelise(*GRID, LUMEN, SAC)
    hu = ndimage.gaussian_filter(np.choose(mask.array, [-90.0, 300, 40]), 0.6)
    return hu + np.random.default_rng(0).normal(0, 12, hu.shape)


def doubts(*shapes, with_scan=True, **options):
    mask = voxelise(*GRID, *shapes)
    found = measure_aorta(mask.array, mask.affine, image=scan() if with_scan else None, **options).doubts
    return {doubt.code: doubt for doubt in found}


def amount(doubt):
    return next(float(word) for word in doubt.text.split() if word[0].isdigit())


def test_the_right_mask_raises_no_doubt_and_a_short_scan_is_only_a_note():
    mask = voxelise(*GRID, LUMEN, SAC)
    result = measure_aorta(mask.array, mask.affine, image=scan())
    assert (result.doubts, result.warnings, [note.code for note in result.notes]) == ([], [], ["no_bifurcation"])


def test_a_lost_end_is_measured_to_the_edge_of_the_scan_unless_it_is_out_of_range():
    short = between(LUMEN, -10, 140)
    doubt = doubts(short, SAC, with_scan=False)["stops_short"]
    assert amount(doubt) == pytest.approx(62, abs=4) and "upper" in doubt.text and doubt.weight > 0.5
    assert doubt.ras_mm == pytest.approx((5, 0, 140), abs=3)
    assert not doubts(short, SAC, with_scan=False, z_range_mm=(0, 120))


def test_a_lost_stretch_is_a_gap_and_the_sac_below_it_is_measured():
    mask = voxelise(*GRID, union(between(LUMEN, -10, 130), between(LUMEN, 160, 210)), SAC)
    result = measure_aorta(mask.array, mask.affine)
    assert result.values["aneurysm"]["max_diameter_mm"] == pytest.approx(48, abs=1)  # the gap is no bifurcation
    doubt = result.doubts[0]
    assert amount(doubt) == pytest.approx(30, abs=5) and doubt.ras_mm[2] == pytest.approx(145, abs=4)


def test_another_organ_is_apart_and_holds_no_blood():
    found = doubts(union(LUMEN, STOMACH), SAC)
    assert amount(found["apart"]) == pytest.approx(4 / 3 * np.pi * 1.3**3, abs=1)
    for code in ("apart", "not_blood"):
        assert found[code].ras_mm == pytest.approx((40, 20, 150), abs=4) and found[code].weight > 0.5


def test_false_thrombus_in_fat_is_on_no_aneurysm():
    found = doubts(LUMEN, union(SAC, ellipsoid((5, 9, 160), (11, 11, 25))))
    for code in ("lone_thrombus", "not_clot"):
        assert found[code].ras_mm[2] == pytest.approx(160, abs=6)


def test_a_flat_lobe_that_sections_leave_out_is_still_seen():
    lobe = ellipsoid((22, 0, 160), (14, 3.5, 18))
    assert doubts(LUMEN, union(SAC, lobe), with_scan=False)["lobe"].ras_mm == pytest.approx((25, 0, 160), abs=4)


@pytest.mark.parametrize(
    ("shapes", "code"),
    [
        ((LUMEN,), "tissue_outside"),
        ((union(LUMEN, SAC),), "not_blood"),
        ((rod((5, 0, -10), (5, 0, 210), 6),), "blood_outside"),
    ],
)
def test_a_well_shaped_mask_is_doubted_only_by_the_scan(shapes, code):
    assert doubts(*shapes)[code].weight > 0.5 and not doubts(*shapes, with_scan=False)


def test_an_empty_mask_is_doubted():
    assert doubts(lambda points: np.zeros(len(points), bool))["no_aorta"].weight > 0.9


ARTERY = rod((-40, 0, 0), (40, 0, 0), 2)
HEAD_GRID = (axes((0.6, 0.6, 0.6)), (-18, -10, -10), (18, 20, 14))


def lesion_doubts(lesion, blood, **options):
    mask = voxelise(*HEAD_GRID, lesion)
    result = measure_lesions(mask.array, mask.affine, image=angiogram(mask, blood, **options))
    return {doubt.code for doubt in result.doubts}


def test_a_sac_on_its_artery_passes_and_its_look_alikes_do_not():
    ball, far = ellipsoid((0, 0, 4.5), 3.5), ellipsoid((0, 14, 4), 3.5)
    assert not lesion_doubts(lambda points: ball(points) & ~ARTERY(points), union(ARTERY, ball))
    assert lesion_doubts(far, ARTERY) == lesion_doubts(far, union(ARTERY, far)) == {"no_neck"}
    assert "bone" in lesion_doubts(far, ARTERY, bone=far)
    assert "elongated" in lesion_doubts(rod((-10, 0, 0), (10, 0, 0), 2), ARTERY)


def test_a_ring_has_its_point_in_it_though_its_centroid_is_not():
    mask = voxelise(*HEAD_GRID, lambda p: np.hypot(np.hypot(p[:, 0], p[:, 1]) - 6, p[:, 2]) < 2)
    (lesion,) = measure_lesions(mask.array, mask.affine).values["lesions"]
    distances = np.linalg.norm(points_of(mask)[mask.array.ravel() > 0] - lesion["point_ras_mm"], axis=1)
    assert distances.min() < 0.01 and np.linalg.norm(lesion["centroid_ras_mm"]) < 0.5
