import numpy as np
import pytest
import torch

from custom_components.io import read_json
from custom_components.locations import BUNDLES
from custom_components.losses import HierarchicalDiceLoss
from custom_components.model.store import read_model
from custom_components.workflows.pack import pack
from starters import __main__ as trainer
from starters import aorta, clutter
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


@pytest.mark.parametrize("seed", range(4))
def test_clutter_fills_fat_and_calcifies_thrombus_and_touches_nothing_else(seed, monkeypatch):
    monkeypatch.setattr(clutter, "CROWDED", 1)
    monkeypatch.setattr(clutter, "CALCIFIED", 1)
    x, y, _ = np.indices((90, 90, 60))
    reach = np.hypot(x - 45, y - 45)
    label = np.select([reach < 6, reach < 12], [1, 2]).astype(np.uint8)
    before = np.select([label == 1, label == 2, reach > 20], [300, 40, 60], -90).astype(np.float32)
    clutter.add_clutter(np.random.default_rng(seed), after := before.copy(), label, np.array([1.5, 1.5, 2.5]))
    assert np.array_equal(after[reach < 3], before[reach < 3]) and np.array_equal(after[reach > 23], before[reach > 23])
    assert after[label == 2].max() > 80 and (after[label == 2] >= 40).all()
    assert after[(reach > 15) & (reach < 18)].max() == pytest.approx(60)


def toy_block(data, recipe, seed):
    hu, label, _ = toy_scan(AORTA)
    return Block(hu.astype(np.int16), label.astype(np.uint8), {"lumen": [np.argwhere(label == 1)]})


def test_training_starts_from_a_model_and_can_be_packed(tmp_path, monkeypatch):
    brief = {"steps": 1, "annealing_steps": 1, "batch_size": 1}
    monkeypatch.setattr(trainer, "read_json", lambda path: read_json(path) | brief)
    monkeypatch.setattr(aorta, "block", toy_block)
    monkeypatch.setattr("starters.stream.MOST_BLOCKS", 500)
    monkeypatch.setattr("starters.stream.FIRST_BLOCKS", 1)
    trainer.train("aorta", tmp_path, tmp_path / "model", STARTER, 1)
    (before, _), (after, card) = read_model(STARTER), read_model(tmp_path / "model")
    moved = {name: float((after[name] - before[name]).abs().max()) for name in before if name.endswith("weight")}
    assert 0 < max(moved.values()) < 1e-3
    assert card.scores["step"] == 1 and pack(BUNDLES / AORTA, tmp_path / "model", tmp_path).is_file()
