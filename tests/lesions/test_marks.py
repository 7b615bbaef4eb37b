import numpy as np
import pytest
from scipy import ndimage

from custom_components.io import Volume
from custom_components.lesions.marks import confidence_of, marks_of, model_doubt, outline_near, outline_of
from custom_components.lesions.pieces import lesions_of, pieces_of, places
from custom_components.resample import Grid, resample_classes
from custom_components.voxels import crop

HALF_MM = np.diag([0.5, 0.5, 0.5, 1])


def bell(centre_mm, peak, sigma_mm=1.5):
    distances = np.linalg.norm(np.moveaxis(np.indices((60, 40, 40)), 0, -1) / 2 - centre_mm, axis=-1)
    return (peak * np.exp(-0.5 * (distances / sigma_mm) ** 2)).astype(np.float32)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("density", [0, 0.0005, 0.05])
def test_pieces_are_those_of_labelling_the_whole(order, density):
    mask = np.asarray(np.random.default_rng(0).random((45, 33, 50)) < density, order=order)[::-1]
    numbered, count = ndimage.label(mask, np.ones((3, 3, 3)))
    expected = [np.argwhere(numbered == number).tolist() for number in range(1, count + 1)]
    assert sorted(places(piece).tolist() for piece in pieces_of(Volume(mask, np.eye(4)))) == sorted(expected)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
@pytest.mark.parametrize("step", [1, -1])
def test_lesions_keep_their_numbers_in_any_voxel_order(axes, step):
    mask = np.zeros((40, 20, 30), np.uint8)
    expected = [[30, 3, 25], [35, 3, 2], [2, 15, 11], [20, 1, 10]]
    mask[tuple(np.transpose(expected))] = mask[31, 4, 26] = 1
    stored = crop(Volume(mask.transpose(axes), np.eye(4)[:, [*axes, 3]]), (slice(None, None, step),) * 3)
    assert [places(lesion)[0].tolist() for lesion in lesions_of(stored)] == expected


@pytest.mark.parametrize("peak", [0.3, 0.51, 0.79])
def test_faint_lesion_is_outlined_at_half_its_peak(peak):
    probability = Volume(bell((10, 10, 10), peak), HALF_MM)
    (mark,) = marks_of(probability)
    assert mark.confidence == pytest.approx(peak)
    for outline in (outline_of(mark, probability), outline_near(probability, (10.5, 10, 9.5))):
        assert np.count_nonzero(outline.array > 0.5) == np.count_nonzero(probability.array > peak / 2)


def test_candidate_does_not_swallow_a_sure_neighbour():
    probability = Volume(np.maximum(bell((10, 10, 10), 1), bell((14, 10, 10), 0.6)), HALF_MM)
    sure, faint = marks_of(probability)
    outline = outline_of(faint, probability)
    assert (sure.confidence, faint.confidence) == pytest.approx((1, 0.6))
    assert places(Volume(outline.array > 0.5, outline.affine))[:, 0].min() > 12


def test_confidence_is_the_peak_even_where_thick_slices_miss_it():
    probability = Volume(bell((10, 10, 10), 0.9, 3), HALF_MM)
    thick = Grid((20, 20, 7), np.diag([1.3, 1.3, 4, 1]))
    (lesion,) = pieces_of(resample_classes(probability.array[None], HALF_MM, thick))
    assert confidence_of(lesion, probability) == pytest.approx(0.9)


def test_doubt_leaves_out_the_rim_also_between_two_classes():
    maps = np.zeros((2, 30, 12, 12), np.float16)
    assert model_doubt(maps) == 0
    maps[0, 1:11, 1:11, 1:11] = 0.5
    maps[0, 2:10, 2:10, 2:10] = 1
    maps[:, 5, 2:10, 2:10] = 0.5
    maps[:, 6:10, 2:10, 2:10] = np.reshape([0, 1], (2, 1, 1, 1))
    assert model_doubt(maps) == 0
    maps[1, 20:24, 2:6, 2:6] = 0.3
    assert model_doubt(maps) == pytest.approx(4**3 / (4**3 + 7 * 8 * 8))
