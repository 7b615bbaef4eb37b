"""Which scans a new run learns from, and what its model will say about them."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from .. import __version__
from ..io import LabelledCase
from ..model.card import SPLITS, Card, Provenance
from ..runtime.dataset import Inputs
from ..runtime.split import split_cases
from ..simulation.manifest import is_simulated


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
    cases: Sequence[LabelledCase], digests: Sequence[str], ratios: Sequence[float], seed: int, parent: Card | None
) -> tuple[dict[str, list[str]], dict[str, Any]]:
    """The names of the cases on each side, and the provenance."""
    earlier = parent.provenance if parent else Provenance(__version__, 0, 0, {split: [] for split in SPLITS})
    splits = split_cases(cases, digests, ratios, seed, earlier.digests)
    members = {side: [index for index, split in enumerate(splits) if split == side] for side in SPLITS}
    seen = {side: {*earlier.digests[side], *(digests[index] for index in members[side])} for side in SPLITS}
    seen["val"] -= seen["train"]
    seen["test"] -= seen["train"] | seen["val"]
    new = [cases[index] for index in members["train"] if digests[index] not in earlier.digests["train"]]
    simulated = sum(is_simulated(case.image) for case in new)
    provenance = Provenance(
        __version__,
        earlier.simulated_scans + simulated,
        earlier.other_scans + len(new) - simulated,
        {side: sorted(seen[side]) for side in SPLITS},
        parent.weights_sha256 if parent else None,
    )
    return {side: [cases[index].name for index in members[side]] for side in SPLITS}, asdict(provenance)
