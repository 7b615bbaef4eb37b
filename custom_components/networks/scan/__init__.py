"""The selective scan of Mamba, behind one function that chooses its back end.

    h[t] = exp(delta[t] A) h[t-1] + delta[t] u[t] B[t]        y[t] = C[t] · h[t]

No back end holds the states of the whole sequence, a (B, L, E, N) tensor.
"""

import logging
from functools import cache

import torch
from torch import Tensor

from ...errors import UserError
from .chunked import chunked_scan, recomputed_scan
from .fused import fused_scan
from .mamba_ssm import cuda_kernel_installed, cuda_scan
from .trial import fault_of
from .triton_scan import triton_runs_on, triton_scan

BACKENDS = {"numba": fused_scan, "triton": triton_scan, "mamba-ssm": cuda_scan, "torch": recomputed_scan}

logger = logging.getLogger(__name__)


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, backend: str = "auto") -> Tensor:
    """Scan ``u`` and ``delta`` (B, L, E) with ``A`` (E, N) and ``B``, ``C`` (B, L, N), in float32, to (B, L, E)."""
    if torch.jit.is_scripting():
        return chunked_scan(u.float(), delta.float(), A.float(), B.float(), C.float())[0]
    return _eager_scan(u.float(), delta.float(), A.float(), B.float(), C.float(), backend)


@torch.jit.unused
def _eager_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, backend: str) -> Tensor:
    if torch.jit.is_tracing() or torch.compiler.is_exporting() or u.is_meta:
        return chunked_scan(u, delta, A, B, C)[0]
    with torch.autocast(u.device.type, enabled=False):
        return BACKENDS[choose_backend(u.device.type, backend)](u, delta, A, B, C)


@cache
def choose_backend(device_type: str, requested: str = "auto") -> str:
    """Name the fastest back end for a kind of device, or confirm the one requested. Logged once."""
    offered = {
        "numba": device_type == "cpu",
        "triton": triton_runs_on(device_type),
        "mamba-ssm": device_type == "cuda" and cuda_kernel_installed(),
        "torch": True,
    }
    usable = [name for name, is_offered in offered.items() if is_offered]
    if requested not in ("auto", *usable):
        raise UserError(f"The scan back end on {device_type} is one of {', '.join(usable)}, but got {requested!r}.")
    backend = usable[0] if requested == "auto" else requested
    # Triton compiles for the card at hand, which may be of a kind that nobody has tried.
    if backend == "triton" and device_type == "cuda" and (fault := fault_of(triton_scan, device_type)):
        backend = usable[1]
        logger.warning("The Triton scan gives way to %s: %s", backend, fault)
    logger.info("Selective scan back end on %s: %s", device_type, backend)
    return backend
