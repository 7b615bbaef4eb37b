"""The table and the index page of a cohort."""

from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..errors import UserError
from ..io.atomic import read_json
from .case import MEASUREMENTS, REPORT
from .pages import write_page
from .result import AORTA_BUNDLE, FORMAT_VERSION, TITLES
from .tables import write_csv

TUBE_KEYS = (
    "max_diameter_mm",
    "max_diameter_above_bifurcation_mm",
    "volume_mm3",
    "surface_mm2",
    "length_mm",
    "tortuosity",
    "max_radius_mm",
    "mean_radius_mm",
    "undulation_index",
)
AORTA_KEYS = {
    "aneurysm": TUBE_KEYS,
    "lumen": TUBE_KEYS,
    "thrombus": ("volume_mm3", "fraction", "max_thickness_mm"),
    "sac": ("volume_mm3", "thrombus_volume_mm3", "length_mm"),
}
AORTA_FLAGS = ("cut_off", "includes_arch", "bifurcation_found", "has_gap", "in_pieces", "at_kink")
AORTA_COLUMNS = (*(f"{part}_{key}" for part, keys in AORTA_KEYS.items() for key in keys), *AORTA_FLAGS)
LESION_KEYS = (
    "max_diameter_mm",
    "volume_mm3",
    "surface_mm2",
    "neck_diameter_mm",
    "height_mm",
    "parent_diameter_mm",
    "aspect_ratio",
    "bottleneck_factor",
    "size_ratio",
    "undulation_index",
    "nonsphericity_index",
    "ellipticity_index",
    "cut_off",
    "few_voxels",
    "neck_ambiguous",
)
CENTROID_COLUMNS = ("centroid_r_mm", "centroid_a_mm", "centroid_s_mm")
TABLE, INDEX = COHORT_FILES = ("measurements.csv", "index.html")
LESION_COLUMNS = ("lesion_count", "lesion", *LESION_KEYS, *CENTROID_COLUMNS)


def write_cohort(output_dir: Path, bundle: str, cases: list[dict[str, Any]]) -> None:
    """Write ``measurements.csv`` and ``index.html``. Each case has ``case``, ``status`` (done or failed) and ``error``.

    A case whose ``measurements.json`` cannot be used is listed as failed, so that it does not cost the others.
    """
    entries = [_entry(output_dir, bundle, case) for case in cases]
    is_aorta = bundle == AORTA_BUNDLE
    rows = [
        {**_shared_cells(entry), **row}
        for entry in entries
        for row in ((_aorta_rows if is_aorta else _lesion_rows)(entry["values"]) if entry["values"] else [{}])
    ]
    measures = AORTA_COLUMNS if is_aorta else LESION_COLUMNS
    columns = ["case", "status", "finding", *measures, "warnings", "reasons", "error"]
    write_csv(output_dir / TABLE, rows, columns)
    done = [entry["values"] for entry in entries if entry["values"]]
    counts = Counter(warning for values in done for warning in dict.fromkeys(values["warnings"]))
    common = [warning for warning, count in counts.items() if count == len(done) > 1]
    page = {"title": TITLES[bundle], "is_aorta": is_aorta, "entries": entries, "done": len(done), "common": common}
    write_page(output_dir / INDEX, "index.html", **page)


def _entry(output_dir: Path, bundle: str, case: dict[str, Any]) -> dict[str, Any]:
    entry = {"error": None, **case, "values": None, "link": f"./{quote(case['case'])}/{REPORT}"}
    if case["status"] != "done":
        return entry
    path = output_dir / case["case"] / MEASUREMENTS
    try:
        values = read_json(path)
    except UserError as error:
        return {**entry, "status": "failed", "error": str(error)}
    if not isinstance(values, dict) or (values.get("format_version"), values.get("bundle")) != (FORMAT_VERSION, bundle):
        error_text = f"{path} is not a result of this version of {bundle}. Run again with --overwrite true."
        return {**entry, "status": "failed", "error": error_text}
    return {**entry, "values": values}


def _shared_cells(entry: dict[str, Any]) -> dict[str, Any]:
    values = entry["values"] or {}
    return {**entry, "finding": values.get("finding"), "warnings": " | ".join(values.get("warnings", []))}


def _aorta_rows(values: dict[str, Any]) -> list[dict[str, Any]]:
    cells = [(f"{part}_{key}", values[part], key) for part, keys in AORTA_KEYS.items() for key in keys]
    reasons = {column: part["reasons"][key] for column, part, key in cells if key in part["reasons"]}
    flags = {flag: values["aneurysm"][flag] for flag in AORTA_FLAGS}
    return [{**{column: part[key] for column, part, key in cells}, **flags, "reasons": _grouped(reasons)}]


def _lesion_rows(values: dict[str, Any]) -> list[dict[str, Any]]:
    rows = [
        {
            **lesion,
            **dict(zip(CENTROID_COLUMNS, lesion["centroid_ras_mm"], strict=True)),
            "lesion": lesion["number"],
            "lesion_count": len(values["lesions"]),
            "reasons": _grouped({key: reason for key, reason in lesion["reasons"].items() if key in LESION_KEYS}),
        }
        for lesion in values["lesions"]
    ]
    return rows or [{"lesion_count": 0}]


def _grouped(reasons: dict[str, str]) -> str:
    """Each reason once, after the columns that it leaves empty."""
    return " | ".join(
        f"{', '.join(column for column in reasons if reasons[column] == reason)}: {reason}"
        for reason in dict.fromkeys(reasons.values())
    )
