"""The selective scan in plain torch, for any device and for export.

The sequence is cut into short chunks that advance side by side, so the number of operations hardly grows with its
length, and only one state per chunk exists at a time.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

# Autograd keeps the states of one segment at a time: at most this many steps, and a quarter of the sequence.
LONGEST_SEGMENT = 2048


def _by_step(x: Tensor, chunk: int) -> list[Tensor]:
    """(B, L, F) as ``chunk`` tensors of (B, K, F). Zero padding leaves the state as it is."""
    padded = F.pad(x, (0, 0, 0, (chunk - x.shape[1] % chunk) % chunk))
    return list(padded.reshape(x.shape[0], -1, chunk, x.shape[2]).unbind(2))


def _carry(decay: Tensor, state: Tensor) -> Tensor:
    """Solve ``h[k] = decay[k] h[k-1] + state[k]`` along axis 1 by doubling. It never divides, so cannot overflow."""
    reach = 1
    while reach < state.shape[1]:
        state = torch.cat([state[:, :reach], state[:, reach:] + decay[:, reach:] * state[:, :-reach]], 1)
        decay = torch.cat([decay[:, :reach], decay[:, reach:] * decay[:, :-reach]], 1)
        reach *= 2
    return state


def chunked_scan(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, start: Tensor | None = None, chunk: int = 16
) -> tuple[Tensor, Tensor]:
    """Return the output (B, L, E) and the last state (B, 1, E, N), from the state ``start`` or from zero."""
    steps = _by_step(delta, chunk)
    drives = _by_step(delta * u, chunk)
    writes = _by_step(B, chunk)
    reads = _by_step(C, chunk)

    state = drives[0].unsqueeze(3) * writes[0].unsqueeze(2)  # (B, K, E, N): each chunk on its own, from zero
    for t in range(1, chunk):
        state = torch.exp(steps[t].unsqueeze(3) * A) * state + drives[t].unsqueeze(3) * writes[t].unsqueeze(2)

    if start is None:
        start = torch.zeros_like(state[:, :1])
    decay = torch.exp(torch.stack(steps).sum(0).unsqueeze(3) * A)
    borders = _carry(torch.cat([torch.ones_like(start), decay], 1), torch.cat([start, state], 1))

    state = borders[:, :-1]
    outputs = []
    for t in range(chunk):
        state = torch.exp(steps[t].unsqueeze(3) * A) * state + drives[t].unsqueeze(3) * writes[t].unsqueeze(2)
        outputs.append((state * reads[t].unsqueeze(2)).sum(3))
    return torch.stack(outputs, 2).flatten(1, 2)[:, : u.shape[1]], borders[:, -1:].clone()


def recomputed_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    """``chunked_scan`` whose backward pass recomputes the states segment by segment."""
    if not torch.is_grad_enabled():
        return chunked_scan(u, delta, A, B, C)[0]
    length = min(LONGEST_SEGMENT, math.ceil(u.shape[1] / 4))
    state = None
    outputs = []
    for u_part, delta_part, B_part, C_part in zip(*(x.split(length, 1) for x in (u, delta, B, C)), strict=True):
        output, state = checkpoint(chunked_scan, u_part, delta_part, A, B_part, C_part, state, use_reentrant=False)
        outputs.append(output)
    return torch.cat(outputs, 1)
