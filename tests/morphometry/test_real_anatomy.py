"""Checks on public data: real centrelines, real aneurysm masks and another tool's aorta."""

import json

import nibabel
import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.distance import cdist, pdist

from custom_components.io.volume import Volume
from custom_components.morphometry import measure_aorta, measure_lesions

from .shapes import axes, points_of, swept_balls

TREES = ["0138_1001", "0140_2001", "0142_1001", "0145_1001", "0147_1001", "0149_1001", "0151_0001", "0157_0000"]
STEP_MM = 0.5
PARTED_MM = 1.0  # the iliac paths coincide in the trunk; the bifurcation is where they come this far apart


def load(path):
    image = nibabel.load(path)
    return Volume(np.asarray(image.dataobj), image.affine)


def read_paths(path):
    """Rows of x, y, z and inscribed radius, ``STEP_MM`` apart; the paths that end lowest come first."""
    paths, table = [], np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(5))
    for number in np.unique(table[:, 0]):
        rows = table[table[:, 0] == number, 1:]
        along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(rows[:, :3], axis=0), axis=1))]
        paths.append(np.stack([np.interp(np.arange(0, along[-1], STEP_MM), along, column) for column in rows.T], 1))
    return sorted(paths, key=lambda rows: rows[-1, 2])


def tubes_of(paths):
    """Every path swept by its inscribed ball, with a flat face at the inlet."""
    balls = np.vstack(paths)
    balls = balls[np.unique(np.round(balls[:, :3] / STEP_MM), axis=0, return_index=True)[1]]
    mask = swept_balls(axes((0.9, 0.8, 1.5), (8, -6, 20)), balls[:, :3], balls[:, 3])
    cells = np.argwhere(mask.array)
    inlet, downstream = paths[0][0, :3], paths[0][10, :3] - paths[0][0, :3]
    mask.array[tuple(cells[(apply_affine(mask.affine, cells) - inlet) @ downstream < 0].T)] = 0
    return mask, balls


def true_trunk(paths):
    left, right = paths[:2]
    return left[: np.flatnonzero(KDTree(right[:, :3]).query(left[:, :3])[0] < PARTED_MM)[-1] + 1]


def true_renal_level(paths, trunk):
    """The lower edge of the lowest branch that heads sideways, 60 mm or more above the bifurcation."""
    levels = []
    for path in paths[2:]:
        distances, nearest = KDTree(trunk[:, :3]).query(path[:, :3])
        leaves = np.argmax(distances > trunk[nearest, 3] + 1)
        heading = path[min(leaves + 30, len(path) - 1), :3] - trunk[nearest[leaves], :3]
        if abs(heading[0]) > abs(heading[1]) and (len(trunk) - nearest[leaves]) * STEP_MM > 60:
            levels.append(nearest[leaves] * STEP_MM + path[leaves + 10, 3])
    return max(levels)


def true_diameter(trunk, balls):
    """The longest chord in closed form: a plane cuts balls in discs, and the chord joins the far sides of two.

    The paths to the side branches run inside the aorta for a while, off its axis, so their balls widen it. A ball
    counts until its radius has fallen to three quarters of the trunk's.
    """
    directions = np.gradient(ndimage.gaussian_filter1d(trunk[:, :3], 10 / STEP_MM, axis=0, mode="nearest"), axis=0)
    chords = []
    for station, direction in zip(trunk[::2], directions[::2], strict=True):
        normal = direction / np.linalg.norm(direction)
        heights = (balls[:, :3] - station[:3]) @ normal
        near = np.linalg.norm(balls[:, :3] - station[:3], axis=1) < 2 * station[3]
        cut = near & (np.abs(heights) < balls[:, 3]) & (balls[:, 3] > 0.75 * station[3])
        centres, radii = (
            balls[cut, :3] - np.outer(heights[cut], normal),
            np.sqrt(balls[cut, 3] ** 2 - heights[cut] ** 2),
        )
        chords.append((cdist(centres, centres) + radii + radii[:, None]).max())
    return max(chords)


@pytest.mark.parametrize("tree", TREES)
def test_tubes_from_real_centrelines_give_back_length_and_diameter(real_data, tree):
    paths = read_paths(real_data / "aaa_centrelines" / f"{tree}.csv")
    mask, balls = tubes_of(paths)
    trunk = true_trunk(paths)
    result = measure_aorta(mask.array, mask.affine)
    aorta, segments = result.values["aneurysm"], result.values["segments"]
    assert aorta["bifurcation_found"] and not result.warnings
    for side, path in zip(("left", "right"), sorted(paths[:2], key=lambda rows: rows[-1, 0]), strict=True):
        beyond_funnel = path[len(trunk) + round(20 / STEP_MM) :, 3]
        assert segments[f"{side}_iliac"]["max_diameter_mm"] == pytest.approx(2 * beyond_funnel.max(), abs=1.5)
    if (renal := result.values["landmarks"]["lowest_renal"])["source"] == "found":
        assert renal["position_mm"] == pytest.approx(true_renal_level(paths, trunk), abs=5)
    assert aorta["length_mm"] == pytest.approx((len(trunk) - 1) * STEP_MM, rel=0.03)
    assert aorta["max_diameter_mm"] == pytest.approx(true_diameter(trunk, balls), abs=1.5)


def test_every_real_lesion_is_found_and_measured(real_data):
    files = sorted((real_data / "aneurysm_masks").glob("*.nii.gz"))
    assert len(files) == 19
    for file in files:
        mask = load(file)
        result = measure_lesions(mask.array, mask.affine)
        numbered, count = ndimage.label(mask.array, np.ones((3, 3, 3)))
        sizes = np.bincount(numbered.ravel())[1:]
        assert len(result.values["lesions"]) == count
        for lesion, label in zip(result.values["lesions"], np.argsort(-sizes) + 1, strict=True):
            centres = apply_affine(mask.affine, np.argwhere(numbered == label))
            between_centres = pdist(centres[ConvexHull(centres).vertices]).max()
            surface = result.surfaces[f"lesion_{lesion['number']}"]
            assert lesion["volume_mm3"] == pytest.approx(len(centres) * mask.voxel_mm3, abs=1e-3)
            assert 0 <= lesion["max_diameter_mm"] - between_centres <= mask.spacing.max()
            assert surface.is_watertight
            assert 0.85 < surface.volume / lesion["volume_mm3"] < 1.02  # flat facets cut the corners of the smallest


def test_a_real_ascending_aorta_is_no_other_vessel_and_a_last_sliver_is_no_abdomen(real_data):
    mask, scan = (load(real_data / "aorta_cta" / f"{name}.nii.gz") for name in ("aorta", "ct"))
    result = measure_aorta((mask.array > 0).astype(np.uint8), mask.affine, image=scan.array)
    assert result.values["aneurysm"]["includes_arch"] and not any("another vessel" in text for text in result.warnings)
    assert all(
        part["max_diameter_mm"] > 20 for name, part in result.values["segments"].items() if part and name != "reasons"
    )


def test_a_real_thoracic_aorta_is_measured_from_the_top_of_its_arch(real_data):
    folder = real_data / "aorta_cta"
    true_lumen, false_lumen = (load(folder / f"aorta_{name}_lumen.nii.gz") for name in ("true", "false"))
    mask = Volume(true_lumen.array | false_lumen.array, true_lumen.affine)
    aorta = measure_aorta(mask.array.astype(np.uint8), mask.affine).values["aneurysm"]
    centreline = np.array(aorta["profile"]["centreline_ras_mm"])
    assert aorta["includes_arch"] and not aorta["bifurcation_found"]
    landmarks = json.loads((folder / "totalsegmentator_report.json").read_text())["landmarks"].values()
    middles = {mark["name"]: np.mean([mark["start"], mark["end"]], axis=0) for mark in landmarks if mark["diameter"]}
    assert np.linalg.norm(centreline - middles["mid asc. aorta"], axis=1).min() > 40
    voxels = points_of(mask)[mask.array.ravel() > 0]
    for mark in landmarks:
        if mark["name"] in ("mid desc. aorta", "desc. aorta (T12)", "abd. aorta (celiac artery)"):
            index = np.linalg.norm(centreline - middles[mark["name"]], axis=1).argmin()
            assert aorta["profile"]["diameter_mm"][index] == pytest.approx(10 * mark["diameter"], abs=2 * 1.5)
            # The report reads higher, so count the voxels of a slab to see which of the two the mask bears out.
            normal = centreline[index + 1] - centreline[index - 1]
            offsets = voxels - centreline[index]
            slab = (np.abs(offsets @ normal / np.linalg.norm(normal)) < 3) & (np.linalg.norm(offsets, axis=1) < 25)
            counted_area = slab.sum() * mask.voxel_mm3 / 6
            assert np.pi * aorta["profile"]["radius_mm"][index] ** 2 == pytest.approx(counted_area, rel=0.03)
