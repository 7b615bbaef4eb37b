"""What shows a training run's progress."""

from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events

from ..ranks import progress, rank


class ProgressBar:
    """One bar over all the steps of the run."""

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._open)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._advance)
        engine.add_event_handler(Events.COMPLETED, lambda: self.bar.close())

    def _open(self, engine: Any) -> None:
        state = engine.state
        self.bar = progress(
            None, "Training", "step", total=state.max_epochs * state.epoch_length, initial=state.iteration
        )

    def _advance(self, engine: Any) -> None:
        self.bar.set_postfix(epoch=engine.state.epoch, loss=f"{engine.state.output[0]['loss']:.3f}", refresh=False)
        self.bar.update()


class TensorBoardLog:
    """Each epoch's figures. Unlike MONAI's handler, it writes nothing until a run starts, and only on rank 0."""

    def __init__(self, log_dir: Path | str) -> None:
        self.folder = Path(log_dir)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._open)

    def _open(self, engine: Engine) -> None:
        if rank() == 0:
            from torch.utils.tensorboard import SummaryWriter

            # purge_step hides the epochs that a killed or replaced run logged beyond this point.
            self.writer = SummaryWriter(str(self.folder), purge_step=engine.state.epoch + 1)
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._write)
            engine.add_event_handler(Events.COMPLETED, self.writer.close)

    def _write(self, engine: Engine) -> None:
        for name, value in engine.state.metrics.items():
            self.writer.add_scalar(name, value, engine.state.epoch)
        self.writer.flush()
