"""Which parameters decay, and Muon, which learns in fewer steps than the papers' Adam."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..networks.mamba import UNDECAYED_PARAMETERS

NARROWEST_MATRIX = 8  # class heads and depthwise filters are narrower, and stay with Adam
ADAM_STEP_RMS = 0.2  # Muon's steps get the size that Adam's have, so that one learning rate serves both
# Each step maps a singular value s to a s + b s³ + c s⁵. The first raise the small ones fast, and the last settle at 1.
NEWTON_STEPS = 4 * [(3.4445, -4.775, 2.0315)] + 3 * [(1.875, -1.25, 0.375)]
NOISE_FLOOR = 4e-6  # directions with less than this share of a step's energy are not raised in full


def parameter_groups(network: nn.Module) -> list[dict[str, Any]]:
    """For any optimiser: the scan's time scales in a group of their own, without weight decay."""
    exempt = tuple(f".{name}" for name in UNDECAYED_PARAMETERS)
    decayed = [value for name, value in network.named_parameters() if not name.endswith(exempt)]
    undecayed = [value for name, value in network.named_parameters() if name.endswith(exempt)]
    return [{"params": decayed}, {"params": undecayed, "weight_decay": 0.0, "muon": False}]


def _is_matrix(weights: Tensor) -> bool:
    return weights.ndim > 1 and min(len(weights), weights[0].numel()) >= NARROWEST_MATRIX


def orthogonalise(matrix: Tensor) -> Tensor:
    """The matrix with its singular values set to 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    unit = matrix / matrix.norm().clamp_min(1e-20)
    if matrix.is_cuda:
        return by_products(unit)
    gram = (unit @ unit.T).nan_to_num()  # the trainer reports what is not finite
    energies, directions = torch.linalg.eigh(gram.double())  # in float32, a dead channel's denormals give NaN
    return ((directions * (energies.clamp_min(0) + NOISE_FLOOR).rsqrt()) @ directions.T).to(unit.dtype) @ unit


def by_products(unit: Tensor) -> Tensor:
    """Much the same by Newton and Schulz's iteration. On a GPU, each decomposition would stop the queue of work."""
    for a, b, c in NEWTON_STEPS:
        gram = unit @ unit.T
        unit = torch.addmm(unit, torch.addmm(gram, gram, gram, beta=b, alpha=c), unit, beta=a)
    return unit


class Muon(torch.optim.Adam):
    """Orthogonalised Nesterov momentum with decoupled decay for matrices and kernels, and plain Adam for the rest.

    Groups marked ``"muon": False`` are left to Adam.
    torch's own Muon takes no convolution kernels, and works in bfloat16, which most CPUs only emulate.
    """

    def __init__(
        self, params: Iterable[Any], lr: float = 1e-3, betas: Sequence[float] = (0.9, 0.999), weight_decay: float = 0
    ) -> None:
        matrices: list[Tensor] = []
        others: list[Tensor] = []
        for item in params:
            group = item if isinstance(item, dict) else {"params": [item]}
            for weights in group["params"]:
                (matrices if group.get("muon", True) and _is_matrix(weights) else others).append(weights)
        groups: list[dict[str, Any]] = [
            {"params": matrices, "weight_decay": weight_decay, "muon": True},
            {"params": others},
        ]
        super().__init__(groups, lr, (betas[0], betas[1]))

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in (group for group in self.param_groups if group.get("muon")):
            rate, beta = group["lr"], group["betas"][0]
            for weights in (weights for weights in group["params"] if weights.grad is not None):
                if not self.state[weights]:
                    self.state[weights] = {"momentum": torch.zeros_like(weights), "step": torch.tensor(0.0)}
                momentum = self.state[weights]["momentum"].lerp_(weights.grad, 1 - beta)
                direction = orthogonalise(weights.grad.lerp(momentum, beta).flatten(1))
                weights.mul_(1 - rate * group["weight_decay"])
                weights.sub_(direction.reshape(weights.shape), alpha=rate * ADAM_STEP_RMS * max(direction.shape) ** 0.5)
                weights.grad = None  # so that Adam passes over it
        super().step()
