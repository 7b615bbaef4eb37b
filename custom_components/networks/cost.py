"""How large a network is, and how much work it does."""

import copy
from collections.abc import Sequence

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from .mamba import Mamba

MULTIPLY_ADDS_PER_STATE = 3  # decay, write and read


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_multiply_adds(network: nn.Module, size: Sequence[int]) -> int:
    """Those of the convolutions, matrix products and scans in one forward pass on a one-channel volume of ``size``."""
    shapes_only = copy.deepcopy(network).to("meta").eval()
    states = []
    for module in shapes_only.modules():
        if isinstance(module, Mamba):
            module.register_forward_hook(lambda unit, _, y: states.append(y[..., 0].numel() * unit.A_log.numel()))
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        shapes_only(torch.empty(1, 1, *size, device="meta"))
    return counter.get_total_flops() // 2 + MULTIPLY_ADDS_PER_STATE * sum(states)
