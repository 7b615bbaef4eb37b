"""Choosing the cases on which it is fair to score a model."""

import logging

from .. import ranks
from ..errors import UserError
from ..io import LabelledCase, content_digest
from ..model.card import SPLITS
from .inputs import Inputs

logger = logging.getLogger(__name__)


def stated_split(cases: list[LabelledCase], split: str | None) -> list[LabelledCase]:
    chosen = [case for case in cases if split in (None, "all", case.split)]
    if not chosen:
        raise UserError(f"The data set marks no case as {split}, and masks carry no split. Leave out --split.")
    return chosen


def choose_cases(
    dataset: Inputs, cases: list[LabelledCase], digests: dict[str, list[str]], split: str
) -> tuple[list[LabelledCase], dict[str, int]]:
    """The cases that ``split`` asks for, and how many of each kind were left out."""
    if split == "all":
        return cases, {}
    side_of = {digest: side for side in reversed(SPLITS) for digest in digests[side]}

    def side(case: LabelledCase) -> str:
        try:
            return side_of.get(content_digest(dataset.scan(case.image)), "new")
        except UserError:
            return "unreadable"  # kept, so that it fails where that is reported

    sides = ranks.shared_map(side, cases, "Looking for the model's own scans")
    # Another scan of a patient that the model learnt from is no fair test either.
    known = {case.patient for case, found in zip(cases, sides, strict=True) if found in ("train", "val")} - {None}
    sides = [
        "same_patient" if found == "new" and case.patient in known else found
        for case, found in zip(cases, sides, strict=True)
    ]
    wanted = {"unreadable", *(("test", "new") if split == "unseen" else (split,))}
    left_out = {kind: sides.count(kind) for kind in sorted(set(sides) - wanted)}
    counts = ", ".join(f"{count} {kind.replace('_', ' ')}" for kind, count in left_out.items())
    if sum(left_out.values()) == len(cases):
        raise UserError(
            f"No case is in the split {split!r}: to this model they are {counts}. "
            "Evaluate on other scans, or ask for these with --split val, train or all."
        )
    if left_out and ranks.rank() == 0:
        logger.info(
            "Left out %d of %d scans (%s). --split all scores them too.", sum(left_out.values()), len(cases), counts
        )
    return [case for case, found in zip(cases, sides, strict=True) if found in wanted], left_out
