"""The selective scan on CUDA: Triton kernels, which need no build, with their own backward pass."""

import math
import os
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

CHUNK = 64  # tokens; one state is kept for each chunk
BLOCK_E = 16  # on an H100, a fifth faster than 32
WARPS = 1  # sums over a tile then need no shared memory


def triton_runs_on(device_type: str) -> bool:
    is_interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    return (device_type == "cuda" or (device_type == "cpu" and is_interpreted)) and find_spec("triton") is not None


def sizes(channels: int, states: int) -> dict[str, int]:
    """What the kernels are compiled for."""
    return {
        "E": channels,
        "N": states,
        "BLOCK_E": BLOCK_E,
        "BLOCK_N": 2 ** math.ceil(math.log2(states)),
        "CHUNK": CHUNK,
    }


def _launch(name: str, programs: int, like: Tensor, A: Tensor, tensors: list[Tensor], **constants: bool) -> None:
    from . import triton_kernels

    grid = (programs, math.ceil(len(A) / BLOCK_E))
    with torch.cuda.device_of(like):
        getattr(triton_kernels, name)[grid](*tensors, like.shape[1], **sizes(*A.shape), **constants, num_warps=WARPS)


def _states_between_chunks(x: Tensor, delta: Tensor, A: Tensor, weights: Tensor, *, reverse: bool) -> Tensor:
    chunks = len(x) * math.ceil(x.shape[1] / CHUNK)
    added, entering, spans = x.new_empty(chunks, *A.shape), x.new_empty(chunks, *A.shape), x.new_empty(chunks, len(A))
    _launch("summarise", chunks, x, A, [x, delta, A, weights, added, spans], REVERSE=reverse)
    _launch("carry", len(x), x, A, [A, added, spans, entering], REVERSE=reverse)
    return entering


class _TritonScan(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> Tensor:
        u, delta, A, B, C = (x.contiguous() for x in inputs)
        entering, y = _states_between_chunks(u, delta, A, B, reverse=False), torch.empty_like(u)
        _launch("outputs", len(entering), u, A, [u, delta, A, B, C, entering, y])
        context.save_for_backward(u, delta, A, B, C, entering)
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, dy: Tensor) -> tuple[Tensor, ...]:
        (u, delta, A, B, C, entering), dy = context.saved_tensors, dy.contiguous()
        returning = _states_between_chunks(dy, delta, A, C, reverse=True)
        du, ddelta, dA = torch.empty_like(u), torch.empty_like(u), torch.empty_like(entering)
        dB, dC = u.new_empty(2, *u.shape[:2], math.ceil(len(A) / BLOCK_E), A.shape[1])
        _launch("gradients", len(entering), u, A, [u, delta, A, B, C, dy, entering, returning, du, ddelta, dA, dB, dC])
        return du, ddelta, dA.sum(0), dB.sum(2), dC.sum(2)


def triton_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    return _TritonScan.apply(u, delta, A, B, C)
