import hashlib
import importlib.metadata
import os
import re
import shutil
import site
import sys
import venv
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from monai.bundle import ConfigParser, ckpt_export, onnx_export, verify_metadata
from packaging.requirements import Requirement

from custom_components import __version__, segment
from custom_components.errors import UserError
from custom_components.locations import BUNDLES
from custom_components.model.store import load_model
from custom_components.workflows.pack import pack
from tests.toys import AORTA, BOTH, HEAD, REPOSITORY, cli, command, read, refusal, run, succeeds, voxels


def environment_with(folder, packages):
    """A virtual environment that holds these packages and what they require, linked from ours, and nothing else."""
    venv.create(folder, symlinks=True)
    target = Path(site.getsitepackages([str(folder)])[0])
    waiting, done = list(packages), set()
    while waiting:
        distribution = importlib.metadata.distribution(waiting.pop())
        if distribution.name not in done:
            done.add(distribution.name)
            needs = map(Requirement, distribution.requires or [])
            waiting += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
            for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
                if not (target / top).exists():
                    (target / top).symlink_to(distribution.locate_file(top))
    return folder / "bin" / "python"


@pytest.fixture(scope="module", params=BOTH)
def packed(request, trained, tmp_path_factory):
    bundle, folder = request.param, tmp_path_factory.mktemp("packed")
    data, model = trained(bundle)
    run(bundle, "evaluate", dataset_dir=data, ckpt_dir=model, output_dir=folder / "scores", report=False)
    succeeds(cli("pack", bundle, "--ckpt_dir", model, "--output_dir", ".", "--evaluation_dir", "scores"), folder)
    needs = read(BUNDLES / bundle / "configs" / "metadata.json")["required_packages_version"]
    python = environment_with(folder / "env", ["monai", *needs])
    url = (folder / f"{bundle}.zip").as_uri()
    succeeds([python, "-m", "monai.bundle", "download", "--name", bundle, "--url", url, "--bundle_dir", "zoo"], folder)
    return {"bundle": bundle, "folder": folder, "root": folder / "zoo" / bundle, "python": python}


def test_zip_meets_the_model_zoos_rules(packed):
    root = packed["root"]
    configs = [f"configs/{name}.json" for name in ("metadata", "inference", "train", "multi_gpu_train")]
    assert all((root / name).is_file() for name in ("LICENSE", "models/model.pt", "docs/data_license.txt", *configs))
    assert max(path.stat().st_size for path in root.rglob("*")) < 25e6
    metadata = read(root / "configs/metadata.json")
    assert metadata["version"] == __version__ and __version__ in metadata["changelog"]
    assert "mamba" not in str(metadata["required_packages_version"])
    headings = re.findall("^#+ (.*)", (root / "docs/README.md").read_text(), re.MULTILINE)
    assert {"Model Overview", "Data", "Performance", "MONAI Bundle Commands", "References", "License"} <= set(headings)


def test_large_files_are_listed_for_the_zoo_with_their_hashes(packed):
    root = packed["root"]
    listed = {entry["path"]: entry for entry in ConfigParser.load_config_file(root / "large_files.yml")["large_files"]}
    large = {path.relative_to(root).as_posix() for path in root.rglob("*") if path.stat().st_size > 2**20}
    assert listed.keys() == large | {"models/model.pt"}
    for name, entry in listed.items():
        assert hashlib.new(entry["hash_type"], (root / name).read_bytes()).hexdigest() == entry["hash_val"]


@pytest.mark.parametrize(("bundle", "source"), [(HEAD, "Visible Human"), (AORTA, "19 real scans of 11 patients")])
def test_packed_starters_card_names_its_real_scans_and_has_no_dead_link(bundle, source, tmp_path):
    starter = BUNDLES / bundle / "starter"
    shutil.unpack_archive(pack(BUNDLES / bundle, starter, tmp_path), tmp_path)
    assert source in (tmp_path / bundle / "docs/README.md").read_text()
    for name in ("docs", "models"):  # fine-tuning inherits the second
        assert (tmp_path / bundle / name / "data_license.txt").read_text() == (starter / "data_license.txt").read_text()
    for docs in (tmp_path / bundle / "docs", BUNDLES / bundle / "docs"):  # init copies the second out of the checkout
        links = re.findall(r"\]\((?!http)([^)#]*)", (docs / "README.md").read_text())
        assert links and all((docs / link).exists() and "../.." not in link for link in links)


def test_packed_metadata_meets_the_schema(packed, real_data):
    schema = shutil.copy(real_data / "meta_schema_20240725.json", packed["folder"])
    verify_metadata(meta_file=str(packed["root"] / "configs/metadata.json"), filepath=schema)


def test_card_has_this_models_scores_and_nothing_about_its_cases(packed, trained):
    data, model = trained(packed["bundle"])
    scores, card = read(packed["root"] / "configs/metadata.json")["eval_metrics"], packed["root"] / "docs/README.md"
    for label, row in read(packed["folder"] / "scores/summary.json")["labels"].items():
        assert scores[f"evaluation_dice_{label}"] == round(row["dice"]["mean"], 4)
    for label, dice in read(model / "run.json")["published"]["dice"].items():
        assert scores[f"validation_dice_{label}"] == round(dice, 4)
    assert all(f"| {value} |" in card.read_text() for value in scores.values())
    with zipfile.ZipFile(packed["folder"] / f"{packed['bundle']}.zip") as archive:
        everything = b"".join(name.encode() + archive.read(name) for name in archive.namelist())
    assert not any(str(secret).encode() in everything for secret in ("Smith", data.parent, REPOSITORY))


def test_downloaded_bundle_infers_trains_and_loads_with_only_its_listed_packages(packed, trained, tmp_path):
    bundle, root, python = packed["bundle"], packed["root"], packed["python"]
    data, model = trained(bundle)
    scan = data / "imagesTr" / "Smith_0.nii.gz"
    succeeds([python, *command(bundle, "inference", root=root, dataset_dir=scan, output_dir="out")[1:]], tmp_path)
    assert np.array_equal(voxels(tmp_path / "out/Smith_0/mask.nii.gz"), segment(scan, model)[0].array)
    flags = {"dataset_dir": data, "pretrained": root / "models", "ckpt_dir": "tuned", "epochs": 1}
    succeeds([python, *command(bundle, "training", root=root, **flags)[1:]], tmp_path)
    assert read(tmp_path / "tuned/run.json")["recipe"]["width"] == 4
    script = f"""
import importlib.util, torch, monai.bundle
assert not importlib.util.find_spec("custom_components")
network = monai.bundle.load({bundle!r}, bundle_dir={str(root.parent)!r}, device="cpu").eval()
torch.save(network(torch.ones(1, 1, 16, 16, 16)).detach(), "logits.pt")
for config, kind in (("train", "train"), ("inference", "infer")):
    workflow = monai.bundle.create_workflow(config_file=f"{root}/configs/{{config}}.json", workflow_type=kind)
    assert workflow.check_properties() == []
"""
    succeeds([python, "-c", script], tmp_path)
    torch.testing.assert_close(torch.load(tmp_path / "logits.pt"), load_model(model)[0](torch.ones(1, 1, 16, 16, 16)))


def test_torchscript_loads_without_our_package_and_matches_at_any_size(packed, tmp_path):
    root, python = packed["root"], packed["python"]
    files = {
        "ckpt_file": "models/model.pt",
        "meta_file": "configs/metadata.json",
        "config_file": "configs/inference.json",
    }
    flags = [word for name, file in files.items() for word in (f"--{name}", root / file)]
    succeeds([python, "-m", "monai.bundle", "ckpt_export", "network_def", "--filepath", "model.ts", *flags], tmp_path)
    x = torch.rand(2, 1, 37, 30, 21, generator=torch.Generator().manual_seed(0))
    torch.save(x, tmp_path / "x.pt")
    succeeds(
        [python, "-c", "import torch; torch.save(torch.jit.load('model.ts')(torch.load('x.pt')), 'y.pt')"], tmp_path
    )
    torch.testing.assert_close(torch.load(tmp_path / "y.pt"), load_model(root / "models")[0](x), atol=1e-4, rtol=0)


@pytest.mark.parametrize("bundle", BOTH)
def test_exports_follow_the_checkpoints_recipe_and_match(trained, bundle, tmp_path):
    _, model = trained(bundle)
    configs = BUNDLES / bundle / "configs"
    files = {
        "ckpt_file": model / "model.pt",
        "meta_file": configs / "metadata.json",
        "config_file": configs / "inference.json",
    }
    files = {name: str(path) for name, path in files.items()}
    x = torch.rand(1, 1, 32, 32, 16, generator=torch.Generator().manual_seed(0))
    expected = load_model(model)[0](x).detach()
    ckpt_export("network_def", str(tmp_path / "model.ts"), **files)
    np.testing.assert_allclose(torch.jit.load(tmp_path / "model.ts")(x).detach(), expected, atol=1e-4)
    onnx_export("network_def", str(tmp_path / "model.onnx"), input_shape=list(x.shape), **files)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    np.testing.assert_allclose(session.run(None, {session.get_inputs()[0].name: x.numpy()})[0], expected, atol=1e-4)


def test_bundle_with_no_weights_or_anothers_scores_is_not_packed(trained, tmp_path):
    with pytest.raises(UserError, match="no weights"):
        pack(BUNDLES / HEAD, tmp_path, tmp_path)
    (tmp_path / "summary.json").write_text('{"model": null}')
    with pytest.raises(UserError, match="not an evaluation of these weights"):
        pack(BUNDLES / HEAD, trained(HEAD)[1], tmp_path, tmp_path)
    assert not list(tmp_path.glob("*.zip"))


def test_wheel_holds_every_module_and_works_outside_the_checkout(trained, tmp_path):
    source = tmp_path / "source"
    for name in ("custom_components", "bundles"):
        shutil.copytree(REPOSITORY / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, source)
    (source / "bundles" / HEAD / "models" / "run.json").write_text("private")
    succeeds([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", source], tmp_path)
    needs = [Requirement(text) for text in importlib.metadata.requires("aneurysm-bundles")]
    python = environment_with(tmp_path / "env", [need.name for need in needs if not need.marker])
    with zipfile.ZipFile(next((tmp_path / "dist").iterdir())) as wheel:
        wheel.extractall(site.getsitepackages([str(tmp_path / "env")])[0])
        modules = {path.relative_to(source).as_posix() for path in (source / "custom_components").rglob("*.*")}
        assert modules <= set(wheel.namelist())
        assert not any(name.endswith("run.json") for name in wheel.namelist())
    succeeds([python, *cli("init", "mine")[1:]], tmp_path)
    assert "exists already" in refusal([python, *cli("init", "mine")[1:]], tmp_path)
    root = tmp_path / "mine" / HEAD
    flags = {
        "dataset_dir": trained(HEAD)[0] / "imagesTr/Smith_0.nii.gz",
        "ckpt_dir": root / "starter",
        "output_dir": "o",
    }
    succeeds([python, *command(HEAD, "inference", root=root, **flags)[1:]], tmp_path)
    assert "only simulated aneurysms" in (tmp_path / "o/Smith_0/report.html").read_text()


@pytest.mark.parametrize(
    ("words", "expected"), [(["--version"], __version__), (["--help"], "crossval"), (["pack", "-h"], "ckpt_dir")]
)
def test_help_and_version_load_no_heavy_library(words, expected, tmp_path):
    output = succeeds(cli(*words), tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert expected in output
    assert not re.search(r"\| +(torch|numpy|monai)$", output, re.MULTILINE)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["simulate", HEAD, "data", "--casse", "1"], "Did you mean --cases?"),
        (["simulate", "head", "data"], "uia_mtmu or aaa_cacunet"),
        (["simulate", HEAD, "data", "--cases", "many"], "whole number"),
        (["simualte"], "Did you mean simulate?"),
    ],
)
def test_command_line_mistake_is_refused_before_anything_runs(words, expected, tmp_path):
    assert expected in refusal(cli(*words), tmp_path)
    assert not list(tmp_path.iterdir())
