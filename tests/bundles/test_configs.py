import shutil
import zipfile

import pytest
from monai.bundle import ConfigWorkflow, verify_metadata, verify_net_in_out

from custom_components.locations import BUNDLES
from custom_components.workflows.pack import pack
from tests.toys import AORTA, BOTH, HEAD, TINY, read, recipe_of, run, toy_scan, train, voxels, write_dataset

OVERLAYS = [
    (bundle, path.stem)
    for bundle in BOTH
    for folder in (BUNDLES / bundle / "configs" / "ablations", BUNDLES / "baselines")
    for path in sorted(folder.glob("*.json"))
]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("bundle", BOTH)
def test_metadata_meets_the_schema(real_data, bundle, tmp_path):
    schema = shutil.copy(real_data / "meta_schema_20240725.json", tmp_path)
    verify_metadata(meta_file=str(BUNDLES / bundle / "configs" / "metadata.json"), filepath=schema)


@pytest.mark.parametrize("bundle", BOTH)
def test_network_has_the_metadatas_input_and_output(bundle):
    configs = BUNDLES / bundle / "configs"
    verify_net_in_out("network_def", str(configs / "metadata.json"), str(configs / "inference.json"), device="cpu")


@pytest.mark.parametrize("bundle", BOTH)
@pytest.mark.parametrize(("config", "kind"), [("train", "train"), ("inference", "infer"), ("evaluate", "infer")])
def test_config_has_monais_properties_and_finds_its_own_folder(bundle, config, kind, tmp_path):
    workflow = ConfigWorkflow(str(BUNDLES / bundle / "configs" / f"{config}.json"), workflow_type=kind)
    workflow.initialize()
    assert workflow.check_properties() == []
    assert workflow.bundle_root == str(BUNDLES / bundle)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("bundle", BOTH)
def test_default_recipe_takes_a_step_and_infers(bundle, tmp_path):
    data = write_dataset(tmp_path / "data", bundle, [0])
    run(bundle, "train", dataset_dir=data, ckpt_dir=tmp_path / "m", epochs=1, patches_per_scan=1)
    assert read(tmp_path / "m/recipe.json")["recipe"] == recipe_of(bundle, epochs=1, patches_per_scan=1).as_json()
    run(bundle, "inference", dataset_dir=data, ckpt_dir=tmp_path / "m", output_dir=tmp_path / "out")
    assert voxels(tmp_path / "out/Smith_0/mask.nii.gz").shape == toy_scan(bundle)[0].shape


@pytest.mark.parametrize(("bundle", "overlay"), [*OVERLAYS, (HEAD, "paper"), (AORTA, "paper")])
def test_each_overlay_trains_evaluates_and_packs(bundle, overlay, tmp_path):
    data, model = write_dataset(tmp_path / "data", bundle, [0]), tmp_path / "model"
    flags = {"patch_size": [24, 24, 16], "epochs": 1}
    if bundle == AORTA and overlay == "paper":
        flags |= {"spacing": None, "box_size": None}  # None leaves the overlay's value
    record = train(bundle, data, model, overlay, **flags)
    given = {name: value for name, value in (TINY[bundle] | flags).items() if value is not None}
    assert record["recipe"] == recipe_of(bundle, overlay, **given).as_json()
    quick = {"measure": False, "overlap": 0}
    run(bundle, "evaluate", dataset_dir=data, ckpt_dir=model, output_dir=tmp_path / "out", split="train", **quick)
    assert read(tmp_path / "out/summary.json")["cases"] == 1
    with zipfile.ZipFile(pack(BUNDLES / bundle, model, tmp_path)) as archive:
        assert record["recipe"]["network_name"] in archive.read(f"{bundle}/docs/README.md").decode()
    shutil.rmtree(model)


def test_paper_recipes_hold_the_published_settings():
    head, aorta = recipe_of(HEAD, "paper"), recipe_of(AORTA, "paper")
    assert (head.epochs, head.batch_size, head.learning_rate, head.betas) == (200, 4, 1e-3, (0.9, 0.99))
    assert (head.network_args["ft_axes"], head.chamfer_saturation_mm, head.cross_entropy_weight) == ("all", None, 0)
    assert (head.network_args["use_points"], head.network_args["bounded"]) == (False, True)
    assert recipe_of(HEAD).network_args["use_points"] and recipe_of(HEAD).network_args["bounded"]
    assert (aorta.epochs, aorta.batch_size, aorta.learning_rate, aorta.patch_size) == (600, 2, 1e-4, (512, 512, 48))
    assert (aorta.spacing, aorta.box_size, aorta.strategy, aorta.cleanup) == (None, None, "voting", "largest")
