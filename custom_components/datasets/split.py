"""Dividing cases so that no patient, and no copy of a scan, is on two sides."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..errors import UserError
from ..io import LabelledCase
from ..model.card import SPLITS


def patient_groups(cases: Sequence[LabelledCase], digests: Sequence[str], seed: int) -> list[list[int]]:
    """The indices of each patient's cases, with the patients in a seeded order."""
    groups = DisjointSet(range(len(cases)))
    first: dict[str, int] = {}
    for index, (case, digest) in enumerate(zip(cases, digests, strict=True)):
        for key in filter(None, (case.patient, digest)):
            groups.merge(index, first.setdefault(key, index))
    members = sorted(sorted(group) for group in groups.subsets())
    return [members[index] for index in np.random.default_rng(seed).permutation(len(members))]


def split_cases(
    cases: Sequence[LabelledCase],
    digests: Sequence[str],
    ratios: Sequence[float],
    seed: int,
    earlier: dict[str, list[str]] | None = None,
) -> list[str]:
    """Each case's split: the data set's own where it states one, and otherwise drawn by ``ratios``.

    ``earlier`` holds the digests behind a pretrained model. What that model trained on cannot validate this one.
    """
    groups = patient_groups(cases, digests, seed)
    trained = set(earlier["train"]) if earlier else set()
    stated = {case.split for case in cases}
    splits = [SPLITS[0]] * len(cases)
    free = []
    for group in groups:
        sides = {cases[index].split for index in group} - {None}
        if len(sides) > 1:
            names = ", ".join(f"{cases[index].name} ({cases[index].split})" for index in group)
            raise UserError(f"The same scan or patient is on two sides of the split: {names}. Move them to one side.")
        side = str(next(iter(sides), "train"))
        for index in group:
            splits[index] = side
        if side == "train" and not any(digests[index] in trained for index in group):
            free.append(group)
    if "train" not in splits:
        raise UserError("The data set's split marks no case for training, and training needs at least one.")
    training = sum(splits[group[0]] == "train" for group in groups)
    _, val_share, test_share = np.divide(ratios, sum(ratios))
    # A list that names only train and test still gets validation, and so do two patients.
    val = 0 if "val" in stated else max(int(training * val_share + 0.5), int(val_share > 0))
    test = int(training * test_share + 0.5) if stated == {None} else 0
    for side, group in zip((["val"] * val + ["test"] * test)[: training - 1], free, strict=False):
        for index in group:
            splits[index] = side
    return splits
