import numpy as np
import pytest
import torch

from custom_components.io import read_json
from custom_components.losses import HierarchicalDiceLoss
from custom_components.model.store import read_model
from custom_components.runtime.bundles import BUNDLES
from custom_components.workflows.pack import pack
from starters import __main__ as trainer
from starters import aorta
from starters.stream import Block
from tests.toys import AORTA, toy_scan

STARTER = BUNDLES / AORTA / "starter"


def test_false_deposit_costs_as_much_as_a_missed_one():
    healthy = torch.ones(1, 1, 16, 16, 16, dtype=torch.long)
    diseased = healthy.clone()
    diseased[..., :10, :10, :3] = 2

    def added(marked, true):
        heads = [50 * torch.eye(3)[marked[:, 0]].movedim(-1, 1)]
        return float(aorta.WithDeposits()(heads, true) - HierarchicalDiceLoss()(heads, true))

    cost = aorta.DEPOSIT_WEIGHT * 300 / (300 + aorta.DEPOSIT_VOXELS)
    assert [added(healthy, diseased), added(diseased, healthy)] == pytest.approx([cost, cost], abs=1e-4)
    assert [added(healthy, healthy), added(diseased, diseased)] == pytest.approx([0, 0], abs=1e-4)


def toy_block(data, recipe, seed):
    hu, label, _ = toy_scan(AORTA)
    return Block(hu.astype(np.int16), label.astype(np.uint8), {"lumen": [np.argwhere(label == 1)]})


def test_training_starts_from_a_model_ends_with_fixed_norms_and_can_be_packed(tmp_path, monkeypatch):
    brief = {"steps": 1, "annealing_steps": 1, "fixed_norm_steps": 1, "batch_size": 1}
    monkeypatch.setattr(trainer, "read_json", lambda path: read_json(path) | brief)
    monkeypatch.setattr(aorta, "block", toy_block)
    monkeypatch.setattr("starters.stream.MOST_BLOCKS", 500)
    monkeypatch.setattr("starters.stream.FIRST_BLOCKS", 1)
    trainer.train("aorta", tmp_path, tmp_path / "model", STARTER, 1)
    (before, _), (after, card) = read_model(STARTER), read_model(tmp_path / "model")
    moved = {name: float((after[name] - before[name]).abs().max()) for name in before}
    assert 0 < max(moved.values()) < 1e-3
    assert not any(distance for name, distance in moved.items() if "running" in name)
    assert card.scores["step"] == 1 and pack(BUNDLES / AORTA, tmp_path / "model", tmp_path).is_file()
