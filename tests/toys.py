"""Tiny scans and recipes, on which a model trains in seconds. They test the plumbing, not the accuracy."""

import csv
import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
import torch

from custom_components.config.bundles import config_files, load_config, run_config
from custom_components.locations import BUNDLES
from custom_components.tasks import task_for
from tests.io.writers import make_affine, write_nifti

HEAD, AORTA = BOTH = ("uia_mtmu", "aaa_cacunet")
TASKS = {bundle: task_for(bundle) for bundle in BOTH}
REPOSITORY = Path(__file__).parents[1]
SHARED = {"width": 4, "epochs": 2, "batch_size": 2, "patches_per_scan": 2, "learning_rate": 0.01}
TINY = {
    HEAD: SHARED | {"patch_size": [16, 16, 16]},
    AORTA: SHARED | {"spacing": [2, 2, 2], "patch_size": [32, 32, 16], "box_size": [24, 24]},
}


def toy_scan(bundle, seed=0, shape=(43, 39, 35), affine=None):
    """HU, label and affine. The objects lie off centre in the world, whatever the grid."""
    rng = np.random.default_rng(seed)
    size = 1.0 if bundle == HEAD else 1.6
    if affine is None:
        affine = make_affine((0.95 * size, 1.05 * size, 1.1 * size))
    points = nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    x, y, z = np.moveaxis(points - points.mean((0, 1, 2)), -1, 0) / size
    hu = np.where(np.hypot(x, y) < 19, 35.0, -1000.0)
    x, y, z = x - rng.uniform(2, 5), y + rng.uniform(2, 4), z - rng.uniform(2, 5)
    if bundle == HEAD:
        label = (x**2 + y**2 + z**2 < 4.5**2).astype(np.uint8)
        hu[np.hypot(x + 5.5, y) < 1.6] = 260
        hu[label == 1] = 520
    else:
        label = np.where(np.hypot(x, y) < 5, 1, 2 * ((x + 3) ** 2 + y**2 + (z / 1.5) ** 2 < 8.5**2)).astype(np.uint8)
        hu = np.choose(label, [hu, 450, 150])
    return (hu + rng.normal(0, 8, shape)).astype(np.int16), label, affine


def write_dataset(folder, bundle, seeds):
    for seed in seeds:
        hu, label, affine = toy_scan(bundle, seed)
        write_nifti(folder / "imagesTr" / f"Smith_{seed}.nii.gz", hu, affine)
        write_nifti(folder / "labelsTr" / f"Smith_{seed}.nii.gz", label, affine)
    return folder


@contextmanager
def as_printed():
    """Raises the error that the command would print."""
    try:
        yield
    except RuntimeError as error:
        while error.__cause__ and type(error).__name__ != "UserError":
            error = error.__cause__
        raise error from None


def run(bundle, config, *overlays, **flags):
    """A bundle run in this process. ``bundle`` is a name or a folder."""
    with as_printed():
        run_config(BUNDLES / bundle, f"{config}.json", list(map(str, overlays)), **flags)


def parts_of(bundle, *overlays, **flags):
    """A function from an id of the training config to what it builds."""
    with as_printed():
        return load_config(BUNDLES / bundle, "train.json", overlays, **flags).parser.get_parsed_content


@cache
def _recipe(bundle, overlays):
    return parts_of(bundle, *overlays)("recipe")


def recipe_of(bundle, *overlays, **changes):
    return replace(_recipe(bundle, overlays), **changes)


def overlay(path, content):
    path.write_text(json.dumps(content))
    return str(path)


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def train(bundle, data, ckpt_dir, *overlays, **flags):
    run(bundle, "train", *overlays, **TINY[bundle] | flags, dataset_dir=data, ckpt_dir=ckpt_dir)
    return read(ckpt_dir / "run.json")


def command(bundle, run_id, *overlays, root=None, launcher=(), **flags):
    """The words of the real command."""
    config = {"training": "train", "inference": "inference", "evaluation": "evaluate", "measurement": "measure"}[run_id]
    files = config_files(root or BUNDLES / bundle, f"{config}.json", overlays)
    words = [sys.executable, *launcher, "-m", "monai.bundle", "run", run_id, "--config_file", str(files)]
    return words + [word for name, value in flags.items() for word in (f"--{name}", str(value))]


def shell(words, cwd, **options):
    return subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True, timeout=900, **options)


def succeeds(words, cwd, **options):
    result = shell(words, cwd, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout + result.stderr


def refusal(words, cwd, **options):
    """The message of a command that must fail without a traceback."""
    result = shell(words, cwd, **options)
    assert result.returncode == 1 and "Traceback" not in result.stdout + result.stderr, result.stderr[-3000:]
    return result.stderr.rpartition("\nError: ")[2].strip()


def cli(*words):
    return [sys.executable, "-m", "custom_components.cli", *words]


def read(path):
    return json.loads(path.read_text())


def weights(ckpt_dir, last=False):
    if last:
        return torch.load(ckpt_dir / "checkpoint.pt", weights_only=True)["state"]["network"]
    return torch.load(ckpt_dir / "model.pt", weights_only=True)


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def voxels(path):
    return np.asarray(nib.load(path).dataobj)


def dice(first, second):
    return 2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))
