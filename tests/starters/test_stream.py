import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from custom_components.transforms.pointer import pointer
from starters import head
from starters.stream import Block, Stream
from tests.toys import HEAD, recipe_of

SIZE, SHAPE = (12, 10, 8), (30, 26, 22)


def block(seed):
    rng = np.random.default_rng(0)
    hu = ndimage.gaussian_filter(rng.normal(0, 2000, SHAPE), 2).astype(np.int16)
    return Block(hu, np.select([hu > 40, hu > 0], [1, 2]).astype(np.uint8), {})


@pytest.fixture
def stream(monkeypatch):
    monkeypatch.setattr("starters.stream.MOST_BLOCKS", 1)
    stream = Stream(block, 0, 1, 1, "cpu")
    made = next(stream.coming)
    stream.workers.terminate()
    stream.blocks.append(Block(torch.from_numpy(made.hu), torch.from_numpy(made.label), {}))
    stream._on_another_scanner = lambda hu: hu
    return stream


def test_patch_that_is_not_turned_has_the_blocks_own_voxels(stream):
    (one,) = stream.blocks
    image, label = stream.cut([stream.view(one, np.array([10, 25, 9]), np.eye(3), SIZE, 0)], SIZE, (-1000, 1000))
    torch.testing.assert_close(image[0, 0] * 2000 - 1000, one.hu[4:16, 16:, 5:13].float(), atol=0.01, rtol=0)
    assert torch.equal(label[0, 0], one.label[4:16, 16:, 5:13]) and label.unique().tolist() == [0, 1, 2]


@pytest.mark.parametrize("seed", range(4))
def test_turned_patch_shows_the_places_that_its_view_names(stream, seed):
    (one,), rng = stream.blocks, np.random.default_rng(seed)
    turn = Rotation.from_quat(rng.normal(size=4)).as_matrix() * rng.uniform(0.8, 1.2, 3)
    view = stream.view(one, rng.uniform(0, SHAPE), turn, SIZE, 0.4)
    cells = np.array(list(np.ndindex(SIZE)))
    places = np.array([view.in_block(cell, SIZE) for cell in cells])
    expected = ndimage.map_coordinates(one.hu.numpy().astype(float), places.T, order=1, mode="nearest")
    assert stream.cut([view], SIZE, (-1000, 1000))[0].flatten().numpy() * 2000 - 1000 == pytest.approx(
        expected, abs=0.05
    )
    assert view.in_patch(places[77], SIZE) == pytest.approx(cells[77])


def test_training_points_as_inference_does(stream):
    recipe, click = recipe_of(HEAD, patch_size=[16, 24, 32]), np.array([3.2, 17.9, 11])
    expected = pointer(recipe.patch_size, np.array(recipe.spacing), click)
    torch.testing.assert_close(head._pointers(stream, click[None], recipe)[0], expected)
