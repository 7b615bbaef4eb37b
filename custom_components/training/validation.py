"""Scoring a network during training: whole scans, inferred and cleaned as in use, but on the working grid."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from torch import nn

from ..inferers import predict
from ..recipe import Recipe
from ..transforms import normalise
from ..transforms.working_grid import classify
from .cache import CachedCase
from .ranks import shared_map


def validate(network: nn.Module, cases: Sequence[CachedCase], recipe: Recipe) -> dict[str, float | None]:
    """Each label's mean Dice. It is None for a label that no case has and none is given."""
    network.eval()
    rows = shared_map(lambda case: _dice(network, case, recipe), cases)
    scored = {name: [row[name] for row in rows if name in row] for name in recipe.labels.values()}
    return {name: fmean(values) if values else None for name, values in scored.items()}


def _dice(network: nn.Module, case: CachedCase, recipe: Recipe) -> dict[str, float]:
    scan, label = case.volumes()
    probabilities = predict(normalise(scan.array, recipe.window)[None], network, recipe)[0]
    predicted = np.zeros(label.array.shape, np.uint8)
    if result := classify(probabilities, scan.affine, recipe.cleanup, recipe.min_confidence):
        classes = result[1]
        start = np.linalg.solve(scan.affine, classes.affine[:, 3])[:3].round().astype(int)
        predicted[tuple(slice(a, a + n) for a, n in zip(start, classes.array.shape, strict=True))] = classes.array
    scores = {}
    for value, name in recipe.labels.items():
        ours, true = predicted == value, label.array == value
        if total := np.count_nonzero(ours) + np.count_nonzero(true):
            scores[name] = float(2 * np.count_nonzero(ours & true) / total)
    return scores
