"""The files of an evaluation: ``metrics.csv``, ``agreement.csv``, ``summary.json`` and ``evaluation.html``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..io.atomic import write_json
from ..metrics import SCORES
from ..metrics.statistics import describe
from ..metrics.summary import measure_pairs, summarise
from ..tasks import HEAD, LABELS
from .agreement import agreement_plot
from .pages import write_page
from .surface_errors import SURFACES
from .tables import write_csv

FORMAT_VERSION = 1
METRICS, AGREEMENT, SUMMARY, PAGE = "metrics.csv", "agreement.csv", "summary.json", "evaluation.html"
EVALUATION_FILES = (METRICS, AGREEMENT, SUMMARY, PAGE)


def write_evaluation(
    output_dir: Path, bundle: str, statuses: Sequence[dict[str, Any]], details: dict[str, Any]
) -> dict[str, Any]:
    """``statuses`` holds each case's record or error. Returns the summary."""
    cases = [status for status in statuses if status["status"] == "done"]
    failed = [status for status in statuses if status["status"] != "done"]
    rows = [{"case": case["case"], "label": label, **row} for case in cases for label, row in case["labels"].items()]
    write_csv(output_dir / METRICS, rows, ["case", "label", *SCORES])
    measures = [{"case": case["case"], **row} for case in cases for row in case["measures"]]
    write_csv(output_dir / AGREEMENT, measures, ["case", "structure", "measure", "true", "predicted"])
    summary = {
        "format_version": FORMAT_VERSION,
        "bundle": bundle,
        "cases": len(cases),
        "failed_cases": len(failed),
        **details,
        "warnings": sorted({warning for case in cases for warning in case["warnings"]}),
        "inference_seconds": describe([case["inference_seconds"] for case in cases]),
        **summarise(cases, list(LABELS[bundle].values()), lesions=bundle == HEAD),
        "by_case": {case["case"]: {key: case[key] for key in ("labels", "label_sha256")} for case in cases},
    }
    write_json(output_dir / SUMMARY, summary)
    plots = {
        name: agreement_plot(name, *pair, summary["agreement"][name])
        for name, pair in measure_pairs(cases).items()
        if name.endswith(("max_diameter_mm", ".volume_mm3", "neck_diameter_mm")) and len(pair[0]) > 1
    }
    pictures = {case["case"]: f"./{quote(case['case'])}/{SURFACES}" for case in cases if case["pictured"]}
    context = {"summary": summary, "scores": SCORES, "plots": plots, "pictures": pictures, "failed": failed}
    write_page(output_dir / PAGE, "evaluation.html", **context)
    return summary
