import math

import pytest
import torch
import torch.nn.functional as F

from custom_components.losses import HierarchicalDiceLoss

PROBABILITIES = torch.tensor([[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.2, 0.5, 0.3], [0.1, 0.3, 0.6]])
LOGITS, LABEL = PROBABILITIES.log().T.reshape(1, 3, 4, 1, 1), torch.tensor([0, 1, 1, 2]).reshape(1, 1, 4, 1, 1)
# Lumen: overlap 0.8 + 0.5, and 2 voxels + 1.8 predicted. Thrombus, counted twice: 0.6, and 1 + 1.1.
WORKED = 1 - 2 * (1.3 + 2 * 0.6) / (3.8 + 2 * 2.1)


def test_equation_3_equals_a_worked_example():
    assert HierarchicalDiceLoss()(LOGITS, LABEL).item() == pytest.approx(WORKED, abs=1e-6)


def test_cross_entropy_is_torchs():
    expected = WORKED + 0.5 * F.cross_entropy(LOGITS, LABEL[:, 0]).item()
    assert HierarchicalDiceLoss(cross_entropy_weight=0.5)(LOGITS, LABEL).item() == pytest.approx(expected, abs=1e-6)


def test_each_stages_finest_head_counts_fully_and_the_others_by_the_coarse_weight():
    assert HierarchicalDiceLoss()([LOGITS] * 8, LABEL).item() == pytest.approx(WORKED * (2 + 6 * 0.4), abs=1e-5)


def test_coarse_head_is_compared_with_the_shares_of_the_classes():
    even = torch.zeros(1, 3, 2, 1, 1)  # against shares of (½, ½, 0) and (0, ½, ½)
    expected = 1 - 2 * (1 / 3 + 2 / 6) / ((2 / 3 + 1) + 2 * (2 / 3 + 0.5))
    assert HierarchicalDiceLoss()(even, LABEL).item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("size", [9, 17, 21, 33, 50])
def test_heads_of_odd_sizes_are_accepted(size):
    label = torch.ones(1, 1, size, size, 8)
    heads = [torch.zeros(1, 3, *(math.ceil(n / 2**level) for n in label.shape[2:])) for level in range(4)]
    assert HierarchicalDiceLoss(coarse_weight=1)(heads, label).item() == pytest.approx(4 * (1 - 2 / 3 / 2), abs=1e-4)


@pytest.mark.parametrize("batch", [True, False])
def test_patch_with_no_label_teaches_only_through_the_batch(batch):
    logits = LOGITS.repeat(2, 1, 1, 1, 1).requires_grad_()
    HierarchicalDiceLoss(batch=batch)(logits, torch.cat([LABEL, 0 * LABEL])).backward()
    assert (logits.grad[1].abs().sum() > 1e-4) == batch


def test_patch_term_is_the_mean_of_each_patchs_own_dice():
    logits, label = LOGITS.repeat(2, 1, 1, 1, 1), torch.cat([LABEL, 0 * LABEL])
    added = HierarchicalDiceLoss(patch_weight=2)(logits, label) - HierarchicalDiceLoss()(logits, label)
    assert added.item() == pytest.approx(2 * (WORKED + 1) / 2, abs=1e-5)
