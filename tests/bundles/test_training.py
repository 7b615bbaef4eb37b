import os
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
import torch
from filelock import FileLock
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from custom_components.errors import UserError
from custom_components.model import store
from custom_components.training.progress import REFINEMENT
from tests.io.writers import write_nifti
from tests.toys import (
    AORTA,
    BOTH,
    HEAD,
    TINY,
    cli,
    command,
    read,
    refusal,
    run,
    same_weights,
    succeeds,
    toy_scan,
    train,
    weights,
    write_dataset,
)


@pytest.fixture
def data(tmp_path):
    return write_dataset(tmp_path / "data", HEAD, range(3))


@pytest.mark.parametrize("bundle", BOTH)
def test_run_keeps_its_best_model_with_split_recipe_and_curves(trained, bundle):
    _, model = trained(bundle)
    record = read(model / "run.json")
    assert [len(record["split"][side]) for side in ("train", "val", "test")] == [4, 1, 1]
    assert record["resumed_from_epoch"] == 0
    assert min(record["published"]["dice"].values()) > 0.8
    assert all(torch.is_tensor(value) for value in weights(model).values())
    assert read(model / "recipe.json")["recipe"]["patch_size"] == TINY[bundle]["patch_size"]
    logged = EventAccumulator(str(model / "tensorboard")).Reload().Scalars("loss")
    assert [event.value for event in logged] == pytest.approx([epoch["loss"] for epoch in record["history"]])
    assert [epoch["learning_rate"] for epoch in record["history"]][2:4] == [0.01, 0.005]
    assert not list(model.rglob("*.npy"))


@pytest.mark.parametrize("bundle", BOTH)
def test_killed_run_continues_to_the_weights_of_an_unbroken_one(bundle, tmp_path):
    data = write_dataset(tmp_path / "data", bundle, range(3))
    flags = TINY[bundle] | {"epochs": 10, "lr_decay": 0.5, "decay_epochs": 3, "dataset_dir": data}
    words = command(bundle, "training", **flags, ckpt_dir=tmp_path / "killed")
    process = subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None and not (tmp_path / "killed" / "run.json").exists():
        time.sleep(0.01)
    process.send_signal(signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL
    done = read(tmp_path / "killed" / "run.json")["epochs_done"]
    succeeds(words, tmp_path)
    run(bundle, "train", **flags, ckpt_dir=tmp_path / "unbroken")
    killed, unbroken = (read(tmp_path / name / "run.json") for name in ("killed", "unbroken"))
    assert 1 <= done <= killed["resumed_from_epoch"] < 10
    assert killed["best_by_phase"] == unbroken["best_by_phase"]
    assert (REFINEMENT in killed["best_by_phase"]) == (bundle == HEAD)
    for last in (False, True):
        assert same_weights(weights(tmp_path / "killed", last), weights(tmp_path / "unbroken", last))


@pytest.mark.parametrize("writes_before_the_kill", range(1, 9))
def test_model_loads_and_run_finishes_after_a_kill_between_any_two_writes(
    data, tmp_path, monkeypatch, writes_before_the_kill
):
    model = tmp_path / "model"
    train(HEAD, data, model, epochs=1, split_ratios=[1, 0, 0])
    real, calls = os.replace, iter(range(writes_before_the_kill, 0, -1))

    def replace_then_die(source, target):
        real(source, target)
        if os.path.dirname(target) == str(model) and next(calls) == 1:  # noqa: PTH120
            raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(os, "replace", replace_then_die)
        train(HEAD, data, model, epochs=3, split_ratios=[1, 0, 0])
    store.load_model(model)
    assert train(HEAD, data, model, epochs=3, split_ratios=[1, 0, 0])["published"]["epoch"] == 3
    assert same_weights(weights(model), weights(model, last=True))


def test_larger_epochs_is_honoured_and_a_passed_switch_stays(data, tmp_path):
    assert train(HEAD, data, tmp_path / "m", epochs=2, chamfer_after=0.9)["last_warm_up_epoch"] == 2
    assert train(HEAD, data, tmp_path / "m", epochs=10)["last_warm_up_epoch"] == 9
    record = train(HEAD, data, tmp_path / "m", epochs=12)
    assert (record["resumed_from_epoch"], record["last_warm_up_epoch"]) == (10, 9)
    assert [epoch["phase"] for epoch in record["history"]] == ["warm-up"] * 9 + [REFINEMENT] * 3


def test_loading_in_worker_processes_gives_the_same_weights(data, tmp_path):
    for workers in (0, 2):
        train(HEAD, data, tmp_path / str(workers), workers=workers)
    assert same_weights(weights(tmp_path / "0", last=True), weights(tmp_path / "2", last=True))


@pytest.mark.parametrize("change", ["data", "spacing", "seed"])
def test_different_run_overwrites_only_when_asked_and_keeps_the_old_model(data, tmp_path, change):
    model = tmp_path / "model"
    train(HEAD, data, model)
    before = weights(model)
    if change == "data":
        write_dataset(data, HEAD, [7])
    flags = {"spacing": {"spacing": [1.2] * 3}, "seed": {"seed": 1}}.get(change, {})
    with pytest.raises(UserError, match=f"different run .other {change}"):
        train(HEAD, data, model, **flags, overwrite="false")
    assert same_weights(weights(model), before)
    assert train(HEAD, data, model, **flags, overwrite="true")["resumed_from_epoch"] == 0
    assert not same_weights(weights(model), before)
    assert same_weights(store.weights_of(store.load_model(model / "earlier" / "1")[0]), before)


def test_second_run_cannot_enter_a_busy_folder(data, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(UserError, match="Another run"):
        train(HEAD, data, tmp_path)


def test_fine_tuning_takes_the_models_recipe_and_remembers_its_scans(trained, data, tmp_path):
    _, parent = trained(HEAD)
    run(HEAD, "train", dataset_dir=data, ckpt_dir=tmp_path / "m", pretrained=parent, epochs=1, learning_rate=0)
    card, earlier = read(tmp_path / "m" / "recipe.json"), read(parent / "recipe.json")
    assert card["recipe"] == earlier["recipe"] | {"epochs": 1, "learning_rate": 0}
    assert torch.equal(weights(tmp_path / "m")["head.weight"], weights(parent)["head.weight"])
    assert set(earlier["provenance"]["digests"]["train"]) <= set(card["provenance"]["digests"]["train"])
    with pytest.raises(UserError, match="has width 4"):
        run(HEAD, "train", "small", dataset_dir=data, ckpt_dir=tmp_path / "other", pretrained=parent)


def test_loss_that_is_not_finite_stops_the_run_and_the_last_good_model_stays(data, tmp_path):
    model = tmp_path / "model"
    train(HEAD, data, model)
    before = weights(model)
    flags = TINY[HEAD] | {"learning_rate": 1e30, "overwrite": "true"}
    assert "not finite" in refusal(command(HEAD, "training", **flags, dataset_dir=data, ckpt_dir=model), tmp_path)
    assert same_weights(store.weights_of(store.load_model(model)[0]), before)


def test_full_disk_leaves_whole_files_and_a_run_that_continues(data, tmp_path):
    model = tmp_path / "model"
    train(HEAD, data, model)
    before = {name: (model / name).read_bytes() for name in ("model.pt", "checkpoint.pt")}
    limit = len(before["checkpoint.pt"]) // 2
    words = command(HEAD, "training", **TINY[HEAD] | {"epochs": 3}, dataset_dir=data, ckpt_dir=model)
    message = refusal(words, tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert message.startswith(f"Could not write {model / 'checkpoint.pt'}")
    assert all((model / name).read_bytes() == content for name, content in before.items())
    assert not list(model.glob(".partial*"))
    assert train(HEAD, data, model, epochs=3)["resumed_from_epoch"] == 2


def test_cache_is_reused_but_never_stale(data, tmp_path):
    cache = tmp_path / "cache"

    def entries(name, **flags):
        train(HEAD, data, tmp_path / name, epochs=1, cache_dir=cache, **flags)
        return {path: path.stat().st_mtime_ns for path in cache.glob("*.image.npy")}

    first = entries("a")
    assert entries("b", learning_rate=0.1) == first
    scan = data / "imagesTr" / "Smith_0.nii.gz"
    stamp = scan.stat()
    hu, _, affine = toy_scan(HEAD, 9)
    write_nifti(scan, hu, affine)
    os.utime(scan, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert len(entries("c")) == 4
    assert len(entries("d", spacing=[1.3] * 3)) == 7


@pytest.mark.parametrize("bundle", BOTH)
def test_check_and_training_list_every_problem_in_one_pass(bundle, tmp_path):
    data = write_dataset(tmp_path / "data", bundle, range(6))
    hu, label, affine = toy_scan(bundle)
    shifted = affine.copy()
    shifted[0, 3] += 10
    for seed, (array, grid) in enumerate([(label, shifted), (label + 7 * (hu > 440), affine), (hu, affine)]):
        write_nifti(data / "labelsTr" / f"Smith_{seed}.nii.gz", array.astype(np.int16), grid)
    (data / "labelsTr" / "Smith_3.nii.gz").unlink()
    (data / "imagesTr" / "Smith_4.nii.gz").write_bytes(b"")
    message = refusal(cli("check", bundle, data), tmp_path)
    assert [f"Smith_{seed}" in message for seed in range(6)] == [True] * 5 + [False]
    with pytest.raises(UserError) as raised:
        train(bundle, data, tmp_path / "model")
    assert str(raised.value) == message
    assert not (tmp_path / "model" / "model.pt").exists()


def test_check_summarises_a_good_data_set(data, tmp_path):
    output = succeeds(cli("check", HEAD, data), tmp_path)
    assert "0.95 × 1.05 × 1.10" in output and "43 × 39 × 35" in output and "in 3 of 3 cases" in output


@pytest.mark.parametrize("bundle", BOTH)
@pytest.mark.parametrize("count", [1, 2])
def test_one_or_two_cases_train_even_with_a_class_absent_and_other_numbering(bundle, count, tmp_path):
    for seed in range(count):
        hu, label, affine = toy_scan(bundle, seed)
        write_nifti(tmp_path / "images" / f"{seed}.nii", hu, affine)
        write_nifti(tmp_path / "labels" / f"{seed}.nii", (255 * (label == 1) * (seed == 0)).astype(np.uint8), affine)
    with pytest.raises(UserError, match="--label_map"):
        train(bundle, tmp_path, tmp_path / "model")
    declared = {} if bundle == HEAD else {"partial_labels": "thrombus_free"}
    assert train(bundle, tmp_path, tmp_path / "model", label_map="255:1", **declared)["epochs_done"] == 2
    store.load_model(tmp_path / "model")


def test_empty_data_set_is_no_success(tmp_path):
    with pytest.raises(UserError, match="problem"):
        train(AORTA, tmp_path, tmp_path / "model")


def test_two_ranks_train_one_model_and_resume(data, tmp_path):
    launcher = ["-m", "torch.distributed.run", "--nproc_per_node", "2", "--standalone", "--local_addr", "127.0.0.1"]
    model = tmp_path / "model"
    for epochs in (2, 3):
        flags = TINY[HEAD] | {"epochs": epochs, "dataset_dir": data, "ckpt_dir": model, "device": "cpu"}
        output = succeeds(command(HEAD, "training", "multi_gpu_train", launcher=launcher, **flags), tmp_path)
    record = read(model / "run.json")
    first, second = record["last_weights_sha256_by_rank"]
    assert first == second == store.weights_digest(weights(model, last=True))
    assert (record["resumed_from_epoch"], record["epochs_done"]) == (2, 3)
    assert output.count("Epoch 3 of 3") == 1
    assert len(list((model / "tensorboard").iterdir())) == 2  # one a run, not one a rank
    shutil.rmtree(model)
    with pytest.raises(UserError, match="torchrun"):
        train(HEAD, data, model, "multi_gpu_train")


def test_fine_tuned_model_keeps_the_data_credit(trained, tmp_path):
    data, model = trained(HEAD)
    parent = shutil.copytree(model, tmp_path / "parent")
    (parent / "data_license.txt").write_text("Credit to A.\n")
    for epochs in (1, 2):
        train(HEAD, data, tmp_path / "child", pretrained=parent, epochs=epochs)
    assert (tmp_path / "child" / "data_license.txt").read_text() == "Credit to A.\n"
