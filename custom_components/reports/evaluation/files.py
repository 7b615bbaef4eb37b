"""The files of an evaluation: ``metrics.csv``, ``agreement.csv``, ``summary.json`` and ``evaluation.html``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import quote

from ...io.atomic import write_json
from ...metrics import SCORES
from ...metrics.statistics import describe
from ...metrics.summary import measure_pairs, summarise
from ..cohort.listing import INDEX
from ..pages import write_page
from ..written import Written
from .agreement import agreement_plot
from .froc import froc_plot
from .measure_names import measure_name
from .surface_errors import SURFACES

FORMAT_VERSION = 3  # earlier versions differ only in the curve of the lesions, and are otherwise read as they are
METRICS, AGREEMENT, SUMMARY, PAGE = "metrics.csv", "agreement.csv", "summary.json", "evaluation.html"
EVALUATION_FILES = (METRICS, AGREEMENT, SUMMARY, PAGE)
LEFT_OUT = {
    "train": "the model's training scans",
    "val": "its validation scans",
    "test": "its test scans",
    "new": "scans new to it",
    "same_patient": "other scans of its patients",
}


def write_evaluation(
    statuses: Sequence[dict[str, Any]],
    details: dict[str, Any],
    *,
    title: str,
    labels: Sequence[str],
    lesions: bool,
    reports: Mapping[str, Path],
    written: Written,
) -> dict[str, Any]:
    """``statuses`` holds each case's record or error, and ``reports`` the cases' own pages. Returns the summary."""
    cases = [status for status in statuses if status["status"] == "done"]
    failed = [status for status in statuses if status["status"] != "done"]
    rows = [{"case": case["case"], "label": label, **row} for case in cases for label, row in case["labels"].items()]
    written.update_table(METRICS, rows, ["case", "label", *SCORES], keys=("case", "label"))
    measures = [{"case": case["case"], **row} for case in cases for row in case["measures"]]
    keys = ("case", "structure", "measure")
    written.update_table(AGREEMENT, measures, [*keys, "true", "predicted"], keys=keys)
    summary = {
        "format_version": FORMAT_VERSION,
        "cases": len(cases),
        "failed_cases": len(failed),
        **details,
        "warnings": sorted({warning for case in cases for warning in case["warnings"]}),
        "inference_seconds": describe([case["inference_seconds"] for case in cases]),
        **summarise(cases, labels, lesions=lesions),
        "by_case": {case["case"]: {key: case[key] for key in ("labels", "label_sha256")} for case in cases},
    }
    with written.replacing(SUMMARY) as path:
        write_json(path, summary)
    words = {name: measure_name(name, labels) for name in summary["agreement"]}
    plots = {
        words[name]: agreement_plot(words[name], *pair, summary["agreement"][name])
        for name, pair in measure_pairs(cases).items()
        if name.endswith(("max_diameter_mm", ".volume_mm3", "neck_diameter_mm")) and len(pair[0]) > 1
    }
    has_curve = lesions and summary["lesions"]["froc"] and summary["lesions"]["lesions"]
    context = {
        "title": title,
        "summary": summary,
        "scores": SCORES,
        "plots": plots,
        "failed": failed,
        "cases": [_listed(case, written.folder, reports.get(case["case"])) for case in sorted(cases, key=_worst_first)],
        "index": _link(written.folder, written.folder / INDEX),
        "froc": froc_plot(summary["lesions"]) if has_curve else None,
        "left_out": LEFT_OUT,
        "words": words,
    }
    with written.replacing(PAGE) as path:
        write_page(path, "evaluation.html", **context)
    return summary


def _worst_first(case: dict[str, Any]) -> tuple[float, ...]:
    """A missed lesion is worse than any outline. A case with nothing to find and nothing marked is perfect."""
    missed = sum(not lesion["found"] for lesion in case.get("lesions", ()))
    dice = [scores["dice"] for scores in case["labels"].values() if scores["dice"] is not None]
    return -missed, fmean(dice or [1]), -case.get("false_positives", 0)


def _listed(case: dict[str, Any], folder: Path, report: Path | None) -> dict[str, Any]:
    picture = _link(folder, folder / case["case"] / SURFACES) if case["pictured"] else None
    return case | {"picture": picture, "report": report and _link(folder, report)}


def _link(folder: Path, file: Path) -> str | None:
    """Only into the page's own folder: another may be named after a patient, and would not travel with it."""
    folder, file = folder.resolve(), file.resolve()
    return f"./{quote(file.relative_to(folder).as_posix())}" if file.is_file() and file.is_relative_to(folder) else None
