"""Sensitivity against false positives a scan, as the confidence threshold falls: the free-response ROC.

Each point is what a run with that ``--min_confidence`` scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

LEAST_DIAMETER_MM = 3  # smaller lesions are often left out of published figures
FALSE_MARK_RATES = (0.25, 0.5, 1, 2, 4, 8)


@dataclass(frozen=True, eq=False)
class Detection:
    """Connected ``voxels`` (N, 3) that every threshold up to ``confidence`` keeps, and the lesions under them."""

    confidence: float
    voxels: np.ndarray
    lesions: set[int]


def false_positives_at(detections: Sequence[Detection]) -> list[tuple[float, int]]:
    """Their number at each confidence, from the highest down. Detections that touch are one piece of the mask."""
    ranked = sorted(detections, key=lambda one: -one.confidence)
    lows, highs = (np.reshape([end(one.voxels, axis=0) for one in ranked], (-1, 3)) for end in (np.min, np.max))
    pieces, counts = DisjointSet(), {}
    for index, one in enumerate(ranked):
        pieces.add(index)
        near = ((lows[:index] <= highs[index] + 1) & (highs[:index] >= lows[index] - 1)).all(axis=1)
        for other in np.flatnonzero(near).tolist():
            if KDTree(one.voxels).count_neighbors(KDTree(ranked[other].voxels), 1, p=np.inf):
                pieces.merge(index, other)
        counts[one.confidence] = pieces.n_subsets - len({pieces[i] for i in pieces if ranked[i].lesions})
    return list(counts.items())


def froc(cases: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """From each case's ``false_positives_at``, and the ``confidence`` of the best detection of each of its ``lesions``.

    None if any case has no confidences, as a curve over the others would not be the cohort's.
    """
    if not cases or any(case["false_positives_at"] is None for case in cases):
        return None
    lesions = [lesion for case in cases for lesion in case["lesions"]]
    found = np.array([-1 if lesion["confidence"] is None else lesion["confidence"] for lesion in lesions])
    large = found[np.array([lesion["max_diameter_mm"] >= LEAST_DIAMETER_MM for lesion in lesions], bool)]
    cuts, added = np.concatenate([_steps(case["false_positives_at"]) for case in cases]).T
    # Where only the masks are known, nothing is known below the threshold that made them.
    is_whole = all(case["has_every_threshold"] for case in cases)
    lowest = 0 if is_whole else min(case["lowest_in_mask"] or np.inf for case in cases)

    def at(cut: float | None) -> dict[str, Any]:
        least = np.inf if cut is None else cut
        return {
            "min_confidence": cut,
            "false_positives_per_scan": int(added[cuts >= least].sum()) / len(cases),
            "sensitivity": float((found >= least).mean()) if len(found) else None,
            "sensitivity_from_3_mm": float((large >= least).mean()) if len(large) else None,
        }

    curve = [at(cut) for cut in np.unique(cuts[cuts >= lowest])[::-1].tolist()]

    def best(rate: float) -> dict[str, Any]:
        """The highest cut that finds as much as any within the rate."""
        allowed = [at(None), *(point for point in curve if point["false_positives_per_scan"] <= rate)]
        return max(allowed, key=lambda point: point["sensitivity"] or 0)

    return {"curve": curve, "at_most": {f"{rate:g}": best(rate) for rate in FALSE_MARK_RATES}, "is_whole": is_whole}


def _steps(counts: Sequence[Sequence[float]]) -> np.ndarray:
    """Rows of a threshold, and of the false positives that it adds to those of the one above."""
    cuts, totals = np.reshape(counts, (-1, 2)).T
    return np.c_[cuts, np.diff(totals, prepend=0)]
