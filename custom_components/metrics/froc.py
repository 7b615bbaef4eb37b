"""Sensitivity against false marks a scan, as the cut on confidence falls: the free-response ROC."""

from collections.abc import Sequence
from typing import Any

import numpy as np

LEAST_DIAMETER_MM = 3  # smaller lesions are often left out of published figures
FALSE_MARK_RATES = (0.25, 0.5, 1, 2, 4, 8)


def froc(cases: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """From each case's ``false_confidences``, and the ``confidence`` of the best mark on each of its ``lesions``.

    None if any case has no confidences, as a curve over the others would not be the cohort's.
    """
    if not cases or any(case["false_confidences"] is None for case in cases):
        return None
    lesions = [lesion for case in cases for lesion in case["lesions"]]
    found = np.array([-1 if lesion["confidence"] is None else lesion["confidence"] for lesion in lesions])
    large = found[np.array([lesion["max_diameter_mm"] >= LEAST_DIAMETER_MM for lesion in lesions], bool)]
    false = np.array([confidence for case in cases for confidence in case["false_confidences"]])

    def at(cut: float | None) -> dict[str, Any]:
        least = np.inf if cut is None else cut
        return {
            "min_confidence": cut,
            "false_positives_per_scan": int((false >= least).sum()) / len(cases),
            "sensitivity": float((found >= least).mean()) if len(found) else None,
            "sensitivity_from_3_mm": float((large >= least).mean()) if len(large) else None,
        }

    curve = [at(cut) for cut in np.union1d(found[found >= 0], false)[::-1].tolist()]

    def best(rate: float) -> dict[str, Any]:
        """The highest cut that finds as much as any within the rate."""
        allowed = [at(None), *(point for point in curve if point["false_positives_per_scan"] <= rate)]
        return max(allowed, key=lambda point: point["sensitivity"] or 0)

    return {"curve": curve, "at_most": {f"{rate:g}": best(rate) for rate in FALSE_MARK_RATES}}
