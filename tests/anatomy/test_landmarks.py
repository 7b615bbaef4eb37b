import nibabel as nib
import numpy as np
import pytest

from custom_components.anatomy.landmarks import has_aortic_contrast, has_cerebral_contrast, without_neck_and_chest
from custom_components.io import Volume, read_scan, source_of
from custom_components.simulation.abdomen import simulate_abdomen
from custom_components.simulation.head.scene import simulate_head
from custom_components.simulation.scanner import Protocol
from custom_components.voxels import to_ras_order


def body(*, open_below_mm=0, arms_up=False):
    """A skull from z = 350 to 500 on a neck and chest."""
    x, y, z = np.indices((80, 80, 220)) * 3.0 - np.reshape([120, 120, 0], (3, 1, 1, 1))
    skull = np.sqrt((x / 72) ** 2 + (y / 90) ** 2 + ((z - 425) / 75) ** 2)
    hu = np.where((skull < 1.08) | (np.hypot(x, y) < np.where(z < 260, 110, 50)) & (z < 400), 35, -1000)
    hu[(np.abs(skull - 0.95) < 0.05) & ~((x > 30) & (z < open_below_mm))] = 1200
    hu[(np.hypot(np.abs(x) - 100, y) < 18) & arms_up] = 50
    return Volume(hu.astype(np.int16), np.diag([3, 3, 3, 1.0]))


@pytest.mark.parametrize("variant", [{}, {"arms_up": True}, {"open_below_mm": 460}])
def test_chest_is_cut_and_the_head_never(variant):
    kept = without_neck_and_chest(body(**variant))
    bottom, top = nib.affines.apply_affine(kept.affine, [[0, 0, 0], np.array(kept.array.shape) - 1])[:, 2]
    assert 260 < bottom < 320
    assert top > 510


def test_nothing_is_cut_where_no_skull_is_found():
    assert without_neck_and_chest(body(open_below_mm=999)).array.shape == (80, 80, 220)


def test_real_head_is_kept_whole(real_data):
    scan = to_ras_order(read_scan(source_of(real_data / "head_ct.nii.gz")))
    assert np.count_nonzero(without_neck_and_chest(scan).array > 0) == np.count_nonzero(scan.array > 0)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("simulate", "has_contrast", "artery_hu", "expected"),
    [
        (simulate_head, has_cerebral_contrast, (40, 50), False),
        (simulate_head, has_cerebral_contrast, (220, 450), True),
        (simulate_abdomen, has_aortic_contrast, (220, 450), True),  # its veins are always enhanced, so none is plain
    ],
)
def test_contrast_in_simulated_scans(simulate, has_contrast, artery_hu, expected, seed):
    scan, _ = simulate(np.random.default_rng(seed), Protocol(pixel=(1.5, 1.6), artery_hu=artery_hu))
    assert has_contrast(scan) == expected


@pytest.mark.parametrize(
    ("name", "has_contrast", "expected"),
    [
        ("head_ct.nii.gz", has_cerebral_contrast, False),
        ("dicom/head_tilted_uneven", has_cerebral_contrast, False),
        ("abdomen_ct/whole.nii.gz", has_aortic_contrast, False),
        ("abdomen_ct/slab.nii.gz", has_aortic_contrast, False),
        ("aorta_cta/ct.nii.gz", has_aortic_contrast, True),
    ],
)
def test_contrast_in_real_scans(real_data, name, has_contrast, expected):
    assert has_contrast(read_scan(source_of(real_data / name))) == expected


@pytest.mark.parametrize(("aorta_hu", "expected"), [(45, False), (300, True)])
def test_oral_contrast_is_not_arterial_contrast(aorta_hu, expected):
    x, y, z = np.indices((100, 90, 80)) * 2.0
    hu = np.where(np.hypot(x - 100, y - 40) < 11, aorta_hu, 30)
    hu[np.hypot(np.hypot(x - 70, y - 110), z - 80) < 45] = 250
    assert has_aortic_contrast(Volume(hu.astype(np.int16), np.diag([2, 2, 2, 1.0]))) == expected
