"""How soon a case needs a look, and why: from the mask's shape, the scan under it, and the model's own doubt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...errors import Notice
from ...morphometry import Morphometry
from ...morphometry.doubt import Doubt, Sign, joint_weight, weighty

DOUBTFUL = 0.5  # the score from which the pages mark a case
UNSURE = Sign("model_doubt", 0.05, 0.25, "The model is undecided about {:.0%} of what it marked.")
# A head with one faint speck is all undecided. There, the confidence of each mark says more.
UNSURE_OF_MARKS = UNSURE._replace(most=0.2)
LOW_CONFIDENCE = Sign("low_confidence", 0.1, 0.4, "The model is unsure of lesion {number} (confidence {given:.2f}).")
CANDIDATE = Sign("candidate", 0.1, 0.6, "Candidate {number} may be an aneurysm (confidence {:.2f}).")
# The warnings that put a mask in doubt. The others limit a measure, or are true of every case.
OF_WARNINGS = {
    doubt.code: doubt
    for doubt in (
        Doubt("wrong_body_part", 0.95, "The scan is of the wrong part of the body."),
        Doubt("not_an_aorta", 0.95, "What the model marked was no aorta."),
        Doubt("no_contrast", 0.7, "The scan shows no arterial contrast."),
        Doubt("nothing_at_point", 0.6, "A point that was given changed nothing."),
        Doubt("label_removed", 0.6, "The correction lacks a whole label."),
        Doubt("cut_short", 0.6, "A lesion that was pointed at may be only partly outlined."),
        Doubt("cleanup_removed", 0.35, "The clean-up removed a piece as large as an aneurysm."),
    )
}


@dataclass(frozen=True)
class ReviewScore:
    """``score`` is 0 to 1, and ``doubts`` come heaviest first."""

    score: float
    doubts: list[Doubt]

    def as_json(self) -> dict[str, Any]:
        return {
            "review_score": self.score,
            "review_reasons": [doubt.text for doubt in self.doubts],
            "review_codes": [doubt.code for doubt in self.doubts],
        }


def review_score_of(morphometry: Morphometry, warnings: Sequence[Notice]) -> ReviewScore:
    """A task may weigh a warning in its own way, by a doubt of the same code."""
    weighed = {doubt.code for doubt in morphometry.doubts}
    warned = [
        replace(OF_WARNINGS[one.code], ras_mm=one.ras_mm)
        for one in warnings
        if one.code in OF_WARNINGS.keys() - weighed
    ]
    of_mask, of_model = weighty([*warned, *morphometry.doubts]), weighty(_of_model(morphometry.values))
    # The model's doubts all come from the same probabilities, so only the heaviest counts.
    return ReviewScore(round(joint_weight([*of_mask, *of_model[:1]]), 3), weighty([*of_mask, *of_model]))


def _of_model(values: dict[str, Any]) -> Iterator[Doubt]:
    yield (UNSURE_OF_MARKS if "candidates" in values else UNSURE).doubt(values.get("model_doubt") or 0)
    for lesion in values.get("lesions", ()):
        if (confidence := lesion.get("confidence")) is not None and not lesion.get("pointed"):
            yield LOW_CONFIDENCE.doubt(
                1 - confidence, lesion["point_ras_mm"], number=lesion["number"], given=confidence
            )
    for mark in values.get("candidates") or ():
        yield CANDIDATE.doubt(mark["confidence"], mark["point_ras_mm"], number=mark["number"])
