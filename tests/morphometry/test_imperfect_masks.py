"""Masks as people and other tools make them, against the shapes that they were meant to be."""

import nibabel
import numpy as np
import pytest

from custom_components.morphometry import measure_aorta

from .shapes import axes, between, ellipsoid, rod, union, voxelise
from .test_any_mask import assert_well_formed

GRIDS = {"axial": axes((1.2, 1.2, 2)), "oblique": axes((1.1, 1.3, 1.8), (6, -5, 40))}
LUMEN = union(
    rod((0, 0, 0), (0, 0, 150), 10), ellipsoid((0, 0, 0), 10), *(rod((0, 0, 0), (x, 0, -45), 6) for x in (-22, 22))
)
SAC = ellipsoid((0, 0, 60), (27.5, 27.5, 42))


def without(shape, *holes):
    return lambda points: shape(points) & ~union(*holes)(points)


def flap(low, high, thickness):
    return between(lambda points: np.abs(points[:, 0] + 0.4 * points[:, 1] - 3) < thickness / 2, low, high)


def graft(radius):
    return union(*(rod((x, 0, 5), (x, 0, 95), radius, rounded=True) for x in (-7.5, 7.5)))


VOIDS = [ellipsoid((19 * np.cos(n), 19 * np.sin(n), 38 + 2.2 * n), 2.5) for n in range(20)]
WIDE = rod((0, 0, 35), (0, 0, 150), 22)
KINDS = {
    "graft limbs with a seam": (
        60,
        union(between(LUMEN, 92, 200), between(LUMEN, -60, 8), graft(6)),
        without(ellipsoid((0, 0, 55), (30, 30, 48)), graft(7.4)),
    ),
    "voids in thrombus": (55, LUMEN, without(SAC, *VOIDS)),
    "void in lumen": (55, without(LUMEN, ellipsoid((0, 0, 60), 4)), without(SAC, ellipsoid((0, 0, 60), 4))),
    "seam around lumen": (55, LUMEN, without(SAC, rod((0, 0, 0), (0, 0, 150), 12.5))),
    "flap above sac": (55, without(union(LUMEN, rod((0, 0, 95), (0, 0, 150), 15)), flap(105, 146, 2.5)), SAC),
    "dissection with a tear": (44, without(union(LUMEN, WIDE), flap(42, 110, 3), flap(122, 160, 3))),
    "vein across": (20, union(LUMEN, rod((-45, 15, 110), (45, 15, 104), 6.5))),
    "vein alongside": (20, union(LUMEN, rod((20, 0, 35), (20, 0, 125), 11, rounded=True))),
    "vein beside a sac": (55, union(LUMEN, rod((-35.5, 0, 25), (-35.5, 0, 125), 9, rounded=True)), SAC),
    "saccular, all lumen": (45, union(LUMEN, ellipsoid((20, 0, 70), 15))),
}


def mask_of(*shapes, grid="axial"):
    return voxelise(GRIDS[grid], (-48, -32, -50), (48, 32, 152), *shapes)


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("kind", KINDS)
def test_diameter_and_length_are_the_whole_aortas(kind, grid):
    diameter, *shapes = KINDS[kind]
    mask = mask_of(*shapes, grid=grid)
    result = measure_aorta(mask.array, mask.affine)
    aneurysm = result.values["aneurysm"]
    assert aneurysm["max_diameter_mm"] == pytest.approx(diameter, abs=1.5)
    assert aneurysm["bifurcation_found"] and aneurysm["length_mm"] == pytest.approx(150, abs=6)
    assert aneurysm["volume_mm3"] == pytest.approx(np.count_nonzero(mask.array) * mask.voxel_mm3)
    assert ("other_vessel" in [warning.code for warning in result.warnings]) == kind.startswith("vein")
    assert_well_formed(result)


@pytest.mark.parametrize("every", [2, 5])
def test_skipped_slices_are_interpolated_and_counted(every):
    mask = mask_of(LUMEN, SAC)
    result = measure_aorta(mask.array * (np.arange(mask.array.shape[2]) % every == 0), mask.affine)
    assert result.values["aneurysm"]["max_diameter_mm"] == pytest.approx(55, abs=1.5)
    for part, label in (("lumen", 1), ("thrombus", 2)):
        assert result.values[part]["volume_mm3"] == pytest.approx(
            np.sum(mask.array == label) * mask.voxel_mm3, rel=0.07
        )
    assert [warning.code for warning in result.warnings] == ["skipped_slices"]


@pytest.mark.parametrize(("low", "high"), [(45, 75), (50, 66), (20, 70), (52, 125)])
def test_a_slab_through_a_sac(low, high):
    mask = mask_of(between(LUMEN, low, high), between(SAC, low, high))
    aneurysm = measure_aorta(mask.array, mask.affine).values["aneurysm"]
    assert aneurysm["max_diameter_mm"] == pytest.approx(55, abs=1) and aneurysm["cut_off"]
    assert aneurysm["length_mm"] == pytest.approx(high - low, abs=2.5) and not aneurysm["includes_arch"]


RIGHT = {
    **dict.fromkeys(["voids_in_thrombus", "void_in_lumen", "seam_around_lumen", "flap_above_sac"], 55),
    **dict.fromkeys(["every_second_slice", "slab_through_sac"], 55),
    **{"graft_limbs_with_seam": 60, "dissection_with_tear": 44, "vein_across": 20, "vein_alongside": 20},
    "short_inlet": 62.4,
}


def measured(real_data, name):
    image = nibabel.load(real_data.parent / "faults" / f"{name}.nii.gz")
    return measure_aorta(np.asarray(image.dataobj), image.affine).values


@pytest.mark.parametrize("name", RIGHT)
def test_the_collected_faults(real_data, name):
    assert measured(real_data, name)["aneurysm"]["max_diameter_mm"] == pytest.approx(RIGHT[name], abs=1.5)


def test_a_real_sac_that_reaches_the_bifurcation(real_data):
    values = measured(real_data, "sac_at_bifurcation")
    assert values["landmarks"]["bifurcation"]["ras_mm"][2] < -215
    assert (values["sac"]["segment"], values["sac"]["max_diameter_mm"]) == ("infrarenal", pytest.approx(35, abs=1.5))
