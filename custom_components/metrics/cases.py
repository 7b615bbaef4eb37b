"""All that evaluation finds out about one case: scores, lesions found, and the measures of prediction and label."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Any

from ..io import Volume
from ..io.labels.partial import UNKNOWN, as_drawn, comparable, is_told
from ..lesions.evidence import Evidence, centroid_of
from ..lesions.pieces import index_of, places, values_at
from ..morphometry import Morphometry
from .froc import Detection, false_positives_at
from .lesions import match_lesions
from .masks import SCORES, score_masks

LESION_MEASURES = ("volume_mm3", "surface_mm2", "max_diameter_mm", "neck_diameter_mm", "height_mm", "aspect_ratio")
NOT_DRAWN = "not_drawn"
OUTCOMES = {
    (True, True): "scored",
    (False, True): "missed",
    (True, False): "falsely_marked",
    (False, False): "both_empty",
}


def score_labels(scored: Mapping[str, tuple[int, ...]], predicted: Volume, label: Volume) -> dict[str, Any]:
    """Of each named set of values. What a partial label leaves open does not count."""
    marked, true = comparable(predicted.array, label.array), as_drawn(label.array)
    unknown = label.array == UNKNOWN if label.array.max() == UNKNOWN else None
    scores: dict[str, Any] = {}
    for name, values in scored.items():
        if is_told(label.array, values):
            ours, theirs = (reduce(or_, (mask == value for value in values)) for mask in (marked, true))
            outcome = OUTCOMES[bool(ours.any()), bool(theirs.any())]
            scores[name] = {**score_masks(ours, theirs, label.affine, unknown), "outcome": outcome}
        else:
            scores[name] = {**dict.fromkeys(SCORES), "outcome": NOT_DRAWN}
    return scores


def measure_rows(
    structure: str, keys: Sequence[str], true: dict[str, Any], predicted: dict[str, Any]
) -> list[dict[str, Any]]:
    return [{"structure": structure, "measure": key, "true": true[key], "predicted": predicted[key]} for key in keys]


def score_lesions(
    predicted: Volume, true: Volume, ours: Morphometry | None, theirs: Morphometry, evidence: Evidence
) -> dict[str, Any]:
    """Which lesions were found, by which pieces and how confidently, and which marks are false.

    ``ours`` and ``theirs`` are the two masks' measures, whose numbers name the lesions. Without ``ours``, predicted
    pieces have no numbers and nothing is paired.
    """
    matches = match_lesions(predicted, true)
    confidences = {n: evidence.lesion_at(centroid_of(piece)).confidence for n, piece in matches.predicted.items()}
    in_mask = [(peak, places(matches.predicted[n])) for n, peak in confidences.items() if peak is not None]
    outlines = in_mask if evidence.outlines is None else [(one.confidence, one.places()) for one in evidence.outlines]
    detections = [
        Detection(confidence, index_of(true, at), set(values_at(matches.true_numbers, at).tolist()) - {0})
        for confidence, at in outlines
    ]

    lesions, measures = [], []
    for truth, (number, partners) in zip(theirs.values["lesions"], matches.partners.items(), strict=True):
        lesion = {key: truth[key] for key in ("number", "volume_mm3", "centroid_ras_mm")}
        lesion["max_diameter_mm"] = truth["max_diameter_mm"] or float(true.spacing.max())  # too small is one voxel
        lesion["confidence"] = max((one.confidence for one in detections if number in one.lesions), default=None)
        lesions.append(lesion | {"found": bool(partners), "found_by": sorted(partners) if ours else []})
        if partners and ours:
            measures += measure_rows("lesion", LESION_MEASURES, truth, ours.values["lesions"][partners[0] - 1])

    # A mask that a person's points have corrected no longer shows what the model finds by itself.
    is_models_own = evidence.model_doubt is not None and None not in confidences.values() and not evidence.followed
    return {
        "lesions": lesions,
        "false_positives": len(matches.false_positives),
        "false_marks": matches.false_positives if ours else [],
        "false_positives_at": false_positives_at(detections) if is_models_own else None,
        "lowest_in_mask": min((confidence for confidence, _ in in_mask), default=None),
        "has_every_threshold": evidence.outlines is not None,
        "pointed": bool(evidence.followed),
        "measures": measures,
    }
