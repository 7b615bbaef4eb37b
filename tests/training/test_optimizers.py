import copy

import numpy as np
import pytest
import torch
from scipy.linalg import polar

from custom_components.training.optimizers import Muon, orthogonalise
from tests.toys import HEAD, parts_of


@pytest.mark.parametrize("shape", [(8, 27), (32, 864), (40, 8)])
@pytest.mark.parametrize("scale", [1e-8, 1, 1e6])
def test_orthogonalised_matrix_is_the_polar_factor(shape, scale):
    matrix = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    np.testing.assert_allclose(orthogonalise(torch.from_numpy(matrix * scale)), polar(matrix)[0], atol=1e-3)


def test_no_gradient_is_no_step_and_a_bad_one_is_not_hidden():
    assert not orthogonalise(torch.zeros(8, 27)).any()
    assert orthogonalise(torch.full((8, 27), torch.inf)).isnan().all()


def test_dead_channels_leave_the_step_finite():
    rng = np.random.default_rng(0)
    for _ in range(300):
        rows = 10.0 ** rng.uniform(-24, 0, (32, 1)) * (rng.random((32, 1)) < 0.6)
        assert orthogonalise(torch.from_numpy(rng.normal(size=(32, 96)) * rows).float()).norm() < 32**0.5


def layers():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(24, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))


def take_steps(network, optimizer, seeds):
    for seed in seeds:
        generator = torch.Generator().manual_seed(seed)
        for weights in network.parameters():
            weights.grad = torch.randn(weights.shape, generator=generator)
        optimizer.step()


def test_muon_follows_torchs_muon_on_matrices_and_adam_elsewhere():
    betas = 0.9, 0.99
    start, ours, muon, adam = (layers() for _ in range(4))
    take_steps(ours, Muon(ours.parameters(), 0.01, betas, 0.1), range(5))
    peer = torch.optim.Muon([muon[0].weight], 0.01, 0.1, betas[0], adjust_lr_fn="match_rms_adamw")
    take_steps(muon, peer, range(5))
    take_steps(adam, torch.optim.Adam(adam.parameters(), 0.01, betas), range(5))
    moved, expected = ((network[0].weight - start[0].weight).flatten() for network in (ours, muon))
    assert torch.cosine_similarity(moved, expected, 0) > 0.97  # torch's singular values are only near 1
    assert (moved.norm() / expected.norm()).item() == pytest.approx(1, abs=0.2)
    torch.testing.assert_close([ours[0].bias, ours[2].weight], [adam[0].bias, adam[2].weight])


def test_muon_continues_exactly_from_its_saved_state(tmp_path):
    network = layers()
    optimizer = Muon(network.parameters())
    take_steps(network, optimizer, range(3))
    torch.save(optimizer.state_dict(), tmp_path / "state.pt")
    resumed = copy.deepcopy(network)
    second = Muon(resumed.parameters())
    second.load_state_dict(torch.load(tmp_path / "state.pt", weights_only=True))
    take_steps(network, optimizer, range(3, 6))
    take_steps(resumed, second, range(3, 6))
    torch.testing.assert_close(resumed.state_dict(), network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_weight_decay_spares_the_scans_time_scales(optimizer):
    part = parts_of(HEAD, width=4, optimizer_name=optimizer, weight_decay=0.1)
    network = part("network")
    before = {name: value.clone() for name, value in network.named_parameters()}
    for parameter in network.parameters():
        parameter.grad = torch.zeros_like(parameter)
    part("optimizer").step()
    unmoved = {n.split("mamba.")[-1] for n, p in network.named_parameters() if p.any() and torch.equal(p, before[n])}
    assert {"A_log", "D", "dt_proj.bias"} <= unmoved and "in_proj.weight" not in unmoved
    assert optimizer == "muon" or len(unmoved) == 3
