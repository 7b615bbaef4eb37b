"""A back end's check against plain torch, on a small input."""

from collections.abc import Callable

import torch
from torch import Tensor

from .chunked import recomputed_scan

SEQUENCES, LENGTH, CHANNELS, STATES = 2, 150, 48, 16
TOLERANCE = 1e-3  # of each result's norm; float32 arithmetic stays far below it


def fault_of(scan: Callable[..., Tensor], device: str) -> str | None:
    """Why ``scan`` cannot be trusted on this device, if its output or a gradient says so."""
    with torch.inference_mode(False), torch.enable_grad():
        draw = torch.Generator().manual_seed(0)
        u, delta, dy = torch.randn(3, SEQUENCES, LENGTH, CHANNELS, generator=draw).to(device)
        B, C = torch.randn(2, SEQUENCES, LENGTH, STATES, generator=draw).to(device)
        A = -torch.rand(CHANNELS, STATES, generator=draw).to(device)
        inputs = [x.clone().requires_grad_() for x in (u, 0.1 * delta.abs(), A, B, C)]

        def results(y: Tensor) -> list[Tensor]:
            return [y, *torch.autograd.grad(y, inputs, dy)]

        try:
            found = results(scan(*inputs))
        except Exception as error:  # Triton's compiler, its driver and a missing C compiler each raise their own
            return f"it does not run here ({type(error).__name__}: {error})"
        pairs = zip(found, results(recomputed_scan(*inputs)), strict=True)
        agrees = all((ours - plain).norm() <= TOLERANCE * plain.norm() for ours, plain in pairs)
    return None if agrees else "its results differ from plain torch's"
