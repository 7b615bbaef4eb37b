"""The files of an evaluation: ``metrics.csv``, ``agreement.csv``, ``summary.json`` and ``evaluation.html``."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from ..io.atomic import write_json
from ..metrics import SCORES
from ..metrics.statistics import describe
from ..metrics.summary import measure_pairs, summarise
from .agreement import agreement_plot
from .pages import write_page
from .surface_errors import SURFACES
from .written import Written

FORMAT_VERSION = 1
METRICS, AGREEMENT, SUMMARY, PAGE = "metrics.csv", "agreement.csv", "summary.json", "evaluation.html"
EVALUATION_FILES = (METRICS, AGREEMENT, SUMMARY, PAGE)


def write_evaluation(
    statuses: Sequence[dict[str, Any]],
    details: dict[str, Any],
    *,
    labels: Sequence[str],
    lesions: bool,
    written: Written,
) -> dict[str, Any]:
    """``statuses`` holds each case's record or error. Returns the summary."""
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
    plots = {
        name: agreement_plot(name, *pair, summary["agreement"][name])
        for name, pair in measure_pairs(cases).items()
        if name.endswith(("max_diameter_mm", ".volume_mm3", "neck_diameter_mm")) and len(pair[0]) > 1
    }
    pictures = {case["case"]: f"./{quote(case['case'])}/{SURFACES}" for case in cases if case["pictured"]}
    context = {"summary": summary, "scores": SCORES, "plots": plots, "pictures": pictures, "failed": failed}
    with written.replacing(PAGE) as path:
        write_page(path, "evaluation.html", **context)
    return summary
