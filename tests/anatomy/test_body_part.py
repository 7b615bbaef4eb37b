import numpy as np
import pytest
from scipy import ndimage

from custom_components.anatomy.body_part import body_part
from custom_components.anatomy.landmarks import coarse
from custom_components.io import Volume, read_scan, source_of
from custom_components.voxels import crop

AFFINE = np.diag([3, 3, 3, 1.0])
X, Y, Z = 3.0 * (np.indices((80, 80, 140)) - 40)
ALL = slice(None)


def shell(core_hu=35):
    """Soft tissue in bone, in fat."""
    radius = np.sqrt(X**2 + Y**2 + Z**2)
    return np.select([radius < 65, radius < 72, radius < 90], [core_hu, 900, -100], -1000)


def part_of(hu):
    return body_part(Volume(hu.astype(np.int16), AFFINE))


def test_brain_is_soft_tissue_in_bone():
    part = part_of(shell())
    assert part.has_brain and part.below_brain_mm == pytest.approx(120, abs=10)
    assert not part_of(shell(core_hu=-100)).has_brain
    assert not part_of(np.minimum(shell(), 50)).has_brain


def test_ring_of_bone_with_a_body_above_it_is_a_pelvis():
    assert not part_of(np.where((np.hypot(X, Y) < 90) & (Z > 80), -100, shell())).has_brain


def test_crop_within_the_brain_may_be_anything():
    part = part_of(shell()[28:52, 28:52, 28:52])
    assert not part.has_brain and not part.has_fat_or_lung


def test_no_real_trunk_or_slab_of_one_shows_a_brain(real_data):
    for path in [*sorted(real_data.glob("real_ct/train/*/*.nii.gz")), real_data / "aorta_cta/ct.nii.gz"]:
        scan = coarse(read_scan(source_of(path)), 3.0)
        assert body_part(scan).has_fat_or_lung, path
        slabs = [ALL, *(slice(z, z + 15) for z in range(0, scan.array.shape[2] - 15, 30))]
        assert not any(body_part(crop(scan, (ALL, ALL, slab))).has_brain for slab in slabs), path


@pytest.mark.parametrize("name", ["head_ct.nii.gz", "head_ct_2.nii.gz"])
def test_real_head_shows_a_brain(real_data, name):
    assert body_part(read_scan(source_of(real_data / name))).has_brain


@pytest.mark.parametrize("replaced_by", [-1024, -100, 0, 40])
def test_head_with_its_bone_removed_is_no_trunk(replaced_by):
    head = np.where(shell() > 200, replaced_by, shell())
    assert not part_of(head).has_fat_or_lung
    spine = np.hypot(X, Y - 60) < 18
    assert part_of(np.where(spine, 400, head)).has_fat_or_lung


def test_trunk_with_its_bone_removed_is_still_a_trunk():
    liver, body = np.hypot(X - 30, Y) < 70, np.maximum(abs(X), abs(Y)) < 112
    assert part_of(np.select([liver, body], [60, -100], -1000)).has_fat_or_lung


@pytest.mark.parametrize("name", ["head_ct.nii.gz", "head_ct_2.nii.gz"])
def test_real_head_with_its_bone_removed_is_no_trunk(real_data, name):
    scan = read_scan(source_of(real_data / name))
    bone = ndimage.binary_dilation(scan.array > 200)
    for replaced_by in (-1024, 0):
        assert not body_part(Volume(np.where(bone, replaced_by, scan.array), scan.affine)).has_fat_or_lung
