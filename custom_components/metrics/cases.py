"""All that evaluation finds out about one case: scores, lesions found, and the measures of prediction and label."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from ..io import Volume
from ..io.labels.partial import UNKNOWN, as_drawn, comparable, is_told
from ..morphometry import measure_lesions
from ..voxels import bounding_box, crop
from .lesions import match_lesions
from .overlap import SCORES, score_masks

LESION_MEASURES = ("volume_mm3", "surface_mm2", "max_diameter_mm", "neck_diameter_mm", "height_mm", "aspect_ratio")
ARTERY_MARGIN_MM = 25  # of scan around the lesions, in which to find their parent arteries
NOT_DRAWN = "not_drawn"
OUTCOMES = {
    (True, True): "scored",
    (False, True): "missed",
    (True, False): "falsely_marked",
    (False, False): "both_empty",
}


def score_labels(scored: Mapping[str, tuple[int, ...]], predicted: Volume, label: Volume) -> dict[str, Any]:
    """Of each named set of values. What a partial label leaves open does not count."""
    shown, true = comparable(predicted.array, label.array), as_drawn(label.array)
    unknown = label.array == UNKNOWN if label.array.max() == UNKNOWN else None
    scores: dict[str, Any] = {}
    for name, values in scored.items():
        if is_told(label.array, values):
            ours, theirs = (reduce(or_, (mask == value for value in values)) for mask in (shown, true))
            outcome = OUTCOMES[bool(ours.any()), bool(theirs.any())]
            scores[name] = {**score_masks(ours, theirs, label.affine, unknown), "outcome": outcome}
        else:
            scores[name] = {**dict.fromkeys(SCORES), "outcome": NOT_DRAWN}
    return scores


def measure_rows(
    structure: str, keys: Sequence[str], true: dict[str, Any], predicted: dict[str, Any]
) -> list[dict[str, Any]]:
    return [{"structure": structure, "measure": key, "true": true[key], "predicted": predicted[key]} for key in keys]


def score_lesions(predicted: Volume, true: Volume, scan: Volume, *, paired: bool) -> dict[str, Any]:
    """Which lesions were found and, if ``paired``, the measures of each beside those of the piece that found it."""
    margin = np.ceil(ARTERY_MARGIN_MM / true.spacing)
    box = bounding_box(predicted.array | true.array, margin)
    if box is None:
        return {"lesions": [], "false_positives": 0, "measures": []}
    predicted, true, scan = crop(predicted, box), crop(true, box), crop(scan, box)
    matches = match_lesions(predicted.array > 0, true.array > 0)

    def measured(pieces: np.ndarray, number: int) -> dict[str, Any]:
        alone = (pieces == number).view(np.uint8)
        return measure_lesions(alone, true.affine, image=scan.array if paired else None).values["lesions"][0]

    lesions, measures = [], []
    for number, partners in matches.partners.items():
        truth = measured(matches.true_pieces, number)
        diameter = truth["max_diameter_mm"] or float(true.spacing.max())  # too small to measure is one voxel
        lesions.append({"found": bool(partners), "volume_mm3": truth["volume_mm3"], "max_diameter_mm": diameter})
        if partners and paired:
            measures += measure_rows("lesion", LESION_MEASURES, truth, measured(matches.predicted_pieces, partners[0]))
    return {"lesions": lesions, "false_positives": matches.false_positives, "measures": measures}
