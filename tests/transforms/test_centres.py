import numpy as np
import pytest

from custom_components.io import Volume
from custom_components.transforms.centres import roundest_spots
from tests.toys import HEAD, TASKS

X, Y, Z = np.indices((60, 50, 40))


def ball(x, y, z, radius):
    return (X - x) ** 2 + (Y - y) ** 2 + (Z - z) ** 2 < radius**2


def test_calcium_is_a_look_alike_before_a_brighter_vessel_and_a_lesion_is_none():
    vessel, calcium, lesion = np.hypot(X - 10, Y - 10) < 2, ball(40, 30, 20, 2.5), ball(15, 35, 10, 2.5)
    hu = np.select([vessel, calcium, lesion], [500, 300, 500], 35).astype(np.int16)
    spots = np.transpose(np.unravel_index(roundest_spots(Volume(hu, np.eye(4)), lesion.view(np.uint8)), hu.shape))
    assert spots[0].tolist() == [40, 30, 20]
    assert not lesion[tuple(spots.T)].any()


@pytest.mark.parametrize("radii", [(), (2, 9)])
def test_each_lesion_has_a_pool_of_its_own_voxels(radii):
    lesions = [ball(15 + 25 * index, 25, 20, radius) for index, radius in enumerate(radii)]
    label = sum(lesions, np.zeros(X.shape, np.uint8))
    rows = TASKS[HEAD].patch_centres(Volume(35 + 300 * label.astype(np.int16), np.eye(4)), label)
    assert set(rows[:, 0]) == set(range(1, len(radii) + 1))
    assert all(lesions[pool - 1][x, y, z] for pool, x, y, z in rows)
