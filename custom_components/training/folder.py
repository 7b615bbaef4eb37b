"""Who may write to a checkpoint folder."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..errors import UserError
from ..io.atomic import PARTIAL_PREFIX
from .progress import CHECKPOINT, Progress
from .ranks import gather, rank
from .store import WEIGHTS, keep_earlier_model

logger = logging.getLogger(__name__)


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Keep other runs out of the folder. The system frees the lock when this process ends, however it ends."""
    lock = FileLock(folder / ".lock", blocking=False)
    if rank() == 0:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout as error:
            raise UserError(f"Another run is writing to {folder}. Wait for it, or choose another folder.") from error
        except OSError as error:
            raise UserError(f"Could not write to {folder}: {error.strerror}. Choose another folder.") from error
        for leftover in folder.glob(f"{PARTIAL_PREFIX}*"):
            leftover.unlink()
    try:
        gather(None)
        yield
    finally:
        lock.release()


def resumable(
    folder: Path, identity: dict[str, Any], epochs: int, *, overwrite: bool, in_place: bool
) -> Progress | None:
    """The folder's run if this command continues it, or None if a new one may start there."""
    try:
        progress = Progress.load(folder) if (folder / CHECKPOINT).exists() else None
    except UserError:
        if overwrite:
            return None
        raise
    # Fine-tuning a model into its own folder is a new round each time, unless the last one was cut short.
    if progress and progress.identity == identity and (not in_place or progress.epoch < progress.epochs == epochs):
        return progress
    if (progress or (folder / WEIGHTS).exists()) and not overwrite:
        raise UserError(
            f"{folder} holds a model from a different run{_differences(progress, identity)}. Choose another "
            "--ckpt_dir, or add --overwrite true, which keeps the old model under earlier/."
        )
    return None


def _differences(progress: Progress | None, identity: dict[str, Any]) -> str:
    if progress is None:
        return ""
    old, new = ({**run, **run["recipe"], "recipe": None} for run in (progress.identity, identity))
    changed = [name for name in new if old.get(name) != new[name]]
    return f" (other {', '.join(changed[:4])})" if changed else ""


def set_aside(folder: Path) -> None:
    """Before a new run: its model will replace the folder's, so that is copied first."""
    gather(None)  # every rank has looked at the old checkpoint
    if rank() == 0:
        if (folder / WEIGHTS).exists():
            logger.info("The earlier model is kept in %s.", keep_earlier_model(folder))
        (folder / CHECKPOINT).unlink(missing_ok=True)
