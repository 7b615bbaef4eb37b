"""The end of each epoch: validate, save the checkpoint, and publish the best model."""

import logging
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch.distributed as dist
from torch import nn

from ..io import write_json
from ..model import Recipe
from ..model.card import Card, Provenance
from ..model.store import RUN, publish, weights_digest, weights_of
from ..ranks import gather, rank, world_size
from ..versions import versions
from .engine import Trainer
from .progress import REFINEMENT, WARM_UP, Progress
from .validation import Validator

RUN_FORMAT_VERSION = 2
VALIDATIONS_PER_RUN = 40  # unless told otherwise: a whole scan costs far more than a patch of it

logger = logging.getLogger(__name__)


class Keeper:
    """The only writer of a checkpoint folder, and only on rank 0."""

    def __init__(
        self, folder: Path, recipe: Recipe, progress: Progress, val_interval: int | None, *, keeps_latest: bool = False
    ) -> None:
        self.folder, self.keeps_latest = folder, keeps_latest
        self.recipe = replace(recipe, epochs=progress.epochs)
        self.progress = progress
        self.resumed_from_epoch = progress.epoch
        self.interval = val_interval or max(1, progress.epochs // VALIDATIONS_PER_RUN)

    def attach(self, trainer: Trainer, validator: Validator, network: nn.Module) -> None:
        """Restore the trainer to where the run stands, and follow it from there. ``network`` is without any wrapper."""
        if state := self.progress.state:
            network.load_state_dict(state["network"])
            trainer.restore(state)
        trainer.end_epoch = lambda: self._end_epoch(trainer, validator, network)

    def _end_epoch(self, trainer: Trainer, validator: Validator, network: nn.Module) -> None:
        epoch, progress = trainer.state.epoch, self.progress
        for buffer in network.buffers() if world_size() > 1 else ():
            dist.broadcast(buffer, 0)  # each rank's last batch moved its own norm statistics
        weights = weights_of(network)
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise trainer.diverged()
        figures = {
            "loss": fmean(gather(fmean(trainer.losses))),
            "learning_rate": float(trainer.optimizer.param_groups[0]["lr"]),
            "seconds": trainer.state.times["EPOCH_COMPLETED"],
            "data_wait_seconds": trainer.data_wait_s,
        }
        phase = REFINEMENT if trainer.refining else WARM_UP
        progress.history.append({"epoch": epoch, "phase": phase})
        if epoch % self.interval == 0 or epoch in (1, progress.last_warm_up_epoch, progress.epochs):
            validator.run(epoch)
            dice = validator.dice
            progress.offer(phase, dice, weights, validator.score, keeps_latest=self.keeps_latest)
            figures |= {f"validation_dice_{name}": value for name, value in dice.items() if value is not None}
        progress.history[-1] |= figures
        trainer.state.metrics = {
            name: value for name, value in trainer.state.metrics.items() if not name.startswith("validation_")
        } | figures
        progress.state = {
            "network": weights,
            **trainer.saved(),
            "weights_sha256_by_rank": gather(weights_digest(weights)),
        }
        if rank() == 0:
            progress.save(self.folder)
            self.publish()
            shown = (f"{name} {value:.3f}" for name, value in figures.items() if name.startswith(("loss", "valid")))
            logger.info("\nEpoch %d of %d (%s): %s", epoch, progress.epochs, phase, ", ".join(shown).replace("_", " "))

    def publish(self) -> None:
        """Bring ``model.pt``, ``recipe.json`` and ``run.json`` up to the checkpoint. Doing it twice changes nothing."""
        progress, winner = self.progress, self.progress.winner()
        if winner:
            scores = {**_without_weights(winner), "validation_scans": len(progress.split["val"])}
            card = Card(self.recipe, Provenance(**progress.provenance), scores, weights_digest(winner["weights"]))
            publish(self.folder, winner["weights"], card)
        record = {
            "format_version": RUN_FORMAT_VERSION,
            "run": "training",
            "versions": versions(),
            "recipe": self.recipe.as_json(),
            "seed": progress.identity["seed"],
            "split": progress.split,
            "resumed_from_epoch": self.resumed_from_epoch,
            "epochs_done": progress.epoch,
            "last_warm_up_epoch": progress.last_warm_up_epoch,
            "published": winner and _without_weights(winner),
            "best_by_phase": {phase: _without_weights(best) for phase, best in progress.best.items()},
            "last_weights_sha256_by_rank": progress.state.get("weights_sha256_by_rank", []),
            "history": progress.history,
        }
        write_json(self.folder / RUN, record)

    def announce(self) -> None:
        winner = self.progress.winner()
        assert winner, "the last epoch is always offered"
        dice = ", ".join(f"{name} {value:.3f}" for name, value in winner["dice"].items() if value is not None)
        basis = f"validation Dice: {dice}" if dice else "the latest, as there was nothing to validate on"
        logger.info(
            "The model in %s is from epoch %d, of the %s phase (%s).",
            self.folder,
            winner["epoch"],
            winner["phase"],
            basis,
        )
        if winner["phase"] == WARM_UP and REFINEMENT in self.progress.best:
            logger.info(
                "The refinement phase was clearly worse: it scored %.3f.", self.progress.best[REFINEMENT]["score"]
            )


def _without_weights(best: dict[str, Any]) -> dict[str, Any]:
    return {key: best[key] for key in ("epoch", "phase", "dice")}
