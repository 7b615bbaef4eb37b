"""The package's rooms, as docs/development.md draws them."""

import ast
import configparser
import importlib.metadata
import json
import re
import runpy
import sys
from importlib.util import resolve_name

import pytest
import setuptools
from packaging.requirements import Requirement

from tests.toys import BOTH, REPOSITORY

PACKAGE = REPOSITORY / "custom_components"
FLOORS = [
    {"errors"},
    {"rules", "console", "memory", "versions", "locations"},
    {"ranks", "events"},
    {"io"},
    {"voxels"},
    {"resample"},
    {"anatomy"},
    {"lesions"},
    {"transforms"},
    {"networks", "losses", "morphometry"},
    {"matching"},
    {"reports", "inferers", "metrics"},
    {"tasks", "model"},
    {"results"},
    {"simulation", "datasets"},
    {"training", "config"},
    {"workflows"},
    {"cli", "__init__"},
]
FLOOR = {room: number for number, rooms in enumerate(FLOORS) for room in rooms}
FILES = {path.relative_to(PACKAGE).with_suffix("").parts: path.read_text() for path in sorted(PACKAGE.rglob("*.py"))}


def imported_by(parts):
    for node in ast.walk(ast.parse(FILES[parts])):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), ".".join((PACKAGE.name, *parts[:-1])))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def rooms_used_by(parts):
    return {name.split(".")[1] for name in imported_by(parts) if name.startswith(f"{PACKAGE.name}.")} - {"__version__"}


def test_imports_point_down():
    assert [(parts, room) for parts in FILES for room in rooms_used_by(parts) if FLOOR[room] > FLOOR[parts[0]]] == []


def test_only_training_itself_imports_the_trainer():
    assert {parts for parts in FILES if parts[0] != "training" and "training" in rooms_used_by(parts)} == {
        ("workflows", "train")
    }


def test_only_tasks_know_a_bundle_by_name():
    named = {
        parts
        for parts, text in FILES.items()
        for node in ast.walk(ast.parse(text))
        if getattr(node, "value", None) in BOTH
    }
    assert named == {("tasks", "head"), ("tasks", "aorta"), ("model", "migrations")}


def test_one_file_reads_the_call_stack():
    assert [parts for parts, text in FILES.items() if re.search(r"f_locals|currentframe|inspect\.stack", text)] == [
        ("config", "call_stack")
    ]


def test_every_folder_is_in_the_wheel(monkeypatch):
    arguments = {}
    monkeypatch.setattr(setuptools, "setup", arguments.update)
    monkeypatch.chdir(REPOSITORY)
    runpy.run_path("setup.py")
    assert {".".join((PACKAGE.name, *parts[:-1])) for parts in FILES} <= set(arguments["packages"])


@pytest.mark.parametrize("bundle", BOTH)
def test_metadata_names_the_pinned_versions(bundle):
    pins = dict(re.findall(r"^([\w-]+)[=<]=(\S+)", (REPOSITORY / "constraints.txt").read_text().lower(), re.MULTILINE))
    metadata = json.loads((REPOSITORY / "bundles" / bundle / "configs" / "metadata.json").read_text())
    assert {(name.lower(), version) for name, version in metadata["required_packages_version"].items()} <= pins.items()


def test_commands_without_make_install_what_make_does():
    def installs(name):
        text = re.sub(" --quiet| --no-compile", "", (REPOSITORY / name).read_text()).replace("'", '"')
        return re.findall("pip install .*", text)

    assert installs("docs/install.md") == installs("Makefile")


def test_every_required_package_is_imported_or_is_monais_need():
    setup = configparser.ConfigParser()
    setup.read(REPOSITORY / "setup.cfg")
    required = {Requirement(line).name.lower() for line in setup["options"]["install_requires"].split()}
    modules = {name.partition(".")[0] for parts in FILES for name in imported_by(parts)} - sys.stdlib_module_names
    providers = importlib.metadata.packages_distributions()
    used = {name.lower().replace("_", "-") for module in modules for name in providers.get(module, ())}
    assert required - used == {
        "einops",
        "jsonschema",
        "tensorboard",
    }  # for the baselines, verify_metadata and torch's writer


@pytest.mark.parametrize("bundle", BOTH)
def test_training_config_names_its_parts(bundle):
    text = (REPOSITORY / "bundles" / bundle / "configs" / "train.json").read_text()
    classes = {target.rpartition(".")[2] for target in re.findall(r'"_target_": "(.*)"', text)}
    classes |= set(re.findall(r"inherited\('network_name', '(\w+)'\)", text))
    own = {"MTMU", "ChamferLoss"} if bundle == "uia_mtmu" else {"CACUNet"}
    assert own | {"HierarchicalDiceLoss", "Adam", "StepLR", "RandAffined", "RandFlipd"} <= classes
