"""The Gaussian high-pass filter of MTMU's FT connection (Eq. 6)."""

import math

import torch
from torch import Tensor, nn

AXES = {"space": [2, 3, 4], "all": [1, 2, 3, 4]}


class GaussianHighPass(nn.Module):
    """``IDFT(H · DFT(x))`` of (B, C, X, Y, Z), with ``H = 1 - exp(-‖k‖² / 2σ²)``.

    The Gaussian is separable, so the low pass is one small circulant matrix per axis. That equals the FFT, takes
    any size in half precision, and exports to formats that have no FFT.

    Args:
        sigma: the cut-off in cycles per sample, so that it does not depend on the size of the patch.
        axes: ``space``, or ``all`` for the channels too.
    """

    def __init__(self, sigma: float = 0.1, axes: str = "space") -> None:
        super().__init__()
        if axes not in AXES or not sigma > 0:
            raise ValueError(f"axes must be one of {', '.join(AXES)} and sigma above 0, but got {axes!r} and {sigma}")
        self.sigma = float(sigma)
        self.axes = AXES[axes]

    def forward(self, x: Tensor) -> Tensor:
        low = x
        for axis in self.axes:
            low = (low.transpose(axis, -1) @ self._low_pass(x.shape[axis], x)).transpose(axis, -1)
        return x - low

    def _low_pass(self, size: int, like: Tensor) -> Tensor:
        index = torch.arange(size, device=like.device)
        frequency = torch.minimum(index, size - index) / size
        gain = torch.exp(-(frequency**2) / (2 * self.sigma**2))
        kernel = (torch.cos(2 * math.pi / size * (index[:, None] * index % size)) * gain).mean(1)
        return kernel[(index[:, None] - index).abs()].to(like.dtype)
