"""Comparing evaluations of the same cases."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..io import read_json
from ..metrics import SCORES
from ..metrics.statistics import bootstrap_interval, describe, holm, paired_p_value
from ..model.migrations import require_format
from ..reports.evaluation import files as evaluation
from ..reports.pages import write_page
from ..reports.written import Written

COLUMNS = ["run", "label", "metric", "mean", "difference", "p_value", "p_holm"]
DISTANCES = ("hd95_mm", "assd_mm")


@dataclass(frozen=True)
class Run:
    name: str
    summary: dict[str, Any]
    cases: dict[str, dict[str, Any]]

    def scores(self, label: str) -> list[dict[str, Any]]:
        return [self.cases[name]["labels"][label] for name in sorted(self.cases)]


def compare(folders: Sequence[Path], output_dir: Path) -> Path:
    """Write ``comparison.csv`` and ``comparison.html``, and return the page."""
    if len({folder.resolve() for folder in folders}) != len(folders) or len(folders) < 2:
        raise UserError("Name two or more different evaluation folders. The first is the reference.")
    runs = [_read(name, folder) for name, folder in zip(_names(folders), folders, strict=True)]
    for run in runs[1:]:
        _require_same_cases(runs[0], run)
    labels = [label for label in runs[0].summary["labels"] if all(label in run.summary["labels"] for run in runs)]
    rows = [row for label in labels for metric in SCORES for row in _rows(runs, label, metric)]
    written = Written(output_dir)
    written.update_table("comparison.csv", rows, COLUMNS, keys=COLUMNS[:3])
    warnings = [f"{run.name}: {warning}" for run in runs for warning in run.summary["warnings"]]
    if all(run.summary["warnings"] == runs[0].summary["warnings"] for run in runs):
        warnings = runs[0].summary["warnings"]
    context = {"summaries": {run.name: run.summary for run in runs}, "reference": runs[0].name, "warnings": warnings}
    with written.replacing("comparison.html") as page:
        write_page(page, "comparison.html", rows=rows, **context)
    return page


def _names(folders: Sequence[Path]) -> list[str]:
    """The folders' own names, or as much of their paths as tells them apart."""
    paths = [folder.resolve() for folder in folders]
    if len({path.name for path in paths}) == len(paths):
        return [path.name for path in paths]
    return [path.relative_to(os.path.commonpath(paths)).as_posix() for path in paths]


def _read(name: str, folder: Path) -> Run:
    if not (folder / evaluation.SUMMARY).is_file():
        raise UserError(f"{folder} holds no {evaluation.SUMMARY}. Name the --output_dir of an evaluation.")
    summary = read_json(folder / evaluation.SUMMARY)
    try:
        require_format(summary.get("format_version"), evaluation.FORMAT_VERSION)
    except UserError as error:
        raise UserError(f"{folder / evaluation.SUMMARY} cannot be read: {error}") from error
    return Run(name, summary, summary["by_case"])


def _require_same_cases(first: Run, other: Run) -> None:
    if first.summary["bundle"] != other.summary["bundle"]:
        raise UserError(f"{first.name} and {other.name} are evaluations of different bundles.")
    if odd := sorted(first.cases.keys() ^ other.cases.keys()):
        raise UserError(
            f"{first.name} and {other.name} scored different cases: {len(odd)} are in only one, such as {odd[0]}. "
            "Evaluate both on the same scans."
        )
    if odd := [name for name, case in first.cases.items() if case["label_sha256"] != other.cases[name]["label_sha256"]]:
        raise UserError(f"{first.name} and {other.name} scored different cases: the labels of {odd[0]} differ.")


def _rows(runs: Sequence[Run], label: str, metric: str) -> list[dict[str, Any]]:
    values = [[row[metric] for row in run.scores(label)] for run in runs]
    # Further than any real distance by more than any real difference, so that a miss outranks them all.
    worst = 2 * max((value for run in values for value in run if value is not None), default=0) + 1
    ranked = [[_ranked(row, metric, worst) for row in run.scores(label)] for run in runs]
    rows: list[dict[str, Any]] = []
    for run, own, own_ranked in zip(runs, values, ranked, strict=True):
        row: dict[str, Any] = {"run": run.name, "label": label, "metric": metric, **describe(own)}
        first_mean = rows[0]["mean"] if rows else row["mean"]
        pairs = [pair for pair in zip(ranked[0], own_ranked, strict=True) if None not in pair]
        row["difference"] = None if None in (row["mean"], first_mean) else row["mean"] - first_mean
        row["p_value"] = paired_p_value([a for a, _ in pairs], [b for _, b in pairs]) if rows else None
        rows.append(row | {"p_holm": None, "interval": bootstrap_interval([x for x in own if x is not None])})
    tested = [row for row in rows if row["p_value"] is not None]
    for row, adjusted in zip(tested, holm([row["p_value"] for row in tested]), strict=True):
        row["p_holm"] = adjusted
    return rows


def _ranked(row: dict[str, Any], metric: str, worst: float) -> Any:
    return worst if metric in DISTANCES and row["outcome"] in ("missed", "falsely_marked") else row[metric]
