"""Scoring a network during training: whole scans, inferred and cleaned as in use, but on the working grid."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from ignite.metrics import Metric
from torch import nn

from ..errors import Fault, UserError
from ..events import ScanEvents
from ..inferers import infer
from ..io.labels.partial import as_drawn, comparable
from ..model import Recipe
from ..ranks import gather, shared_map
from ..transforms.steps import foreground_probabilities
from ..transforms.working_grid import classify, normalise
from .cache import CachedCase

Counts = tuple[int, int, int]  # of voxels: shared, predicted and true


class MeanLabelDice(Metric):
    """The mean of ``fair_dice`` over the ``labels`` foreground classes, or 0 if no scan has any."""

    def __init__(self, labels: int) -> None:
        self.labels = labels
        super().__init__()

    def reset(self) -> None:
        self.scans: list[list[Counts]] = []

    def update(self, output: Sequence[dict[str, Any]]) -> None:
        for scan in output:
            predicted, true = scan["pred"].numpy(), scan["label"].numpy()
            pairs = ((predicted == value, true == value) for value in range(1, self.labels + 1))
            self.scans.append([(int((a & b).sum()), int(a.sum()), int(b.sum())) for a, b in pairs])

    def by_label(self) -> list[float | None]:
        scans = [scan for share in gather(self.scans) for scan in share]
        return [fair_dice([scan[index] for scan in scans]) for index in range(self.labels)]

    def compute(self) -> float:
        scored = [dice for dice in self.by_label() if dice is not None]
        return fmean(scored) if scored else 0.0


class Validator(ScanEvents):
    """Metrics and handlers see each scan's ``image``, and its ``pred`` and ``label`` as one channel of classes.

    Args:
        key_val_metric: one ignite metric by its name. The epoch in which it is highest is the best.
    """

    def __init__(
        self,
        device: Any,
        network: nn.Module,
        inferer: Callable[..., Any],
        recipe: Recipe,
        key_val_metric: dict[str, Metric],
        val_handlers: Sequence[Any] = (),
    ) -> None:
        super().__init__(device)
        metrics = list(key_val_metric.values()) if isinstance(key_val_metric, dict) else []
        if len(metrics) != 1 or not isinstance(metrics[0], Metric):
            raise UserError("validate#key_metric must be a dictionary of one ignite metric by its name.", Fault.SETTING)
        self.network, self.inferer, self.recipe = network, inferer, recipe
        self.cases: Sequence[CachedCase] = ()
        self.dice: dict[str, float | None] = dict.fromkeys(recipe.labels)
        self.score: float | None = None
        self._label_dice = MeanLabelDice(len(recipe.labels))
        self.state.key_metric_name = name = next(iter(key_val_metric))
        # The figures come first, so that every handler sees them.
        metrics[0].attach(self, name)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._conclude)
        for handler in val_handlers:
            handler.attach(self)

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        """Leaves the key metric in ``score``, and each label's Dice in ``dice``: None for a label that no scan has."""
        if not self.cases:
            return
        self.network.eval()
        self._label_dice.reset()
        with self.one_pass(len(self.cases), global_epoch):
            shared_map(self._segment, self.cases)

    def _conclude(self) -> None:
        state: Any = self.state
        self.dice = dict(zip(self.recipe.labels, self._label_dice.by_label(), strict=True))
        state.metrics |= {f"validation_dice_{name}": value for name, value in self.dice.items() if value is not None}
        score = float(state.metrics[state.key_metric_name])
        self.score = -math.inf if math.isnan(score) else score
        if self.score > state.best_metric:
            state.best_metric, state.best_metric_epoch = self.score, state.epoch

    def _segment(self, case: CachedCase) -> None:
        scan, label = case.volumes()
        image, labels = normalise(scan.array, self.recipe.window), len(self.recipe.labels)
        probabilities = foreground_probabilities(infer(image, self.inferer, [self.network]), labels)
        predicted, true = np.zeros(label.array.shape, np.uint8), np.array(label.array)
        if classes := classify(probabilities, scan.affine, self.recipe.cleanup, self.recipe.min_confidence).classes:
            start = np.linalg.solve(scan.affine, classes.affine[:, 3])[:3].round().astype(int)
            predicted[tuple(map(slice, start, start + classes.array.shape))] = classes.array
        # An outer wall is scored as the first label, so that such a data set can still choose its epoch.
        predicted, true = comparable(predicted, true), as_drawn(true)
        output = {"image": image, "pred": torch.from_numpy(predicted)[None], "label": torch.from_numpy(true)[None]}
        self._label_dice.update([output])
        self.announce(output)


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
