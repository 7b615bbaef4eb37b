"""The Triton scan with no GPU: run by Triton's interpreter, and compiled for real cards."""

import logging
import os
import subprocess
import sys

import pytest
import torch

from custom_components.networks import scan
from custom_components.networks.scan import selective_scan
from custom_components.networks.scan.chunked import recomputed_scan
from custom_components.networks.scan.trial import fault_of
from custom_components.networks.scan.triton_scan import WARPS, sizes
from tests.networks.test_scan import assert_near, loop_scan, scan_inputs, with_gradients

triton = pytest.importorskip("triton")
# Length, channels, states and step: within a chunk, at its end and past it, with long memory and with none.
SHAPES = [(1, 1, 16, 0.3), (64, 32, 16, 0.3), (65, 35, 5, 0.3), (131, 19, 16, 0.003), (70, 19, 16, 40)]


def inputs_of(length, channels, states, step):
    u, delta, *others = scan_inputs(length, channels, step)
    return [u, delta, *(x[..., :states] for x in others)]


@pytest.fixture(scope="module")
def interpreted(tmp_path_factory, pytestconfig):
    """From another process, as Triton reads its switch on import."""
    path = tmp_path_factory.mktemp("triton") / "results.pt"
    command = [sys.executable, "-m", "tests.networks.test_triton", path]
    subprocess.run(command, check=True, cwd=pytestconfig.rootpath, env=os.environ | {"TRITON_INTERPRET": "1"})
    return torch.load(path)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_output_and_every_gradient_equal_a_float64_loop(interpreted, shape):
    expected = with_gradients(loop_scan, [x.double() for x in inputs_of(*shape)])
    assert_near(interpreted[shape], expected, 2e-5)


@pytest.mark.parametrize("capability", [75, 80, 90])
@pytest.mark.parametrize("name", ["summarise", "carry", "outputs", "gradients"])
def test_kernels_compile_for_real_cards(name, capability):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from custom_components.networks.scan import triton_kernels

    kernel = getattr(triton_kernels, name)
    for reverse in (False, True):
        constants = {
            key: value for key, value in (sizes(96, 16) | {"REVERSE": reverse}).items() if key in kernel.arg_names
        }
        types = dict.fromkeys(kernel.arg_names, "*fp32") | {"length": "i32"} | dict.fromkeys(constants, "constexpr")
        target = GPUTarget("cuda", capability, 32)
        built = triton.compile(ASTSource(kernel, types, constants), target=target, options={"num_warps": WARPS})
        assert built.asm["cubin"].startswith(b"\x7fELF") and f".target sm_{capability}" in built.asm["ptx"]


def test_trial_passes_a_right_scan_and_names_a_wrong_or_broken_one():
    def with_a_wrong_gradient(u, delta, A, B, C):
        return recomputed_scan(u, delta, A, B, (C + C.detach()) / 2)

    def broken(*inputs):
        raise RuntimeError("no C compiler")

    with torch.inference_mode():
        assert fault_of(recomputed_scan, "cpu") is None
    assert "differ" in fault_of(with_a_wrong_gradient, "cpu")
    assert "no C compiler" in fault_of(broken, "cpu")


@pytest.mark.parametrize(("fault", "chosen"), [(None, "triton"), ("its results differ", "torch")])
def test_triton_is_the_default_on_cuda_unless_it_fails_its_trial(monkeypatch, caplog, fault, chosen):
    monkeypatch.setattr(scan, "fault_of", lambda *_: fault)
    monkeypatch.setattr(scan, "cuda_kernel_installed", lambda: False)
    with caplog.at_level(logging.WARNING):
        assert scan.choose_backend.__wrapped__("cuda") == chosen
    assert ("gives way to torch: its results differ" in caplog.text) == bool(fault)


if __name__ == "__main__":
    results = {shape: with_gradients(lambda *x: selective_scan(*x, "triton"), inputs_of(*shape)) for shape in SHAPES}
    torch.save(results, sys.argv[1])
