"""Landmarks, segments, sacs, the neck, calcium and the flow surface, against closed forms."""

from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from trimesh.graph import connected_components
from trimesh.grouping import group_rows

from custom_components.errors import UserError
from custom_components.io.points import Point
from custom_components.morphometry import measure_aorta, measure_lesions
from custom_components.reports.cohort.aorta import aorta_finding

from ..shapes import HEAD_GRIDS, angiogram, axes, between, ellipsoid, half_ring, points_of, rod, union, voxelise

GRID = axes((-1.2, -1.2, 1.6))
RENAL_Z, LUNG_Z = 120, 180  # of the lower artery's lower edge
LEFT, RIGHT = rod((0, 0, 0), (-32, 0, -66), 6), rod((0, 0, 0), (32, 0, -66), 7.5)
LUMEN = union(rod((0, 0, 0), (0, 0, 260), 10), ellipsoid((0, 0, 0), 10), LEFT, RIGHT)
SAC = ellipsoid((0, 0, 55), (27, 22, 40))
RENALS = union(rod((0, 0, RENAL_Z + 3), (-50, -8, RENAL_Z), 3), rod((0, 0, RENAL_Z + 12), (50, 12, RENAL_Z + 8), 3))
MESENTERIC = union(rod((0, 0, 142), (0, 28, 136), 4, rounded=True), rod((0, 28, 136), (0, 34, 70), 4))
PLAQUE = ellipsoid((0, 23, 55), (6, 1.8, 8))


def mask_of(*shapes):
    return voxelise(GRID, (-52, -45, -72), (52, 42, 258), *shapes)


@cache
def patient(blood_hu=350):
    mask = mask_of(LUMEN, SAC)
    spine = rod((0, -40, -80), (0, -40, 300), 16)
    scan = angiogram(mask, union(LUMEN, RENALS, MESENTERIC), bone=union(spine, PLAQUE), blood_hu=blood_hu)
    x, y, z = points_of(mask).T
    scan[((z > LUNG_Z) & (np.abs(x) > 22) & (y < 10)).reshape(scan.shape)] = -850
    return mask, scan


@cache
def values_of(blood_hu=350):
    mask, scan = patient(blood_hu)
    return measure_aorta(mask.array, mask.affine, image=scan).values


def test_landmarks():
    marks = values_of()["landmarks"]
    assert [marks[name]["source"] for name in ("diaphragm", "lowest_renal", "bifurcation")] == [
        "estimated",
        "found",
        "found",
    ]
    for name, z in (("diaphragm", LUNG_Z), ("lowest_renal", RENAL_Z), ("bifurcation", 0)):
        assert marks[name]["ras_mm"] == pytest.approx([0, 0, z], abs=3)


def test_segments():
    segments = values_of()["segments"]
    for name, diameter in {
        "thoracic": 20,
        "suprarenal": 20,
        "infrarenal": 54,
        "left_iliac": 12,
        "right_iliac": 15,
    }.items():
        assert segments[name]["max_diameter_mm"] == pytest.approx(diameter, abs=1)
        assert segments[name]["min_lumen_mm"] == pytest.approx(min(diameter, 20), abs=1.2)
    infrarenal = segments["infrarenal"]
    sizes = [infrarenal[key] for key in ("axial_transverse_mm", "axial_ap_mm", "short_axis_mm")]
    assert sizes == pytest.approx([54, 44, 44], abs=1)
    assert infrarenal["length_mm"] + segments["suprarenal"]["length_mm"] == pytest.approx(
        segments["abdominal"]["length_mm"], abs=0.01
    )
    assert segments["left_iliac"]["length_mm"] == pytest.approx(np.hypot(32, 66), abs=3)


@pytest.mark.parametrize("blood_hu", [350, 40])
def test_calcium_is_the_plaque_and_not_the_spine(blood_hu):
    mask, scan = patient(blood_hu)
    near_plaque = ellipsoid((0, 23, 55), 14)(points_of(mask)).reshape(scan.shape)
    bright_mm3 = np.sum(near_plaque & (scan > (450 if blood_hu > 70 else 130))) * mask.voxel_mm3
    segments = values_of(blood_hu)["segments"]
    assert segments["infrarenal"]["calcium_mm3"] == pytest.approx(bright_mm3, rel=0.25)
    assert segments["thoracic"]["calcium_mm3"] == 0


def test_neck():
    neck = values_of()["neck"]
    widens_at = 55 + 40 * np.sqrt(1 - (11 / 27) ** 2)
    assert neck["length_mm"] == pytest.approx(RENAL_Z - widens_at, abs=3)
    assert neck["diameter_mm"] == pytest.approx(20, abs=1) and neck["angle_degrees"] < 4


def test_renal_arteries_in_the_portal_phase_are_only_an_estimate():
    assert values_of(140)["landmarks"]["lowest_renal"]["source"] == "estimated"


def test_a_renal_level_that_is_not_seen_is_estimated_and_gives_no_neck():
    values = values_of(40)
    assert values["landmarks"]["lowest_renal"]["source"] == "estimated"
    assert values["neck"]["length_mm"] is None and "--points" in values["neck"]["reasons"]["length_mm"]


@pytest.mark.parametrize("degrees", [25, 55])
def test_a_bent_neck_from_a_given_point(degrees):
    bend, up = np.array([0, 0, 100]), Rotation.from_euler("y", degrees, degrees=True).apply((0, 0, 1))
    lumen = union(between(LUMEN, -70, 100), ellipsoid(bend, 10), rod(bend, bend + 60 * up, 10))
    mask = voxelise(GRID, (-40, -28, -70), (65, 28, 170), lumen, ellipsoid((0, 0, 54), (25, 25, 45)))
    values = measure_aorta(mask.array, mask.affine, points=[Point("renal", tuple(bend + 30 * up + [0, 11, 0]))]).values
    assert values["landmarks"]["lowest_renal"]["source"] == "given"
    assert values["neck"]["diameter_mm"] == pytest.approx(20, abs=1)
    assert values["neck"]["angle_degrees"] == pytest.approx(degrees, abs=8)


@pytest.mark.parametrize(
    ("shapes", "z", "hidden"),
    [
        ((LUMEN, SAC), RENAL_Z, "a sac of 4. mm"),
        ((LUMEN,), RENAL_Z, "12. mm of the aorta"),
        ((rod((0, 0, -80), (0, 0, 260), 10),), 20, "[89]. mm of the aorta"),
    ],
)
def test_bifurcation_point_that_would_hide_much_of_the_aorta_is_refused(shapes, z, hidden):
    mask = mask_of(*shapes)
    with pytest.raises(UserError, match=f"would hide {hidden}"):
        measure_aorta(mask.array, mask.affine, points=[Point("bifurcation", (0, 0, z))])


def test_points_move_the_bifurcation_pick_the_piece_or_are_refused():
    mask = mask_of(union(LUMEN, rod((40, 0, 100), (40, 0, 200), 8)))
    values = measure_aorta(mask.array, mask.affine, points=[Point("bifurcation", (2, 0, 12))]).values
    assert values["landmarks"]["bifurcation"]["source"] == "given" and values["segments"]["left_iliac"]
    assert values["landmarks"]["bifurcation"]["ras_mm"] == pytest.approx([0, 0, 12], abs=2)
    values = measure_aorta(mask.array, mask.affine, points=[Point("aorta", (40, 0, 150))]).values
    assert values["aneurysm"]["max_diameter_mm"] == pytest.approx(16, abs=1)
    with pytest.raises(UserError, match="not LPS"):
        measure_aorta(mask.array, mask.affine, points=[Point("renal", (-40, 30, 120))])


@pytest.mark.parametrize(
    ("shapes", "finding"),
    [
        ([rod((0, 0, 190), (0, 0, 260), 17)], "greatest diameter 20 mm in the abdomen"),
        (
            [ellipsoid((0, 0, 55), (22.5, 22.5, 35)), ellipsoid((0, 0, 215), (31.8, 31.8, 38))],
            "greatest diameter 45 mm in the abdomen (infrarenal sac); thoracic sac 64 mm",
        ),
        ([ellipsoid((-19, 0, -39), 20)], "greatest diameter 20 mm in the abdomen; left iliac sac 40 mm"),
    ],
)
def test_each_sac_is_named_for_its_place(shapes, finding):
    mask = mask_of(LUMEN, union(*shapes))
    values = measure_aorta(mask.array, mask.affine).values
    assert aorta_finding(values) == finding and len(values["sacs"]) == finding.count("sac")
    assert values["sac"]["segment"] == ("infrarenal" if "infrarenal" in finding else None)


def test_an_occlusion_has_no_lumen_and_keeps_its_outer_wall():
    mask = mask_of(between(LUMEN, 100, 300), union(LUMEN, SAC))
    values = measure_aorta(mask.array, mask.affine).values
    assert values["segments"]["infrarenal"]["min_lumen_mm"] == 0 and values["aneurysm"]["bifurcation_found"]
    assert values["lumen"]["length_mm"] == pytest.approx(values["aneurysm"]["length_mm"] - 100, abs=5)


def test_the_tortuosity_of_a_bent_tube():
    ring = half_ring((0, 0, 0), 45, 11, (1, 0, 0))
    mask = voxelise(
        GRID,
        (-2, -14, -60),
        (60, 14, 60),
        lambda points: ring(points[:, [2, 1, 0]]) & (points[:, 0] > 0.6 * np.abs(points[:, 2])),
    )
    turn = 2 * np.arctan(1 / 0.6)
    tortuosity = measure_aorta(mask.array, mask.affine).values["lumen"]["tortuosity"]
    assert tortuosity == pytest.approx(turn / 2 / np.sin(turn / 2), abs=0.02)


def rims_of(surface):
    """Each rim's middle, mean radius and normal. All are flat, and the triangles are even."""
    edges = surface.edges[group_rows(surface.edges_sorted, require_count=1)]
    assert surface.is_winding_consistent and np.bincount(surface.edges_unique_inverse).max() == 2
    assert np.degrees(surface.face_angles.min()) > 12 and np.degrees(np.quantile(surface.face_angles, 0.01)) > 28
    assert surface.edges_unique_length.std() < 0.25 * surface.edges_unique_length.mean()
    rims = []
    for loop in connected_components(edges):
        offsets = surface.vertices[loop] - surface.vertices[loop].mean(axis=0)
        normal = np.linalg.svd(offsets)[2][-1]
        assert np.abs(offsets @ normal).max() < 1e-3
        rims.append((surface.vertices[loop].mean(axis=0), np.linalg.norm(offsets, axis=1).mean(), normal))
    assert surface.euler_number == 2 - len(rims)
    return sorted(rims, key=lambda rim: rim[0][0])


def test_the_aortas_flow_surface_is_open_and_square_at_each_end():
    mask = mask_of(union(between(LUMEN, -60, 160), RENALS), SAC)
    rims = rims_of(measure_aorta(mask.array, mask.affine, flow_surface=True).flow_surfaces["lumen"])
    expected = {(0, 0, 1): 10, (-32, 0, -66): 6, (32, 0, -66): 7.5, (-50, -8, -3): 3, (50, 12, -4): 3}
    assert len(rims) == len(expected)
    for direction, radius in expected.items():
        way = np.array(direction) / np.linalg.norm(direction)
        assert any(abs(normal @ way) > 0.98 and abs(size - radius) < 0.6 for _, size, normal in rims)


def test_a_lesions_flow_surface_holds_the_sac_and_its_artery():
    tube, ball = rod((-50, 0, 0), (50, 0, 0), 2), ellipsoid((0, 0, 4.5), 4)
    mask = voxelise(HEAD_GRIDS["sheared"], (-26, -10, -9), (26, 10, 14), lambda p: ball(p) & ~tube(p))
    result = measure_lesions(mask.array, mask.affine, image=angiogram(mask, union(tube, ball)), flow_surface=True)
    surface = result.flow_surfaces["lesion_1"]
    assert surface.bounds[1, 2] == pytest.approx(8.5, abs=0.5)
    for (centre, radius, normal), side in zip(rims_of(surface), (-1, 1), strict=True):
        assert side * centre[0] > 10 and radius == pytest.approx(2, abs=0.3) and abs(normal[0]) > 0.98
