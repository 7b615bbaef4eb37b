"""Whether a command continues the run in a checkpoint folder, or may start another there."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import Fault, UserError
from ..model import Recipe
from ..model.store import CHECKPOINT, WEIGHTS, keep_earlier_model
from ..ranks import gather, rank
from .progress import Progress

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Identity:
    """What makes two commands the same run. ``facts`` and the hashes of ``parts`` are named as a message names them."""

    recipe: Recipe
    facts: dict[str, Any]
    parts: dict[str, str]

    def as_json(self) -> dict[str, Any]:
        return {"recipe": self.recipe.as_json(), **self.facts, **self.parts}

    def differences(self, stored: dict[str, Any]) -> list[str]:
        """Parts are named only if no setting explains the difference."""
        recipe = Recipe.from_json(stored["recipe"])
        settings = [name for name in self.recipe.differences(recipe) if name != "parts"]
        # Earlier releases hashed only the parts that were replaced.
        parts = [
            name
            for name, digest in self.parts.items()
            if (stored[name] != digest if name in stored else (name in recipe.parts) != (name in self.recipe.parts))
        ]
        return [*(name for name, value in self.facts.items() if stored.get(name) != value), *(settings or parts)]


def resumable(folder: Path, identity: Identity, *, overwrite: bool, in_place: bool) -> Progress | None:
    """The folder's run if this command continues it, or None if a new one may start there."""
    try:
        progress = Progress.load(folder) if (folder / CHECKPOINT).exists() else None
    except UserError:
        if overwrite:
            return None
        raise
    changed = identity.differences(progress.identity) if progress else []
    # Fine-tuning a model into its own folder is a new round each time, unless the last one was cut short.
    if progress and not changed and (not in_place or progress.epoch < progress.epochs == identity.recipe.epochs):
        return progress
    if (progress or (folder / WEIGHTS).exists()) and not overwrite:
        which = f" (other {', '.join(changed[:4])})" if changed else ""
        raise UserError(
            f"{folder} holds a model from a different run{which}. Choose another --ckpt_dir, or add --overwrite true, "
            "which keeps the old model under earlier/.",
            Fault.PROTECTED,
        )
    return None


def set_aside(folder: Path) -> None:
    """Before a new run: its model will replace the folder's, so that is copied first."""
    gather(None)  # every rank has looked at the old checkpoint
    if rank() == 0:
        if (folder / WEIGHTS).exists():
            logger.info("The earlier model is kept in %s.", keep_earlier_model(folder))
        (folder / CHECKPOINT).unlink(missing_ok=True)
