"""The record that marks a folder's scans as simulated, so that a model trained on them says so."""

from pathlib import Path

from ..io import Source, read_json, write_json

MANIFEST = "simulation.json"
FORMAT_VERSION = 1


def read_manifest(folder: Path) -> dict[str, str]:
    """For each case that was simulated into a data-set folder, how it was made."""
    return read_json(folder / MANIFEST)["cases"] if (folder / MANIFEST).is_file() else {}


def write_manifest(folder: Path, cases: dict[str, str]) -> None:
    write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, "cases": cases})


def is_simulated(scan: Source) -> bool:
    name = scan.path.name.removesuffix(".nii.gz")
    return any(name in read_manifest(folder) for folder in scan.path.resolve().parents[:2])
