"""Learning from partial labels with any loss on a softmax: the classes that a label does not tell apart become one."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..io.labels.partial import ANY_LABEL, NOT_FIRST, UNKNOWN

NEVER = 20.0  # a logit this far below the others has no probability


def as_told(logits: Tensor, label: Tensor) -> Tensor:
    """Logits (B, C, X, Y, Z) that claim no more than ``label`` can confirm. A head may be coarser than the label."""
    logits = logits.float()

    def where(value: int) -> Tensor:
        return F.adaptive_max_pool3d((label == value).float(), logits.shape[2:]) > 0

    background = torch.full_like(logits, -NEVER)
    if logits.shape[1] > 1:
        background[:, 0] = 0
    if logits.shape[1] > 2:
        none, first, others = logits[:, :1], logits[:, 1:2], logits[:, 2:]
        gone = logits.detach().amin(1, keepdim=True).expand_as(others) - NEVER
        any_label = torch.cat([none, logits[:, 1:].logsumexp(1, keepdim=True), gone], 1)
        not_first = torch.cat([torch.cat([none, others], 1).logsumexp(1, keepdim=True), first, gone], 1)
        logits = torch.where(where(ANY_LABEL), any_label, torch.where(where(NOT_FIRST), not_first, logits))
    return torch.where(where(UNKNOWN), background, logits)


def told_classes(label: Tensor) -> Tensor:
    return torch.where(label < NOT_FIRST, label, (label == ANY_LABEL).to(label.dtype))
