"""The aorta against closed forms, on oblique, anisotropic and sheared grids."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from custom_components.errors import UserError
from custom_components.morphometry import measure_aorta

from ..shapes import AORTA_GRIDS, between, ellipsoid, half_ring, rod, union, voxelise

DIAMETER_MM, LENGTH, TORTUOSITY, VOLUME, AREA, THICKNESS_MM = 1.0, 0.03, 0.02, 0.02, 0.03, 1.5
TUBE = rod((0, 0, 0), (0, 0, 140), 10)
SIN, COS = np.sin(np.radians(35)), np.cos(np.radians(35))

on_every_grid = pytest.mark.parametrize("grid", AORTA_GRIDS)


def measure(*shapes, grid="oblique", low=(-38, -38, -6), high=(42, 38, 146), **options):
    mask = voxelise(AORTA_GRIDS[grid], low, high, *shapes)
    return measure_aorta(mask.array, mask.affine, **options)


def forked(left=6.0, right=6.0, degrees=25):
    """``TUBE``, with two iliac arteries whose axes meet its own at z = 0."""
    x, z = 60 * np.sin(np.radians(degrees)), -60 * np.cos(np.radians(degrees))
    return union(TUBE, ellipsoid((0, 0, 0), 10), rod((0, 0, 0), (-x, 0, z), left), rod((0, 0, 0), (x, 0, z), right))


def measure_forked(*shapes, **options):
    return measure(*shapes, low=(-46, -30, -62), high=(46, 32, 144), **options)


@on_every_grid
def test_a_leaning_tube(grid):
    tube = rod((0, 0, 0), (120 * SIN, 0, 120 * COS), 12)
    lumen = measure(tube, grid=grid, low=(-15, -15, -12), high=(85, 15, 110)).values["lumen"]
    assert lumen["max_diameter_mm"] == pytest.approx(24, abs=DIAMETER_MM)  # an axial slice would read 29.3
    assert lumen["max_radius_mm"] == pytest.approx(12, abs=DIAMETER_MM / 2)
    assert lumen["mean_radius_mm"] == pytest.approx(12, abs=DIAMETER_MM / 2)
    assert lumen["length_mm"] == pytest.approx(120, rel=LENGTH)
    assert lumen["tortuosity"] == pytest.approx(1, abs=TORTUOSITY)
    assert lumen["volume_mm3"] == pytest.approx(np.pi * 12**2 * 120, rel=VOLUME)
    assert lumen["surface_mm2"] == pytest.approx(2 * np.pi * 12 * (120 + 12), rel=AREA)
    assert lumen["undulation_index"] < 0.06
    assert abs(np.dot(lumen["max_diameter_normal_ras"], (SIN, 0, COS))) > 0.99


@pytest.mark.parametrize("grid", ["axial", "oblique"])
def test_a_leaning_tube_with_slanted_end_faces(grid):
    shapes = (between(rod((-100 * SIN, 0, -100 * COS), (200 * SIN, 0, 200 * COS), r), 0, 70) for r in (9, 18))
    values = measure(*shapes, grid=grid, low=(-25, -21, -4), high=(75, 21, 74)).values
    assert values["aneurysm"]["max_diameter_mm"] == pytest.approx(36, abs=DIAMETER_MM)
    assert values["aneurysm"]["mean_radius_mm"] == pytest.approx(18, abs=DIAMETER_MM / 2)
    assert values["aneurysm"]["length_mm"] == pytest.approx(70 / COS, rel=LENGTH)
    assert values["thrombus"]["max_thickness_mm"] == pytest.approx(9, abs=THICKNESS_MM)


@on_every_grid
def test_a_right_angle_bend_of_two_radii(grid):
    def upright(points):  # turns the top of the ring to face sideways, so that the bend is no arch
        return points[:, [2, 1, 0]]

    foot = 22 / np.sqrt(2)
    ring = half_ring((0, 0, 0), 22, 11, (1, 0, 0))
    bend = union(
        lambda points: ring(points) & (points[:, 2] >= np.abs(points[:, 0])),
        *(rod((side * foot, 0, foot), (side * (foot + 35), 0, foot - 35), 11) for side in (-1, 1)),
    )
    lumen = measure(lambda p: bend(upright(p)), grid=grid, low=(-32, -14, -62), high=(36, 14, 62)).values["lumen"]
    length = 22 * np.pi / 2 + 70 * np.sqrt(2)
    assert lumen["max_diameter_mm"] == pytest.approx(22, abs=DIAMETER_MM)
    assert lumen["length_mm"] == pytest.approx(length, rel=LENGTH)
    assert lumen["tortuosity"] == pytest.approx(length / (2 * (foot + 35)), abs=TORTUOSITY)
    assert lumen["surface_mm2"] == pytest.approx(2 * np.pi * 11 * (length + 11), rel=AREA)


@pytest.mark.parametrize("degrees", [60, 90])
def test_a_kink_does_not_inflate_the_diameter(degrees):
    x, z = 55 * np.sin(np.radians(degrees / 2)), 55 * np.cos(np.radians(degrees / 2))
    kink = union(rod((x, 0, z), (0, 0, 0), 12), rod((x, 0, -z), (0, 0, 0), 12), ellipsoid((0, 0, 0), 12))
    lumen = measure(kink, low=(-15, -15, -58), high=(52, 15, 58)).values["lumen"]
    assert lumen["max_diameter_mm"] == pytest.approx(24, abs=DIAMETER_MM)


@on_every_grid
def test_a_fusiform_sac_with_thrombus(grid):
    result = measure(TUBE, ellipsoid((0, 0, 70), (28, 28, 40)), grid=grid, low=(-31, -31, -4), high=(31, 31, 144))
    aneurysm, thrombus, sac = (result.values[key] for key in ("aneurysm", "thrombus", "sac"))
    to_tube, to_30_mm = 40 * np.sqrt(1 - (np.array([10, 15]) / 28) ** 2)

    def spheroid(half_length):
        return 2 * np.pi * 28**2 * (half_length - half_length**3 / (3 * 40**2))

    clot = spheroid(to_tube) - np.pi * 100 * 2 * to_tube
    assert aneurysm["max_diameter_mm"] == pytest.approx(56, abs=DIAMETER_MM)
    assert result.values["lumen"]["max_diameter_mm"] == pytest.approx(20, abs=DIAMETER_MM)
    assert aneurysm["volume_mm3"] == pytest.approx(clot + np.pi * 100 * 140, rel=VOLUME)
    assert thrombus["volume_mm3"] == pytest.approx(clot, rel=VOLUME)
    assert thrombus["fraction"] == pytest.approx(clot / (clot + np.pi * 100 * 140), abs=0.01)
    assert thrombus["max_thickness_mm"] == pytest.approx(18, abs=THICKNESS_MM)
    assert sac["length_mm"] == pytest.approx(2 * to_30_mm, rel=LENGTH)
    assert sac["volume_mm3"] == pytest.approx(spheroid(to_30_mm), rel=VOLUME)
    assert sac["thrombus_volume_mm3"] == pytest.approx(spheroid(to_30_mm) - np.pi * 200 * to_30_mm, rel=VOLUME)
    ends = np.array(aneurysm["max_diameter_ends_ras_mm"])
    assert np.linalg.norm(ends[1] - ends[0]) == pytest.approx(aneurysm["max_diameter_mm"], abs=0.01)
    assert np.hypot(ends[:, 0], ends[:, 1]) == pytest.approx([28, 28], abs=DIAMETER_MM)
    assert not aneurysm["cut_off"]
    for name, surface in result.surfaces.items():
        assert surface.is_watertight
        assert surface.volume == pytest.approx(result.values[name]["volume_mm3"], rel=AREA)


@pytest.mark.parametrize(
    ("centre_x", "radii", "diameter", "thickness"),
    [(0, (35, 35, 18), 70, 25), (15, 25, 50, 30), (20, 15, 45, 25), (0, (30, 20, 40), 60, 20)],
    ids=["wider than long", "eccentric", "saccular", "oval"],
)
def test_sacs_of_other_shapes(centre_x, radii, diameter, thickness):
    values = measure(TUBE, ellipsoid((centre_x, 0, 70), radii), grid="axial").values
    assert values["aneurysm"]["max_diameter_mm"] == pytest.approx(diameter, abs=DIAMETER_MM)
    assert values["aneurysm"]["length_mm"] == pytest.approx(140, rel=LENGTH)
    assert values["thrombus"]["max_thickness_mm"] == pytest.approx(thickness, abs=THICKNESS_MM)


def test_a_sac_that_leans_between_two_upright_stretches():
    turn = Rotation.from_euler("y", 35, degrees=True).as_matrix()
    top, sac = turn @ (0, 0, 50), ellipsoid((0, 0, 0), (25, 25, 45))
    necks = (rod(side * top, side * (top + np.array([0, 0, 35])), 10) for side in (-1, 1))
    shape = union(lambda points: sac(points @ turn), rod(top, -top, 10, rounded=True), *necks)
    aneurysm = measure(shape, low=(-42, -28, -80), high=(42, 28, 80)).values["aneurysm"]
    assert aneurysm["max_diameter_mm"] == pytest.approx(50, abs=DIAMETER_MM)
    assert aneurysm["length_mm"] == pytest.approx(170, rel=LENGTH)


@pytest.mark.parametrize(
    "shape",
    [
        forked(),
        forked(degrees=40),
        forked(left=3, right=7),
        union(forked(), ellipsoid((17, 0, -36), (15, 15, 18))),
        between(forked(7, 7), -14, 200),
        between(forked(8, 8, 30), -9, 200),
    ],
    ids=["plain", "wide", "unequal", "iliac aneurysm", "short", "stumps"],
)
def test_the_trunk_ends_where_the_iliacs_part(shape):
    aneurysm = measure_forked(shape, grid="axial").values["aneurysm"]
    assert aneurysm["bifurcation_found"]
    assert aneurysm["length_mm"] == pytest.approx(140, rel=LENGTH)
    assert aneurysm["max_diameter_mm"] == pytest.approx(20, abs=DIAMETER_MM)


def test_iliacs_that_touch_are_not_one_wide_vessel():
    iliacs = (rod((x, 0, 0), (x, 0, -58), 7) for x in (-6.5, 6.5))
    aneurysm = measure_forked(union(TUBE, *iliacs), grid="axial").values["aneurysm"]
    assert aneurysm["bifurcation_found"]
    assert aneurysm["max_diameter_mm"] == pytest.approx(20, abs=DIAMETER_MM)


def test_a_sac_that_reaches_the_bifurcation():
    aneurysm = measure_forked(union(forked(), ellipsoid((0, 0, 25), (28, 28, 32)))).values["aneurysm"]
    assert aneurysm["max_diameter_mm"] == pytest.approx(56, abs=DIAMETER_MM)
    assert aneurysm["length_mm"] == pytest.approx(140, rel=LENGTH)
    assert aneurysm["max_diameter_above_bifurcation_mm"] == pytest.approx(25, abs=5)
    assert not aneurysm["cut_off"]


@pytest.mark.parametrize("aorta", [forked(), TUBE], ids=["with iliacs", "without"])
def test_side_branches_neither_widen_nor_end_the_trunk(aorta):
    renals = rod((-44, 0, 100), (44, 0, 100), 3.5)
    mesenteric = union(rod((0, 0, 115), (0, 25, 105), 4, rounded=True), rod((0, 25, 105), (0, 25, -10), 4))
    aneurysm = measure_forked(union(aorta, renals, mesenteric), grid="axial").values["aneurysm"]
    assert aneurysm["max_diameter_mm"] == pytest.approx(20, abs=DIAMETER_MM)
    assert aneurysm["length_mm"] == pytest.approx(140, rel=LENGTH)
    assert aneurysm["bifurcation_found"] == (aorta is not TUBE)


def thoracic_aorta(descends_to):
    """An arch with two branches, whose ascending limb has an aneurysm of 46 mm. Its top is at z = 125."""
    return union(
        rod((0, -35, descends_to), (0, -35, 90), 13),
        half_ring((0, 0, 90), 35, 13, (0, 1, 0)),
        rod((0, 35, 90), (0, 35, 20), 13),
        ellipsoid((0, 35, 55), (23, 23, 30)),
        rod((0, 12, 120), (0, 12, 155), 6.5),
        rod((0, -8, 120), (0, -8, 155), 5),
    )


@pytest.mark.parametrize("descends_to", [-60, 35], ids=["abdomen", "shorter than the ascending"])
def test_the_trunk_starts_at_the_top_of_the_arch(descends_to):
    result = measure(thoracic_aorta(descends_to), low=(-26, -52, -64), high=(26, 62, 158))
    aneurysm = result.values["aneurysm"]
    assert aneurysm["includes_arch"] and "arch" in result.notes[0]
    assert aneurysm["max_diameter_mm"] == pytest.approx(26, abs=DIAMETER_MM)
    assert aneurysm["length_mm"] == pytest.approx(35 * np.pi / 2 + 90 - descends_to, rel=LENGTH)


def test_an_ascending_aorta_beyond_a_narrow_arch_is_no_other_vessel():
    ascending = rod((0, 35, 85), (0, 35, 10), 17, rounded=True)
    shape = union(rod((0, -35, -60), (0, -35, 90), 14), half_ring((0, 0, 90), 35, 11.5, (0, 1, 0)), ascending)
    result = measure(shape, low=(-26, -52, -64), high=(26, 62, 140))
    assert result.values["aneurysm"]["includes_arch"] and not any("another vessel" in text for text in result.warnings)


@pytest.mark.parametrize("top", [125, 118, 100])
def test_a_scan_that_ends_in_the_arch_never_gives_the_ascending_aorta(top):
    shape = between(thoracic_aorta(-70), -70, top)
    aneurysm = measure(shape, grid="axial", low=(-26, -52, -74), high=(26, 62, 130)).values["aneurysm"]
    assert aneurysm["max_diameter_mm"] == pytest.approx(26, abs=DIAMETER_MM)
    assert aneurysm["includes_arch"] or aneurysm["in_pieces"]


def test_the_underside_of_an_arch_is_not_an_aneurysm():
    shape = between(
        union(rod((0, 0, -30), (0, 0, 140), 13), rod((0, 0, 143), (0, 50, 143), 13, rounded=True)), -30, 140
    )
    aneurysm = measure(shape, grid="axial", low=(-16, -16, -34), high=(16, 66, 144)).values["aneurysm"]
    assert aneurysm["includes_arch"]
    assert aneurysm["max_diameter_mm"] == pytest.approx(26, abs=DIAMETER_MM)


def test_a_short_gap_does_not_lose_the_sac():
    result = measure(union(between(TUBE, 0, 70), between(TUBE, 80, 140), ellipsoid((0, 0, 35), 22)))
    aneurysm = result.values["aneurysm"]
    assert aneurysm["has_gap"] and any("gap" in warning for warning in result.warnings)
    assert aneurysm["max_diameter_mm"] == pytest.approx(44, abs=DIAMETER_MM)
    assert aneurysm["length_mm"] == pytest.approx(140, rel=LENGTH)


def test_a_larger_blob_beside_the_aorta_is_left_out_and_named():
    result = measure(union(TUBE, ellipsoid((45, 0, 70), 26)), grid="axial", high=(75, 30, 146))
    assert result.values["aneurysm"]["max_diameter_mm"] == pytest.approx(20, abs=DIAMETER_MM)
    assert result.values["aneurysm"]["in_pieces"] and any("not joined" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("low", "high", "cut_off"),
    [
        ((-31, -31, 60), (31, 31, 120), True),
        ((-20, -31, -4), (31, 31, 144), True),
        ((-31, -31, 15), (31, 31, 125), False),
    ],
    ids=["below", "at the side", "only the healthy aorta"],
)
def test_a_sac_cut_by_the_edge_of_the_scan_is_marked(low, high, cut_off):
    result = measure(union(TUBE, ellipsoid((0, 0, 70), (28, 28, 40))), grid="axial", low=low, high=high)
    assert result.values["aneurysm"]["cut_off"] == cut_off
    assert any("cut off by the edge of the scan" in warning for warning in result.warnings) == cut_off
    assert result.values["aneurysm"]["max_diameter_mm"] == pytest.approx(56, abs=DIAMETER_MM)


def test_the_z_range_limits_what_is_measured():
    shape = union(forked(), ellipsoid((0, 0, 105), 28), ellipsoid((0, 0, 45), 20))
    aneurysm = measure_forked(shape, z_range_mm=(10, 70)).values["aneurysm"]
    assert aneurysm["max_diameter_mm"] == pytest.approx(40, abs=DIAMETER_MM)
    assert aneurysm["length_mm"] == pytest.approx(60, rel=LENGTH)
    assert aneurysm["max_diameter_above_bifurcation_mm"] == pytest.approx(45, abs=5)
    assert aneurysm["volume_mm3"] == pytest.approx(np.pi * 100 * 60 + 4 / 3 * np.pi * 300**1.5, rel=VOLUME)
    assert not aneurysm["cut_off"]


def test_a_z_range_through_the_sac_marks_it_and_one_beside_the_mask_gives_reasons():
    shape = union(TUBE, ellipsoid((0, 0, 70), 25))
    assert "cut off by the z range" in measure(shape, grid="axial", z_range_mm=(0, 70)).warnings[0]
    beside = measure(shape, grid="axial", z_range_mm=(500, 600)).values
    assert "range" in beside["aneurysm"]["reasons"]["max_diameter_mm"]
    json.dumps(beside, allow_nan=False)


def test_a_reversed_z_range_is_refused():
    with pytest.raises(UserError, match="LOW below HIGH"):
        measure_aorta(np.zeros((2, 2, 2), np.uint8), np.eye(4), z_range_mm=(5, 1))
