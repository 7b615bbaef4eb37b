"""Each id that a MONAI user overrides takes effect, or is refused."""

import copy
import json
import re
import shutil
import sqlite3
import sys

import numpy as np
import pytest
import torch
from ignite.engine import Events
from ignite.metrics import Metric
from monai.bundle import ConfigWorkflow
from monai.losses import DiceCELoss
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from custom_components import segment
from custom_components.config import call_stack
from custom_components.config.bundles import config_files
from custom_components.errors import UserError
from custom_components.io import write_json
from custom_components.locations import BUNDLES
from custom_components.model.store import load_model
from custom_components.workflows.pack import pack
from tests import own_parts
from tests.own_parts import Watcher
from tests.toys import (
    AORTA,
    BOTH,
    HEAD,
    REPOSITORY,
    TINY,
    cli,
    command,
    dice,
    overlay,
    parts_of,
    read,
    refusal,
    run,
    same_weights,
    succeeds,
    table,
    toy_scan,
    voxels,
    weights,
    write_dataset,
)

PAGE = (REPOSITORY / "docs" / "overrides.md").read_text()
DOCUMENTED = {
    name: json.loads(text) for name, text in re.findall(r"`(\w+)\.json`:\n\n```json\n(.*?)```", PAGE, re.DOTALL)
}


@pytest.fixture
def train(tmp_path):
    """``train(name, *contents)`` trains with the tiny settings, and then each content, as overlays."""

    def train(name, *contents, bundle=HEAD, **flags):
        data = tmp_path / f"{bundle}_data"
        data = data if data.exists() else write_dataset(data, bundle, range(2))
        files = [overlay(tmp_path / f"{n}.json", content) for n, content in enumerate([TINY[bundle], *contents])]
        run(bundle, "train", *files, dataset_dir=data, ckpt_dir=tmp_path / name, **flags)
        return read(tmp_path / name / "run.json")

    return train


@pytest.fixture
def infer(trained, tmp_path):
    """``infer(*contents)`` gives the mask of one scan, and whether it was reused."""

    def infer(*contents, model=None, **flags):
        files = [overlay(tmp_path / f"infer_{n}.json", content) for n, content in enumerate(contents)]
        flags = {"dataset_dir": trained(HEAD)[0] / "imagesTr/Smith_0.nii.gz", "report": False, **flags}
        run(HEAD, "inference", *files, ckpt_dir=model or trained(HEAD)[1], output_dir=tmp_path / "out", **flags)
        return voxels(tmp_path / "out/Smith_0/mask.nii.gz"), read(tmp_path / "out/run.json")["cases"][0]["reused"]

    return infer


@pytest.mark.parametrize("bundle", BOTH)
def test_monais_network_is_stored_as_data_and_needs_no_overlay_later(train, bundle, tmp_path):
    recipe = train("m", DOCUMENTED["my_network"], bundle=bundle)["recipe"]
    assert (recipe["network_name"], recipe["network_args"]["init_filters"]) == ("monai.SegResNet", 8)
    assert "convInit.conv.weight" in weights(tmp_path / "m")
    data = tmp_path / f"{bundle}_data"
    run(
        bundle,
        "evaluate",
        dataset_dir=data,
        ckpt_dir=tmp_path / "m",
        output_dir=tmp_path / "o",
        split="all",
        measure=False,
    )
    assert read(tmp_path / "o/summary.json")["cases"] == 2
    run(
        bundle,
        "train",
        dataset_dir=data,
        ckpt_dir=tmp_path / "tuned",
        pretrained=tmp_path / "m",
        learning_rate=0,
        epochs=1,
    )
    assert same_weights(weights(tmp_path / "tuned"), weights(tmp_path / "m"))


def test_own_network_loads_only_when_a_config_names_it(train, infer, tmp_path):
    own = {"network_def": {"_target_": "tests.own_parts.OwnNetwork"}}
    assert train("m", own)["recipe"]["network_name"] == "tests.own_parts.OwnNetwork"
    for use in (lambda: infer(model=tmp_path / "m"), lambda: pack(BUNDLES / HEAD, tmp_path / "m", tmp_path)):
        with pytest.raises(UserError, match=r"tests\.own_parts\.OwnNetwork"):
            use()
    scan = tmp_path / f"{HEAD}_data/imagesTr/Smith_0.nii.gz"
    assert np.array_equal(
        infer(own, model=tmp_path / "m")[0], segment(scan, tmp_path / "m", network=own_parts.OwnNetwork())[0].array
    )
    with pytest.raises(UserError, match="do not fit this OwnNetwork"):
        infer(own)


def test_stored_class_name_causes_no_import(trained, infer, tmp_path):
    model = shutil.copytree(trained(HEAD)[1], tmp_path / "model")
    card = read(model / "recipe.json")
    write_json(model / "recipe.json", card | {"recipe": card["recipe"] | {"network_name": "colorsys.Network"}})
    sys.modules.pop("colorsys", None)
    with pytest.raises(UserError, match="never causes an import"):
        load_model(model)
    assert "colorsys" not in sys.modules


def test_network_may_wrap_its_definition_or_stand_for_it(train, tmp_path):
    train("plain")
    own_parts.Counting.calls = 0
    train("wrapped", {"network": {"_target_": "tests.own_parts.Counting", "inner": "@network_def"}})
    assert own_parts.Counting.calls > 2
    assert same_weights(weights(tmp_path / "wrapped", last=True), weights(tmp_path / "plain", last=True))
    assert (
        train("alone", {"network": DOCUMENTED["my_network"]["network_def"]})["recipe"]["network_name"]
        == "monai.SegResNet"
    )


@pytest.mark.parametrize(
    "choice",
    [
        {"network_name": "CACUNet"},
        {"network_name": "CACUNet", "network_args": {"use_cascade": False}},
        {"network_def": {"_target_": "custom_components.networks.CACUNet", "out_channels": 2, "width": 2}},
    ],
)
def test_cascade_in_the_head_bundle_goes_through_the_chamfer_phase(train, choice):
    record = train("m", choice, {"chamfer_after": 0.5})
    assert record["recipe"]["network_name"] == "CACUNet"
    assert [epoch["phase"] for epoch in record["history"]] == ["warm-up", "refinement"]


@pytest.mark.parametrize(("bundle", "calls_a_step"), [(HEAD, 1), (AORTA, 2)])
def test_monais_loss_is_what_is_minimised(train, bundle, calls_a_step, monkeypatch):
    values, forward = [], DiceCELoss.forward
    monkeypatch.setattr(DiceCELoss, "forward", lambda *args: values.append(forward(*args)) or values[-1])
    record = train("m", DOCUMENTED["my_loss"], bundle=bundle, epochs=1)
    assert len(values) == calls_a_step
    assert record["history"][0]["loss"] == pytest.approx(sum(values).item())
    assert record["recipe"]["parts"] == {"loss": ["DiceCELoss"]}
    with pytest.raises(UserError, match=r"different run \(other loss"):
        train("m", DOCUMENTED["my_loss"], {"loss#lambda_ce": 2}, bundle=bundle, epochs=2)


def test_own_optimiser_and_schedule_continue_exactly_with_any_random_transform(train, tmp_path):
    contents = [DOCUMENTED["my_optimizer"], DOCUMENTED["my_transforms"], {"epochs": 4}]
    train("no_own_noise", *contents)
    contents.append({"+train#random_transforms": [{"_target_": "tests.own_parts.UnseededNoise"}]})
    record = train("unbroken", *contents)
    assert [epoch["learning_rate"] for epoch in record["history"]] == pytest.approx(
        0.005 * (1 + np.cos(np.pi * np.arange(4) / 4))
    )
    assert list(torch.load(tmp_path / "unbroken/checkpoint.pt")["state"]["optimizer"]["state"][0]) == [
        "momentum_buffer"
    ]
    with pytest.raises(KeyboardInterrupt):
        train("stopped", *contents, **{"train#handlers": [Watcher(stop_at=3)]})
    assert train("stopped", *contents)["resumed_from_epoch"] == 2
    unbroken, stopped, other = (weights(tmp_path / name, last=True) for name in ("unbroken", "stopped", "no_own_noise"))
    assert same_weights(stopped, unbroken) and not same_weights(other, unbroken)


def test_random_transforms_decide_what_the_network_sees(train):
    batches = []

    class Batches:
        def attach(self, engine):
            engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: batches.append(engine.state.batch))

    constant = {"_target_": "Lambdad", "keys": "image", "func": "$lambda x: x * 0 + 0.25"}
    train("m", {"train#random_transforms": [constant]}, **{"train#handlers": [Batches()]})
    assert [batch["image"][:, 0].unique().tolist() for batch in batches] == [[0.25]] * 2
    assert (batches[0]["image"].shape, batches[0]["label"].shape) == ((2, 2, 16, 16, 16), (2, 1, 16, 16, 16))


def test_preprocessing_decides_what_is_cached_and_seen(train, tmp_path):
    validators, cache = Watcher(), tmp_path / "cache"
    train("plain", cache_dir=cache)
    constant = {"_target_": "Lambdad", "keys": "image", "func": "$lambda x: x * 0 + 150"}
    watchers = {"validate#handlers": [validators]}
    record = train("m", {"+train#deterministic_transforms": [constant]}, cache_dir=cache, **watchers)
    assert train("clipped", DOCUMENTED["my_preprocessing"], epochs=1)["epochs_done"] == 1
    assert validators.outputs[0]["image"].unique().tolist() == [0.25]  # in the window from -100 to 900
    assert record["recipe"]["parts"] == {"train#deterministic_transforms": ["ToTrainingGridd", "Lambdad"]}
    with pytest.raises(UserError, match=r"different run \(other train#preprocessing"):
        train("m", epochs=3)


def test_monais_spatial_transforms_can_be_the_preprocessing(train):
    keys, validators = ["image", "label"], Watcher()
    steps = [{"_target_": "Spacingd", "keys": keys, "pixdim": "@spacing", "mode": ["bilinear", "nearest"]}]
    train("m", {"train#preprocessing#transforms": steps}, spacing=[2, 2, 2], **{"validate#handlers": [validators]})
    image, label = (validators.outputs[0][key] for key in keys)
    assert image.shape == (1, 21, 21, 20) and image[label > 0].mean() > 0.5
    with pytest.raises(UserError, match="on one grid"):
        train("other", {"+train#deterministic_transforms": [{"_target_": "Flipd", "keys": "image", "spatial_axis": 0}]})


def test_data_loader_is_the_configs(train):
    sizes = []

    def collate(patches):
        sizes.append(len(patches))
        return torch.utils.data.default_collate(patches)

    train("m", DOCUMENTED["my_loader"], **{"train#dataloader#collate_fn": collate})
    assert sizes == [2, 2]


def test_key_metric_chooses_the_published_epoch(train, tmp_path):
    class Falling(Metric):
        passes = 0
        reset = update = lambda *_: None

        def compute(self):
            self.passes += 1
            return -abs(self.passes - 2)

    record = train("m", epochs=3, val_interval=1, **{"validate#key_metric": {"falling": Falling()}})
    assert record["published"]["epoch"] == 2
    assert not same_weights(weights(tmp_path / "m"), weights(tmp_path / "m", last=True))
    validators = Watcher()
    train("iou", DOCUMENTED["my_metric"], epochs=1, **{"validate#handlers": [validators]})
    ours, theirs = (validators.outputs[0][key] > 0 for key in ("pred", "label"))
    assert validators.metrics[1]["val_iou"] == pytest.approx(float((ours & theirs).sum() / (ours | theirs).sum()))


@pytest.mark.parametrize("bundle", BOTH)
def test_config_is_as_monai_read_it(bundle):
    files = config_files(BUNDLES / bundle, "train.json", ["small"])
    flags = {"pretrained": str(BUNDLES / bundle / "starter"), "network_name": "UNet", "epochs": 999}
    workflow = ConfigWorkflow(files, **flags)
    workflow.parser.parse()
    before = copy.deepcopy(workflow.parser.get())
    workflow.initialize()
    assert type(workflow.trainer.optimizer).__name__ == "Muon"
    assert workflow.parser.get() == before


def test_false_is_false_at_any_depth():
    part = parts_of(AORTA, mirror="false", **{"loss#batch": "false", "network_args#use_context": "false"})
    assert (part("mirror"), part("loss#batch"), part("recipe").network_args["use_context"]) == (False, False, False)


def test_variable_that_monai_has_renamed_is_an_error(monkeypatch):
    monkeypatch.setattr(call_stack, "load", lambda name, renamed_path=None: None)
    with pytest.raises(UserError, match="has no variable full_path"):
        call_stack.weights_in_hand()


def test_loader_of_monai_labels_own_app_fine_tunes_the_model_in_its_folder(trained, tmp_path):
    data, parent = trained(HEAD)
    model = shutil.copytree(parent, tmp_path / "models")
    loader = {"_target_": "CheckpointLoader", "load_path": str(model / "model.pt"), "load_dict": {"model": "$@network"}}
    request = {"train#handlers": [loader], "train#trainer#max_epochs": 1}
    run(HEAD, "train", dataset_dir=data, ckpt_dir=model, learning_rate=0, patches_per_scan=1, **request)
    card, earlier = read(model / "recipe.json"), read(model / "earlier/1/recipe.json")
    assert card["recipe"] == earlier["recipe"] | {"epochs": 1, "learning_rate": 0, "patches_per_scan": 1}
    assert card["provenance"]["fine_tuned_from"] == earlier["weights_sha256"]
    assert torch.equal(weights(model)["head.weight"], weights(parent)["head.weight"])


def test_edit_to_a_part_in_a_copys_config_makes_a_different_run(tmp_path):
    root = shutil.copytree(BUNDLES / HEAD / "configs", tmp_path / "copy/configs").parent
    flags = TINY[HEAD] | {"dataset_dir": write_dataset(tmp_path / "data", HEAD, [0]), "ckpt_dir": tmp_path / "m"}
    run(root, "train", **flags)
    config = read(root / "configs/train.json")
    write_json(root / "configs/train.json", config | DOCUMENTED["my_loss"])
    with pytest.raises(UserError, match=r"different run \(other loss\)"):
        run(root, "train", **flags)
    write_json(root / "configs/train.json", config | {"epohcs": 3})
    with pytest.raises(UserError, match="Did you mean --epochs"):
        run(root, "train", **flags)


def test_handlers_see_each_epochs_own_figures(train):
    trainers, validators = Watcher(), Watcher()
    history = train("m", **{"train#handlers": [trainers], "validate#handlers": [validators]})["history"]
    for epoch in history:
        assert trainers.metrics[epoch["epoch"]] == {key: epoch[key] for key in epoch.keys() - {"epoch", "phase"}}
        assert validators.metrics[epoch["epoch"]]["val_mean_dice"] == epoch["validation_dice_aneurysm"]
    assert [output["loss"] for output in trainers.outputs] == [epoch["loss"] for epoch in history]
    assert validators.outputs[0]["pred"].shape == validators.outputs[0]["label"].shape


def test_zoos_handlers_and_mlflow_log_the_loss_through_the_command(tmp_path):
    data = write_dataset(tmp_path / "data", HEAD, range(2))
    handlers = overlay(tmp_path / "my_handlers.json", DOCUMENTED["my_handlers"])
    words = command(HEAD, "training", handlers, **TINY[HEAD], dataset_dir=data, ckpt_dir="m", tracking="mlflow")
    output = succeeds(words, tmp_path)
    losses = [epoch["loss"] for epoch in read(tmp_path / "m/run.json")["history"]]
    assert [float(text) for text in re.findall(r"train_loss: ([\d.]+)", output)] == pytest.approx(losses, abs=1e-4)
    assert "val_mean_dice" in output
    assert [event.value for event in EventAccumulator(str(tmp_path / "m/tb")).Reload().Scalars("loss")][
        -1
    ] == pytest.approx(losses[-1])
    with sqlite3.connect(tmp_path / "m/mlruns.db") as database:
        logged = database.execute(
            "select distinct step, value from metrics where key = 'loss' order by step"
        ).fetchall()
    assert [value for _, value in logged] == pytest.approx(losses)


def test_monais_inferer_and_an_added_step_change_the_mask_and_its_measures(infer, tmp_path):
    ours, _ = infer()
    theirs, reused = infer(DOCUMENTED["my_inference"])
    assert not reused and dice(ours > 0, theirs > 0) > 0.9
    assert infer(DOCUMENTED["my_inference"])[1]
    assert not infer(DOCUMENTED["my_inference"], {"inferer#overlap": 0.25})[1]
    emptied, reused = infer(DOCUMENTED["my_inference"], {"postprocessing#transforms#3#min_size": 10**4})
    assert not reused and not emptied.any()
    assert read(tmp_path / "out/Smith_0/measurements.json")["lesions"] == []


def test_change_behind_a_reference_or_in_a_users_source_is_computed_again(infer, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source = "class Step:\n def __init__(self, least):\n  pass\n def __call__(self, data):\n  return data\n"
    (tmp_path / "users_step.py").write_text(source)
    steps = {"+postprocessing#transforms": [{"_target_": "users_step.Step", "least": "$2 * @least"}]}
    assert [infer(steps | {"least": least})[1] for least in (1, 1, 2)] == [False, True, False]
    (tmp_path / "users_step.py").write_text(source + "# changed\n")
    assert not infer(steps | {"least": 2})[1]


def test_network_def_of_inference_takes_the_weights(infer):
    same = {"_target_": "custom_components.networks.MTMU", "width": 4, "bounded": True, "use_points": True}
    usual, named = infer()[0], infer({"network_def": same})[0]
    assert np.array_equal(usual, named)
    shifted = infer({"network_def": same | {"_target_": "tests.own_parts.Shifted"}})[0]
    assert shifted.any() and not np.array_equal(usual, shifted)


STOCK = {
    "preprocessing#transforms": [
        {"_target_": "LoadImaged", "keys": "image", "ensure_channel_first": True},
        {"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"},
        {"_target_": "Spacingd", "keys": "image", "pixdim": "$@recipe.spacing"},
        {
            "_target_": "ScaleIntensityRanged",
            "keys": "image",
            "a_min": -100,
            "a_max": 900,
            "b_min": 0,
            "b_max": 1,
            "clip": True,
        },
    ],
    "inferer": {"_target_": "SimpleInferer"},
    "postprocessing#transforms": [{"_target_": "AsDiscreted", "keys": "pred", "argmax": True}],
}
FLIPPED = {"+preprocessing#transforms": [{"_target_": "Flipd", "keys": "image", "spatial_axis": 2}]}


@pytest.mark.parametrize("content", [STOCK, FLIPPED])
def test_monais_spatial_transforms_never_move_the_mask(infer, content):
    mask, label = infer(content)[0], toy_scan(HEAD, 0)[1]
    assert np.linalg.norm(np.argwhere(mask).mean(0) - np.argwhere(label).mean(0)) < 1


def test_handlers_of_inference_and_evaluation_see_cases_and_scores(trained, tmp_path):
    watcher, (data, model) = Watcher(), trained(HEAD)
    run(HEAD, "evaluate", dataset_dir=data, ckpt_dir=model, output_dir=tmp_path, measure=False, handlers=[watcher])
    (case,) = watcher.outputs
    assert np.array_equal(case["pred"][0], voxels(tmp_path / case["source"].name / "mask.nii.gz"))
    assert watcher.metrics[1]["mean_dice_aneurysm"] == float(table(tmp_path / "metrics.csv")[0]["dice"])


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ({"network_def": {"_target_": "NoSuchNetwork"}}, {}, "NoSuchNetwork, which cannot be imported"),
        ({"los": {"_target_": "DiceLoss"}}, {}, "--los is not a setting of this run. Did you mean --loss?"),
        ({"train#random_transform": []}, {}, "Did you mean --train#random_transforms?"),
        ({"validate#key_metric": {"a": 1}}, {}, "validate#key_metric"),
        ({}, {"network_args#use_tf": False}, "Did you mean use_ft?"),
        ({"coarse_weight": 0.4}, {}, "--coarse_weight is not a setting"),
        (DOCUMENTED["my_loss"], {"chamfer_weight": 0.2}, "--chamfer_weight has no effect"),
        (DOCUMENTED["my_network"], {"width": 8}, "--width has no effect"),
        ({"train#random_transforms": [], "mirror": True}, {}, "--mirror has no effect"),
        (DOCUMENTED["my_optimizer"] | {"optimizer_name": "muon"}, {}, "Give only one"),
        ({"network": {"_target_": "SegResNet"}, "network_def#width": 8}, {}, "network_def has no effect"),
        ({}, {"network_def#use_ft": False}, "Use --network_args#use_ft"),
        ({}, {"train#dataloader#batch_size": 4}, "of --batch_size patches"),
        ({"train#dataloader#num_workers": 0}, {"workers": 2}, "--workers has no effect"),
    ],
)
def test_id_that_would_have_no_effect_is_refused(train, content, flags, message, tmp_path):
    with pytest.raises(UserError, match=re.escape(message)):
        train("m", content, **flags)
    assert not (tmp_path / "m").exists()


def test_setting_of_a_replaced_inferer_is_refused(infer):
    with pytest.raises(UserError, match="--strategy has no effect"):
        infer(DOCUMENTED["my_inference"], strategy="exhaustive")


def test_optimizers_old_flag_names_the_new_one(tmp_path):
    assert refusal(command(HEAD, "training", optimizer="muon"), tmp_path).endswith("Use --optimizer_name muon.")
    assert type(parts_of(HEAD, optimizer_name="muon")("optimizer")).__name__ == "Muon"
    assert type(parts_of(HEAD, "small", optimizer_name="adam")("optimizer")) is torch.optim.Adam


def test_edit_to_a_copys_config_outranks_the_pretrained_recipe(trained, tmp_path):
    data, model = trained(HEAD)
    root = shutil.copytree(BUNDLES / HEAD, tmp_path / "copy", ignore=shutil.ignore_patterns("starter"))
    config = read(root / "configs/train.json")
    write_json(root / "configs/train.json", config | {"learning_rate": 0.0007, "epochs": 1, "patches_per_scan": 1})
    succeeds(command(HEAD, "training", root=root, dataset_dir=data, ckpt_dir="m", pretrained=model), tmp_path)
    expected = read(model / "recipe.json")["recipe"] | {"learning_rate": 0.0007, "epochs": 1, "patches_per_scan": 1}
    assert read(tmp_path / "m/recipe.json")["recipe"] == expected
    write_json(root / "configs/train.json", config | {"width": 8})
    with pytest.raises(UserError, match="has width 4"):
        run(root, "train", dataset_dir=data, ckpt_dir=tmp_path / "other", pretrained=model)


@pytest.mark.parametrize("bundle", BOTH)
@pytest.mark.parametrize("flag", ["epochs", "train#trainer#max_epochs"])
def test_schedule_is_stretched_to_the_epochs_asked_for_unless_it_was_given_too(bundle, flag):
    starter = BUNDLES / bundle / "starter"
    stored = read(starter / "recipe.json")["recipe"]

    def last_share(**flags):
        schedule = parts_of(bundle, pretrained=starter, **{flag: 200}, **flags)("lr_scheduler")
        return schedule.gamma ** (199 // schedule.step_size)

    assert 0.01 <= last_share() < 0.01 / stored["lr_decay"] ** 2
    assert last_share(decay_epochs=2) == stored["lr_decay"] ** 99


@pytest.mark.parametrize("bundle", BOTH)
def test_small_recipes_schedule_stretches_and_a_rate_alone_does_not(bundle):
    assert parts_of(bundle, "small")("decay_epochs") == 5
    assert parts_of(bundle, "small", epochs=260)("decay_epochs") == 20  # 12 decays by 0.7 leave 1.4 %
    assert parts_of(bundle, lr_decay=0.1)("decay_epochs") == parts_of(bundle)("decay_epochs")


def test_third_bundle_in_json_alone_trains_infers_evaluates_and_packs(tmp_path):
    root = tmp_path / "my plaque"
    shutil.copytree(BUNDLES / HEAD / "configs", root / "configs")
    for name in ("train", "inference", "evaluate", "measure"):
        config = read(root / f"configs/{name}.json") | DOCUMENTED["my_task"]
        config.pop("check_anatomy", None)
        learns = TINY[HEAD] | {"epochs": 10, "patches_per_scan": 16, "lr_decay": 0.5, "decay_epochs": 3}
        write_json(root / f"configs/{name}.json", config | (learns if name == "train" else {}))
    data, model, out = write_dataset(tmp_path / "data", HEAD, range(3)), tmp_path / "model", tmp_path / "out"
    assert "plaque volume" in succeeds(cli("check", root, data), tmp_path)
    run(root, "train", dataset_dir=data, ckpt_dir=model)
    run(root, "evaluate", dataset_dir=write_dataset(tmp_path / "new", HEAD, [9]), ckpt_dir=model, output_dir=out)
    assert [(row["label"], float(row["dice"]) > 0.8) for row in table(out / "metrics.csv")] == [("plaque", True)]
    (row,) = table(out / "measurements.csv")
    assert float(row["plaque_volume_mm3"]) == pytest.approx(
        np.count_nonzero(voxels(out / "Smith_9/mask.nii.gz")) * 0.95 * 1.05 * 1.1, abs=0.01
    )
    assert float(row["plaque_max_diameter_mm"]) == pytest.approx(9, abs=1.5)
    assert "plaque" in (out / "Smith_9/report.html").read_text()

    shutil.unpack_archive(pack(root, model, tmp_path, out), tmp_path / "zoo")
    scan, packed = tmp_path / "new/imagesTr/Smith_9.nii.gz", tmp_path / "zoo/carotid_plaque"
    succeeds(command(HEAD, "inference", root=packed, dataset_dir=scan, output_dir="theirs"), tmp_path)
    assert (
        read(tmp_path / "theirs/Smith_9/measurements.json")
        == read(out / "Smith_9/measurements.json")
        == segment(scan, model)[1]
    )
    assert "evaluation_dice_plaque" in (packed / "docs/README.md").read_text()
