"""Scoring a network during training: whole scans, inferred and cleaned as in use, but on the working grid."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import nn

from ..inferers import infer
from ..io.labels.partial import as_drawn, comparable
from ..model import Recipe
from ..runtime.events import ScanEvents
from ..runtime.ranks import shared_map
from ..transforms.steps import foreground_probabilities
from ..transforms.working_grid import classify, normalise
from .cache import CachedCase

KEY_METRIC = "val_mean_dice"  # the model zoo's name, which its handlers look for
Counts = tuple[int, int, int]  # of voxels: shared, predicted and true


class Validator(ScanEvents):
    """Handlers see each scan's ``image``, and its ``pred`` and ``label`` as one channel of classes."""

    def __init__(
        self,
        device: Any,
        network: nn.Module,
        inferer: Callable[..., Any],
        recipe: Recipe,
        val_handlers: Sequence[Any] = (),
    ) -> None:
        super().__init__(device, val_handlers)
        self.network, self.inferer, self.recipe = network, inferer, recipe
        self.cases: Sequence[CachedCase] = ()
        self.dice: dict[str, float | None] = dict.fromkeys(recipe.labels)
        self.state.key_metric_name = KEY_METRIC

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        """Leaves each label's Dice in ``dice``. It is None for a label that no scan has."""
        if not self.cases:
            return
        self.network.eval()
        with self.one_pass(len(self.cases), global_epoch):
            counts = shared_map(self._count, self.cases)
            self.dice = {
                name: fair_dice([case[index] for case in counts]) for index, name in enumerate(self.recipe.labels)
            }
            scored = {f"validation_dice_{name}": value for name, value in self.dice.items() if value is not None}
            self.state.metrics = {KEY_METRIC: fmean(scored.values()) if scored else 0.0, **scored}
            if self.state.metrics[KEY_METRIC] > self.state.best_metric:
                self.state.best_metric, self.state.best_metric_epoch = self.state.metrics[KEY_METRIC], global_epoch

    def _count(self, case: CachedCase) -> list[Counts]:
        scan, label = case.volumes()
        image, labels = normalise(scan.array, self.recipe.window), len(self.recipe.labels)
        probabilities = foreground_probabilities(infer(image, self.inferer, [self.network]), labels)
        predicted, true = np.zeros(label.array.shape, np.uint8), np.array(label.array)
        if classes := classify(probabilities, scan.affine, self.recipe.cleanup, self.recipe.min_confidence).classes:
            start = np.linalg.solve(scan.affine, classes.affine[:, 3])[:3].round().astype(int)
            predicted[tuple(map(slice, start, start + classes.array.shape))] = classes.array
        # An outer wall is scored as the first label, so that such a data set can still choose its epoch.
        predicted, true = comparable(predicted, true), as_drawn(true)
        self.announce(
            {"image": image, "pred": torch.from_numpy(predicted)[None], "label": torch.from_numpy(true)[None]}
        )
        pairs = ((predicted == value, true == value) for value in range(1, labels + 1))
        return [(int((ours & theirs).sum()), int(ours.sum()), int(theirs.sum())) for ours, theirs in pairs]


def fair_dice(scans: Sequence[Counts]) -> float | None:
    """The mean over the scans that have the label, which share out what was falsely marked in the others.

    Scoring those others 0 would let one speck outweigh all that was learnt.

    >>> fair_dice([(90, 100, 100), (0, 25, 0)])
    0.8
    """
    labelled = [counts for counts in scans if counts[2]]
    if not labelled:
        return None
    false = sum(predicted for _, predicted, true in scans if not true) / len(labelled)
    return fmean(2 * shared / (predicted + false + true) for shared, predicted, true in labelled)
