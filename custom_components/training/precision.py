"""Which floating-point type a training step computes in."""

import torch


def half_type(device: torch.device, amp: bool | None) -> torch.dtype | None:
    """None is float32. Bfloat16 has float32's range, so float16 serves only on a GPU that would emulate it."""
    if not (device.type == "cuda" if amp is None else amp):
        return None
    if device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.float16
    return torch.bfloat16
