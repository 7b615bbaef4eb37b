"""Where a training run stands: all that it needs to continue, and which of its weights to publish."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from ..errors import Fault, UserError
from ..model.migrations import require_format, upgraded_identity
from ..model.store import CHECKPOINT, Weights, load_tensors, save_tensors

FORMAT_VERSION = 4
WARM_UP, REFINEMENT = "warm-up", "refinement"
CLEARLY_WORSE = 0.02  # Dice; less than this between the phases is within a small validation set's noise


@dataclass
class Progress:
    """Plain data and tensors only, so that it loads with ``weights_only=True``."""

    identity: dict[str, Any]  # what makes two commands the same run
    provenance: dict[str, Any]
    split: dict[str, list[str]]
    epochs: int
    last_warm_up_epoch: int
    history: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, dict[str, Any]] = field(default_factory=dict)  # by phase
    state: dict[str, Any] = field(default_factory=dict)  # network, optimiser, loss scaler and random state

    @property
    def epoch(self) -> int:
        return len(self.history)

    def extend_to(self, epochs: int, last_warm_up_epoch: int) -> None:
        self.epochs = max(epochs, self.epoch)
        # Once the loss has changed phase, a longer run does not take it back to the first.
        if not any(entry["phase"] == REFINEMENT for entry in self.history):
            self.last_warm_up_epoch = max(last_warm_up_epoch, self.epoch)

    def offer(
        self,
        phase: str,
        dice: dict[str, float | None],
        weights: Weights,
        score: float | None = None,
        *,
        keeps_latest: bool = False,
    ) -> None:
        """Keep the weights if they are the phase's best, by ``score`` or else by Dice. With no Dice, the latest are."""
        scored = [value for value in dice.values() if value is not None]
        if score is None or not scored:
            score = fmean(scored) if scored else 1.0
        if keeps_latest or phase not in self.best or score >= self.best[phase]["score"]:
            self.best[phase] = {"score": score, "dice": dice, "epoch": self.epoch, "phase": phase, "weights": weights}

    def winner(self) -> dict[str, Any] | None:
        first, last = self.best.get(WARM_UP), self.best.get(REFINEMENT)
        return first if first and (not last or last["score"] < first["score"] - CLEARLY_WORSE) else last

    def save(self, folder: Path) -> None:
        save_tensors(folder / CHECKPOINT, {"format_version": FORMAT_VERSION, **vars(self)})

    @classmethod
    def load(cls, folder: Path) -> "Progress":
        content = load_tensors(folder / CHECKPOINT)
        try:
            require_format(version := content.pop("format_version", None), FORMAT_VERSION)
            content["identity"] = upgraded_identity(content["identity"], version)
            return cls(**content)
        except (UserError, KeyError, TypeError) as error:
            raise UserError(f"{folder / CHECKPOINT} cannot be continued: {error}", Fault.MODEL) from error
