"""Mixed precision. Float16 on the CPU overflows as it does on a GPU."""

import pytest
import torch

from custom_components.locations import BUNDLES
from custom_components.model.store import load_model
from custom_components.networks import MTMU
from custom_components.networks.mf_block import MFBlock
from custom_components.training import engine
from custom_components.training.precision import half_type
from tests.toys import AORTA, HEAD, TINY, read, run, weights, write_dataset


@pytest.mark.parametrize(("native", "expected"), [(True, torch.bfloat16), (False, torch.float16)])
def test_gpu_gets_bfloat16_where_it_has_it(monkeypatch, native, expected):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: native or including_emulation)
    assert [half_type(torch.device("cuda"), amp) for amp in (None, True, False)] == [expected, expected, None]
    assert [half_type(torch.device("cpu"), amp) for amp in (None, True)] == [None, torch.bfloat16]


def test_head_starter_stays_in_range_under_float16():
    network, x = load_model(BUNDLES / HEAD / "starter")[0], torch.rand(2, 1, 24, 24, 24)
    peaks = []
    for block in (module for module in network.modules() if isinstance(module, MFBlock)):
        block.register_forward_hook(lambda _, inputs, output: peaks.append(float(output.detach().abs().max())))
    with torch.autocast("cpu", torch.float16):
        found = network(x)
    assert len(peaks) == 3 and max(peaks) < 1000
    torch.testing.assert_close(found.float(), network(x), atol=0.1, rtol=0.02)


def test_unbounded_network_gives_its_float32_logits_under_float16():
    network, x = MTMU(width=4, bounded=False).eval(), torch.rand(2, 1, 24, 24, 24)
    with torch.autocast("cpu", torch.float16):
        found = network(x)
    torch.testing.assert_close(found, network(x))


def test_head_starter_is_fine_tuned_under_float16(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "half_type", lambda *_: torch.float16)
    flags = {"pretrained": BUNDLES / HEAD / "starter", "epochs": 1, "patches_per_scan": 8, "batch_size": 2}
    run(HEAD, "train", dataset_dir=write_dataset(tmp_path / "data", HEAD, [0]), ckpt_dir=tmp_path / "m", **flags)
    before, after = weights(BUNDLES / HEAD / "starter"), weights(tmp_path / "m")
    assert all(value.isfinite().all() for value in after.values())
    moved = {name for name in before if not torch.equal(before[name], after[name])}
    assert moved and not any("running" in name for name in moved)  # its recipe has fixed_norms


def test_any_network_that_overflows_float16_goes_on_in_float32(tmp_path, monkeypatch):
    huge = [{"_target_": "Lambdad", "keys": "image", "func": "$lambda x: x * 1e6"}]
    flags = TINY[AORTA] | {"dataset_dir": write_dataset(tmp_path / "data", AORTA, [0]), "train#random_transforms": huge}
    run(AORTA, "train", ckpt_dir=tmp_path / "float32", **flags)
    monkeypatch.setattr(engine, "half_type", lambda *_: torch.float16)
    run(AORTA, "train", ckpt_dir=tmp_path / "float16", **flags)
    first, second = (read(tmp_path / name / "run.json")["history"][0]["loss"] for name in ("float32", "float16"))
    assert second == pytest.approx(first)
