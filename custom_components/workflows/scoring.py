"""All that evaluation finds out about one case: scores, lesions found, and the measures of prediction and label."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..io import Volume
from ..metrics import match_lesions, score_masks
from ..morphometry import Morphometry
from ..reports.cohort import AORTA_KEYS
from ..tasks import HEAD, LABELS
from ..voxels import bounding_box, crop
from .findings import measure

LESION_MEASURES = ("volume_mm3", "surface_mm2", "max_diameter_mm", "neck_diameter_mm", "height_mm", "aspect_ratio")
ARTERY_MARGIN_MM = 25  # of scan around the lesions, in which to find their parent arteries
OUTCOMES = {
    (True, True): "scored",
    (False, True): "missed",
    (True, False): "falsely_marked",
    (False, False): "both_empty",
}


def score_case(bundle: str, predicted: Volume, true: Volume, scan: Volume, *, measures: bool) -> dict[str, Any]:
    """Each label's scores; for a head also its lesions and, with ``measures``, those of each pair that matches."""
    labels = {}
    for value, name in LABELS[bundle].items():
        ours, theirs = predicted.array == value, true.array == value
        labels[name] = {
            **score_masks(ours, theirs, true.affine),
            "outcome": OUTCOMES[bool(ours.any()), bool(theirs.any())],
        }
    return {"labels": labels, "measures": []} | (_lesions(predicted, true, scan, measures) if bundle == HEAD else {})


def aorta_measures(predicted: Morphometry, true: Morphometry) -> list[dict[str, Any]]:
    return [
        row
        for structure, keys in AORTA_KEYS.items()
        for row in _rows(structure, keys, true.values[structure], predicted.values[structure])
    ]


def _rows(structure: str, keys: Sequence[str], true: dict[str, Any], predicted: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"structure": structure, "measure": key, "true": true[key], "predicted": predicted[key]} for key in keys]


def _lesions(predicted: Volume, true: Volume, scan: Volume, paired: bool) -> dict[str, Any]:
    margin = np.ceil(ARTERY_MARGIN_MM / true.spacing)
    box = bounding_box(predicted.array | true.array, margin)
    if box is None:
        return {"lesions": [], "false_positives": 0, "measures": []}
    predicted, true, scan = crop(predicted, box), crop(true, box), crop(scan, box)
    matches = match_lesions(predicted.array > 0, true.array > 0)

    def measured(pieces: np.ndarray, number: int) -> dict[str, Any]:
        alone = Volume((pieces == number).view(np.uint8), true.affine)
        return measure(HEAD, alone, scan if paired else None).values["lesions"][0]

    lesions, measures = [], []
    for number, partners in matches.partners.items():
        truth = measured(matches.true_pieces, number)
        diameter = truth["max_diameter_mm"] or float(true.spacing.max())  # too small to measure is one voxel
        lesions.append({"found": bool(partners), "volume_mm3": truth["volume_mm3"], "max_diameter_mm": diameter})
        if partners and paired:
            measures += _rows("lesion", LESION_MEASURES, truth, measured(matches.predicted_pieces, partners[0]))
    return {"lesions": lesions, "false_positives": matches.false_positives, "measures": measures}
