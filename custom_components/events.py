"""An engine for MONAI's handlers to attach to, where the loop itself is ours: whole scans, shared among the ranks."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ignite.engine import Engine, Events
from monai import engines

from .ranks import choose_device, rank


class ScanEvents(engines.Evaluator):
    """One pass is an epoch, and each scan that is computed an iteration, whose output is a list of one dictionary."""

    def __init__(self, device: Any, val_handlers: Sequence[Any] = ()) -> None:
        super().__init__(choose_device(device), [], val_handlers=val_handlers, decollate=False)
        silence_ignite(self)

    @contextmanager
    def one_pass(self, scans: int, epoch: int = 1) -> Iterator[None]:
        state = self.state
        state.rank, state.epoch, state.max_epochs, state.epoch_length, state.iteration = rank(), epoch, epoch, scans, 0
        self.fire_event(Events.STARTED)
        self.fire_event(Events.EPOCH_STARTED)
        yield
        self.fire_event(Events.EPOCH_COMPLETED)
        self.fire_event(Events.COMPLETED)

    def announce(self, data: dict[str, Any]) -> None:
        self.state.iteration += 1
        self.state.batch = self.state.output = [data]
        self.fire_event(Events.ITERATION_STARTED)
        self.fire_event(Events.ITERATION_COMPLETED)
        self.state.batch = self.state.output = None


def silence_ignite(engine: Engine) -> None:
    """It would repeat each error that the command prints. Handlers that borrow the engine's logger are still heard."""
    engine.logger = logging.getLogger(f"{__name__}.engine")
    engine.logger.filters = [lambda record: record.filename != "engine.py"]
