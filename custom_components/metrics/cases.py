"""All that evaluation finds out about one case: scores, lesions found, and the measures of prediction and label."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..io import Volume
from ..morphometry import measure_lesions
from ..voxels import bounding_box, crop
from .lesions import match_lesions
from .overlap import score_masks

LESION_MEASURES = ("volume_mm3", "surface_mm2", "max_diameter_mm", "neck_diameter_mm", "height_mm", "aspect_ratio")
ARTERY_MARGIN_MM = 25  # of scan around the lesions, in which to find their parent arteries
OUTCOMES = {
    (True, True): "scored",
    (False, True): "missed",
    (True, False): "falsely_marked",
    (False, False): "both_empty",
}


def score_labels(labels: Mapping[int, str], predicted: Volume, true: Volume) -> dict[str, Any]:
    scores = {}
    for value, name in labels.items():
        ours, theirs = predicted.array == value, true.array == value
        outcome = OUTCOMES[bool(ours.any()), bool(theirs.any())]
        scores[name] = {**score_masks(ours, theirs, true.affine), "outcome": outcome}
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
