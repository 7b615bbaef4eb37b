"""The selective scan on the CPU: numba kernels, one sequence a thread, with their own backward pass."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from .kernels import STRIDE, scan_backward, scan_forward


def _each_sequence(kernel: Callable[..., None], *batches: Tensor) -> None:
    # Plain threads, as numba's own pool is safe neither across fork nor under a server's threads.
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(kernel, *(batch.detach().numpy() for batch in batches)))


class _FusedScan(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, for_backward: bool) -> Tensor:
        inputs = [x.contiguous() for x in (u, delta, A.T.expand(len(u), -1, -1), B, C)]
        y = u.new_empty(u.shape)
        kept = u.new_empty(len(u), math.ceil(u.shape[1] / STRIDE) if for_backward else 0, *A.T.shape)
        _each_sequence(scan_forward, *inputs, y, kept)
        context.save_for_backward(*inputs, kept)
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, kept = context.saved_tensors
        du, ddelta, dA, dB, dC = (x.new_empty(x.shape) for x in inputs)
        _each_sequence(scan_backward, *inputs, kept, dy.contiguous(), du, ddelta, dA, dB, dC)
        return du, ddelta, dA.sum(0).T, dB, dC, None


def fused_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    return _FusedScan.apply(u, delta, A, B, C, torch.is_grad_enabled())
