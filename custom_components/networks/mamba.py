"""The Mamba unit (MTMU's Eq. 3 to 5)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .blocks import in_float16
from .scan import selective_scan

STEP_RANGE = (1e-3, 1e-1)  # initial step sizes: memories of about ten to a thousand tokens
UNDECAYED_PARAMETERS = ("dt_proj.bias", "A_log", "D")  # these set time scales, which weight decay would erase


class Mamba(nn.Module):
    """Mamba-1 on (B, L, d_model). Its parameters have mamba-ssm's names and shapes, so weights move between them.

    Args:
        backend: ``auto``, ``numba``, ``triton``, ``torch`` or ``mamba-ssm``.
    """

    def __init__(
        self, d_model: int, d_state: int = 16, d_conv: int = 4, expand: int = 2, *, backend: str = "auto"
    ) -> None:
        super().__init__()
        inner = expand * d_model
        self.d_state = d_state
        self.d_conv = d_conv
        self.dt_rank = math.ceil(d_model / 16)
        self.backend = backend
        self.in_proj = nn.Linear(d_model, 2 * inner, bias=False)
        self.conv1d = nn.Conv1d(inner, inner, d_conv, groups=inner)
        self.x_proj = nn.Linear(inner, self.dt_rank + 2 * d_state, bias=False)
        self.dt_proj = nn.Linear(self.dt_rank, inner)
        self.A_log = nn.Parameter(torch.arange(1.0, d_state + 1).log().repeat(inner, 1))
        self.D = nn.Parameter(torch.ones(inner))
        self.out_proj = nn.Linear(inner, d_model, bias=False)
        with torch.no_grad():
            step = torch.empty(inner).uniform_(*map(math.log, STEP_RANGE)).exp()
            self.dt_proj.bias.copy_(step.expm1().log())  # the inverse of softplus

    def forward(self, x: Tensor) -> Tensor:
        scan_weight, gate_weight = self.in_proj.weight.chunk(2)  # two products, so that both results are contiguous
        u = F.silu(self._causal_convolution(F.linear(x, scan_weight)))  # (B, L, E)
        step, B, C = self.x_proj(u).split([self.dt_rank, self.d_state, self.d_state], dim=-1)
        delta = F.softplus(self.dt_proj(step))  # (B, L, E)
        y = selective_scan(u, delta, -self.A_log.float().exp(), B, C, self.backend)
        gated = torch.addcmul(y, u, self.D) * F.silu(F.linear(x, gate_weight))
        if not torch.jit.is_scripting() and in_float16(x):
            return self._projected_in_float32(gated)
        return self.out_proj(gated)

    @torch.jit.unused
    def _projected_in_float32(self, gated: Tensor) -> Tensor:
        """The scan's output is a product of five factors, and can pass float16's 65,504 before any norm bounds it."""
        with torch.autocast(gated.device.type, enabled=False):
            return self.out_proj(gated.float())

    def _causal_convolution(self, x: Tensor) -> Tensor:
        # As a 2D convolution the channels stay innermost, which saves two transposes of the whole sequence.
        image = F.pad(x, (0, 0, self.d_conv - 1, 0)).unsqueeze(1).permute(0, 3, 1, 2)  # (B, E, 1, L + 3)
        mixed = F.conv2d(image, self.conv1d.weight.unsqueeze(2), self.conv1d.bias, groups=x.shape[2])
        return mixed.permute(0, 2, 3, 1).squeeze(1)
