import numpy as np
import pytest

from custom_components.io import Volume
from custom_components.transforms.cleanup import keep_aortic_tree, keep_confident, keep_largest

AFFINE = np.diag([2, 2, 2, 1.0])
X, Y, Z = np.indices((110, 70, 120)) * 2.0


def aorta():
    """With a sac, and two separate deposits of thrombus."""
    lumen = (np.hypot(X - 50, Y - 60) < 11) | (np.hypot(np.hypot(X - 50, Y - 60), Z - 60) < 22)
    deposits = (np.hypot(np.hypot(X - 68, Y - 60), Z - 60) < 15) | (np.hypot(np.hypot(X - 40, Y - 60), Z - 150) < 8)
    return np.where(lumen, 1, 2 * deposits).astype(np.uint8)


@pytest.mark.parametrize(("x", "radius"), [(112, 45), (145, 68)], ids=["heart beside it", "liver"])
def test_tree_is_chosen_by_shape_with_all_its_thrombus(x, radius):
    organ = np.hypot(np.hypot(X - x, Y - 70), Z - 165) < radius
    assert organ.sum() > 2 * np.count_nonzero(aorta())
    np.testing.assert_array_equal(keep_aortic_tree(Volume(np.where(organ, 1, aorta()), AFFINE)), aorta())


@pytest.mark.parametrize(("gap_mm", "is_bridged"), [(4, True), (16, True), (30, True), (50, True), (80, False)])
def test_short_gap_does_not_lose_the_aneurysm(gap_mm, is_bridged):
    mask = aorta() * ~((Z > 84) & (84 + gap_mm >= Z))
    kept = keep_aortic_tree(Volume(mask, AFFINE))
    assert kept[25, 30, 30] + kept[25, 30, 100] == 1 + is_bridged
    assert np.array_equal(kept, mask) == is_bridged


@pytest.mark.parametrize("mask", [2 * (aorta() == 2), np.hypot(np.hypot(X - 50, Y - 60), Z - 60) < 3, 0 * X])
def test_thrombus_alone_or_a_speck_is_no_aorta(mask):
    assert not keep_aortic_tree(Volume(mask.astype(np.uint8), AFFINE)).any()


def test_published_clean_up_deletes_the_smaller_deposit():
    np.testing.assert_array_equal(keep_largest(Volume(aorta(), AFFINE)), aorta() * ~((aorta() == 2) & (Z > 120)))


def test_film_of_one_voxel_on_the_lumen_is_no_thrombus():
    film = (np.hypot(X - 50, Y - 60) < 12.9) & (Z > 190) & (aorta() == 0)
    assert film.sum() > 500
    np.testing.assert_array_equal(keep_aortic_tree(Volume(np.where(film, 2, aorta()), AFFINE)), aorta())


def test_doubtful_lesion_is_dropped_and_a_sure_one_keeps_its_size():
    sure, doubtful = (
        peak * np.exp(-((X - x) ** 2 + (Y - 60) ** 2 + (Z - 60) ** 2) / 99) for x, peak in ((40, 1), (120, 0.8))
    )
    mask = (sure + doubtful > 0.5).view(np.uint8)
    assert (doubtful > 0.5).any()
    np.testing.assert_array_equal(keep_confident(mask, sure + doubtful, 0.9), sure > 0.5)
    np.testing.assert_array_equal(keep_confident(mask, sure + doubtful, 0.7), mask)
