"""Which scans a new run learns from, and what its model will say about them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from .. import __version__
from ..datasets.inputs import Inputs
from ..datasets.inspection import Facts
from ..datasets.split import split_cases
from ..io import LabelledCase
from ..model.card import LABEL_KINDS, SPLITS, Card, Provenance
from ..simulation.manifest import is_simulated

SIMULATED, UNREVIEWED = "simulated", "unreviewed"


def labelled_cases(dataset: Inputs, validation: Inputs | None) -> tuple[list[LabelledCase], list[str]]:
    cases, problems = dataset.labelled()
    if validation is None:
        return cases, problems
    # MONAI Label divides its list by position, which can put one patient on both sides.
    patients = {case.patient for case in cases} - {None}
    held_out, more = validation.labelled()
    held_out = [replace(case, split="train" if case.patient in patients else "val") for case in held_out]
    return [*(replace(case, split="train") for case in cases), *held_out], problems + more


def divide(
    cases: Sequence[LabelledCase], facts: Sequence[Facts], ratios: Sequence[float], seed: int, parent: Card | None
) -> tuple[dict[str, list[str]], dict[str, Any]]:
    """The names of the cases on each side, and the provenance."""
    earlier = parent.provenance if parent else Provenance(__version__, 0, 0, {split: [] for split in SPLITS})
    digests = [case["digest"] for case in facts]
    splits = split_cases(cases, digests, ratios, seed, earlier.digests)
    members = {side: [index for index, split in enumerate(splits) if split == side] for side in SPLITS}
    seen = {side: {*earlier.digests[side], *(digests[index] for index in members[side])} for side in SPLITS}
    seen["val"] -= seen["train"]
    seen["test"] -= seen["train"] | seen["val"]
    kinds = [_label_kind(case, own) for case, own in zip(cases, facts, strict=True)]
    new = Counter(kinds[index] for index in members["train"] if digests[index] not in earlier.digests["train"])
    simulated, unreviewed = new.pop(SIMULATED, 0), new.pop(UNREVIEWED, 0)
    learnt_from = {cases[index].patient for index in members["train"]} - {None}
    scored = {
        cases[i].patient or digests[i] for i in members["val"] if kinds[i] in LABEL_KINDS and digests[i] in seen["val"]
    }
    provenance = Provenance(
        __version__,
        earlier.simulated_scans + simulated,
        earlier.other_scans + new.total(),
        {side: sorted(seen[side]) for side in SPLITS},
        parent.weights_sha256 if parent else None,
        dict(Counter(earlier.label_kinds) + new),
        earlier.unreviewed_scans + unreviewed,
        len(scored - learnt_from),
    )
    return {side: [cases[index].name for index in members[side]] for side in SPLITS}, asdict(provenance)


def _label_kind(case: LabelledCase, facts: Facts) -> str:
    if is_simulated(case.image):
        return SIMULATED
    return UNREVIEWED if facts["unreviewed"] else case.review or "supplied"
