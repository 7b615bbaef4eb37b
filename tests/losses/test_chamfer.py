import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from skimage.measure import marching_cubes

from custom_components.losses import ChamferLoss, HierarchicalDiceLoss, surface_vertices
from tests.toys import dice


def ball(centre, radius, shape=(32, 32, 32)):
    """A signed distance, positive inside."""
    return torch.from_numpy(radius - np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - centre, axis=-1)).float()


def as_logits(score):
    return torch.stack([torch.zeros_like(score), score])[None]


@pytest.mark.parametrize("seed", range(3))
def test_vertices_equal_scikit_images(seed):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(14, 17, 12)), 1.5)
    probability = torch.from_numpy(20 * field).sigmoid().float()
    expected = marching_cubes(probability.numpy(), 0.5, method="lorensen")[0]
    found = surface_vertices(probability).numpy()
    assert len(found) == len(expected)
    assert max(KDTree(found).query(expected)[0].max(), KDTree(expected).query(found)[0].max()) < 1e-4


def test_unsaturated_loss_is_equation_8_in_square_millimetres():
    spacing = (0.5, 1.0, 2.0)
    score, label = ball((14.2, 15, 16), 6), ball((17, 15, 15), 5.2) > 0
    ours, true = (marching_cubes(x.numpy(), 0.5, spacing=spacing)[0] for x in (score.sigmoid(), label.float()))
    squared = cdist(ours, true) ** 2
    found = ChamferLoss(spacing, saturation_mm=None)(as_logits(score), label[None, None])
    assert found.item() == pytest.approx(squared.min(0).mean() + squared.min(1).mean(), rel=0.01)


@pytest.mark.parametrize("saturation_mm", [5.0, None])
def test_loss_alone_pulls_a_displaced_ball_onto_its_label(saturation_mm):
    label = ball((17, 16, 15), 7) > 0
    score = ball((14, 15, 15), 7).requires_grad_()
    assert dice(score.detach().numpy() > 0, label.numpy()) < 0.7
    loss, optimizer = ChamferLoss(saturation_mm=saturation_mm), torch.optim.Adam([score], 0.1)
    for _ in range(200):
        optimizer.zero_grad()
        loss(as_logits(score), label[None, None]).backward()
        optimizer.step()
    assert dice(score.detach().numpy() > 0, label.numpy()) >= 0.95


def test_distant_speck_does_not_swamp_the_dice_term():
    label = ball((10, 10, 10), 3, (70, 20, 20)) > 0
    score = 20.0 * label - 10
    score[60:63, 10, 10] = 10
    arguments = as_logits(score), label[None, None]
    dice_term = 0.9 * HierarchicalDiceLoss([1])(*arguments)
    assert 0.1 * ChamferLoss()(*arguments) < dice_term
    assert 0.1 * ChamferLoss(saturation_mm=None)(*arguments) > 100 * dice_term


@pytest.mark.parametrize(("predicted", "true"), [(-1, 4), (4, -1), (-1, -1), (99, 4), (4, 99)])
def test_an_empty_surface_gives_zero_and_a_finite_gradient(predicted, true):
    score = ball((9, 9, 9), predicted).requires_grad_()
    loss = ChamferLoss()(as_logits(score), (ball((9, 9, 9), true) > 0)[None, None])
    loss.backward()
    assert loss == 0
    assert score.grad.isfinite().all()


def test_noise_is_thinned_to_the_limit():
    noise = torch.rand(48, 48, 48, generator=torch.Generator().manual_seed(0))
    assert 2000 < len(surface_vertices(noise, 3000)) <= 3003 < len(surface_vertices(noise)) / 40
    assert 0 < ChamferLoss()(as_logits(noise - 0.5), (ball((9, 9, 9), 4, noise.shape) > 0)[None, None]) <= 1
