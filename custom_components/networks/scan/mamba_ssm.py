"""The selective scan through mamba-ssm's CUDA kernel."""

from monai.utils import optional_import
from torch import Tensor


def cuda_kernel_installed() -> bool:
    """The package can be present without its kernel, or with one built for another torch."""
    return all(optional_import(name)[1] for name in ("selective_scan_cuda", "mamba_ssm.ops.selective_scan_interface"))


def cuda_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    from mamba_ssm.ops.selective_scan_interface import selective_scan_fn

    u, delta, B, C = (x.transpose(1, 2).contiguous() for x in (u, delta, B, C))  # the kernel wants time last
    return selective_scan_fn(u, delta, A, B, C).transpose(1, 2)
