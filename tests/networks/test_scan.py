import logging

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from custom_components.errors import UserError
from custom_components.networks import Mamba
from custom_components.networks.scan import choose_backend, selective_scan

CPU_BACKENDS = ["numba", "torch"]


def loop_scan(u, delta, A, B, C):
    h, outputs = 0, []
    for t in range(u.shape[1]):
        h = torch.exp(delta[:, t, :, None] * A) * h + (delta[:, t] * u[:, t])[..., None] * B[:, t, None]
        outputs.append((h * C[:, t, None]).sum(-1))
    return torch.stack(outputs, 1)


def scan_inputs(length, channels=19, step=0.3):
    torch.manual_seed(length)
    shapes = (2, length, channels), (2, length, 16)
    u, B, C = torch.randn(shapes[0]), torch.randn(shapes[1]), torch.randn(shapes[1])
    return [u, step * torch.rand(shapes[0]), -16 * torch.rand(channels, 16), B, C]


def with_gradients(function, inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    y = function(*inputs)
    weights = torch.linspace(-1, 2, y.numel()).reshape(y.shape).to(y)
    return [y.detach(), *torch.autograd.grad((y * weights).sum(), inputs)]


def assert_near(found, expected, tolerance):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.cpu() - theirs.cpu()).abs().max() <= tolerance * max(theirs.abs().max(), 1e-6)


@pytest.mark.parametrize("backend", CPU_BACKENDS)
@pytest.mark.parametrize(("length", "step"), [(1, 0.3), (31, 0.3), (32, 0.3), (33, 0.3), (211, 0.003), (70, 40)])
def test_scan_and_its_gradients_equal_a_float64_loop(backend, length, step):
    inputs = scan_inputs(length, step=step)
    expected = with_gradients(loop_scan, [x.double() for x in inputs])
    assert_near(with_gradients(lambda *x: selective_scan(*x, backend), inputs), expected, 2e-5)
    with torch.no_grad():
        assert_near([selective_scan(*inputs, backend)], expected[:1], 2e-5)


@pytest.mark.parametrize("backend", CPU_BACKENDS)
def test_unit_equals_the_equations_in_float64(backend):
    torch.manual_seed(0)
    unit = Mamba(10, backend=backend)
    names = [name for name, _ in unit.named_parameters()]

    def by_the_equations(x, *values):
        p = dict(zip(names, values, strict=True))
        u, z = (x @ p["in_proj.weight"].T).chunk(2, -1)
        history = F.pad(u, (0, 0, 3, 0))
        taps = (history[:, k : k + x.shape[1]] * p["conv1d.weight"][:, 0, k] for k in range(4))
        u = F.silu(sum(taps) + p["conv1d.bias"])
        step, B, C = (u @ p["x_proj.weight"].T).split([1, 16, 16], -1)
        y = loop_scan(u, F.softplus(step @ p["dt_proj.weight"].T + p["dt_proj.bias"]), -p["A_log"].exp(), B, C)
        return ((y + u * p["D"]) * F.silu(z)) @ p["out_proj.weight"].T

    def ours(x, *values):
        return torch.func.functional_call(unit, dict(zip(names, values, strict=True)), x)

    inputs = [torch.randn(2, 45, 10), *unit.parameters()]
    assert_near(with_gradients(ours, inputs), with_gradients(by_the_equations, [x.double() for x in inputs]), 1e-4)


@pytest.mark.parametrize("backend", CPU_BACKENDS)
def test_unit_reproduces_mamba_ssm(real_data, backend):
    stored = {name: torch.from_numpy(value).float() for name, value in np.load(real_data / "mamba_unit.npz").items()}
    unit = Mamba(24, backend=backend)
    unit.load_state_dict({name[6:]: value for name, value in stored.items() if name.startswith("param/")})
    x = stored["input"].requires_grad_()
    y = unit(x)
    y.backward(stored["grad_output"])
    found = {"output": y.detach(), "grad_input": x.grad} | {f"grad/{n}": p.grad for n, p in unit.named_parameters()}
    for name, value in found.items():
        torch.testing.assert_close(value, stored[name], atol=1e-4, rtol=1e-4)
        assert_near([value], [stored[name]], 1e-4)


@pytest.mark.parametrize("backend", CPU_BACKENDS)
def test_states_of_the_whole_sequence_are_neither_made_nor_kept(backend):
    inputs = [x.requires_grad_() for x in scan_inputs(512, channels=32)]
    sizes, kept = [], []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            sizes.append(result.numel() if torch.is_tensor(result) else 0)
            return result

    with Watch(), torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()) or x, lambda x: x):
        selective_scan(*inputs, backend).sum().backward()
    whole = 2 * 512 * 32 * 16
    assert max(sizes) <= whole / 8
    assert sum(kept) <= whole / 3


@pytest.mark.parametrize("backend", CPU_BACKENDS)
def test_nan_is_not_hidden(backend):
    inputs = scan_inputs(40)
    inputs[1][0, 5, 3] = torch.nan
    assert selective_scan(*inputs, backend)[0, 5:, 3].isnan().all()


def test_scan_stays_in_float32_under_mixed_precision():
    inputs = scan_inputs(40)
    with torch.autocast("cpu"):
        assert torch.equal(selective_scan(*inputs, "torch"), selective_scan(*inputs, "torch").float())
        assert selective_scan(*(x.bfloat16() for x in inputs)).dtype == torch.float32


def test_choice_of_back_end_is_logged_and_checked(caplog):
    choose_backend.cache_clear()
    with caplog.at_level(logging.INFO):
        assert (choose_backend("cpu"), choose_backend("mps")) == ("numba", "torch")
    assert "cpu: numba" in caplog.text
    with pytest.raises(UserError, match="numba, torch"):
        choose_backend("cpu", "mamba-ssm")
