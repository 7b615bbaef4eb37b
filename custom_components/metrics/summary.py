"""A cohort's scores in sum. Each case is the record that evaluation stores."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from math import inf
from typing import Any

from .froc import froc
from .masks import SCORES
from .statistics import agreement, describe

SIZE_LIMITS_MM = (0, 3, 5, 7, 10, inf)
PAPER_CUT_MM3 = 100  # the MTMU paper left out smaller lesions

Case = dict[str, Any]


def summarise_label(cases: Sequence[Case], label: str) -> dict[str, Any]:
    rows = [case["labels"][label] for case in cases]
    outcomes = [row["outcome"] for row in rows]
    counts = {f"{outcome}_cases": outcomes.count(outcome) for outcome in ("missed", "falsely_marked", "both_empty")}
    return {score: describe([row[score] for row in rows]) for score in SCORES} | counts


def summarise_lesions(cases: Sequence[Case], label: str) -> dict[str, Any]:
    lesions = [lesion for case in cases for lesion in case["lesions"]]
    by_size = {
        f"{low} to {high} mm" if high < inf else f"{low} mm or more": _sensitivity(
            [lesion for lesion in lesions if low <= lesion["max_diameter_mm"] < high]
        )
        for low, high in pairwise(SIZE_LIMITS_MM)
    }
    large = [case for case in cases if sum(lesion["volume_mm3"] for lesion in case["lesions"]) >= PAPER_CUT_MM3]
    return {
        **_sensitivity(lesions),
        "false_positives": sum(case["false_positives"] for case in cases),
        "false_positives_per_scan": describe([case["false_positives"] for case in cases])["mean"],
        "pointed_cases": sum(case["pointed"] for case in cases),
        "froc": froc(cases),
        "by_diameter": by_size,
        "from_0.1_cc": {
            **_sensitivity([lesion for lesion in lesions if lesion["volume_mm3"] >= PAPER_CUT_MM3]),
            "scans": summarise_label(large, label),
        },
    }


def _sensitivity(lesions: Sequence[dict[str, Any]]) -> dict[str, Any]:
    found = sum(lesion["found"] for lesion in lesions)
    return {"lesions": len(lesions), "found": found, "sensitivity": found / len(lesions) if lesions else None}


def measure_pairs(cases: Sequence[Case]) -> dict[str, tuple[list[float], list[float]]]:
    """For each measure, its true and predicted values wherever both exist."""
    pairs: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for row in (row for case in cases for row in case["measures"]):
        if row["true"] is not None and row["predicted"] is not None:
            true, predicted = pairs[f"{row['structure']}.{row['measure']}"]
            true.append(row["true"])
            predicted.append(row["predicted"])
    return dict(pairs)


def summarise(cases: Sequence[Case], labels: Sequence[str], *, lesions: bool) -> dict[str, Any]:
    summary: dict[str, Any] = {"labels": {label: summarise_label(cases, label) for label in labels}}
    if lesions:
        summary["lesions"] = summarise_lesions(cases, labels[0])
    return summary | {"agreement": {name: agreement(*pair) for name, pair in measure_pairs(cases).items()}}
