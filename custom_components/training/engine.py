"""The training engine."""

import logging
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from ignite.engine import Events
from monai import engines
from monai.handlers import CheckpointLoader, LrScheduleHandler
from monai.inferers import Inferer
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import ReduceLROnPlateau
from torch.utils.data import DataLoader

from ..errors import Fault, UserError
from ..events import silence_ignite
from ..losses.calling import Loss, start_epoch, takes_heads
from ..networks import MTMU, CACUNet
from ..ranks import choose_device, gather, rank, world_size
from .objective import Objective
from .patches import Patches
from .precision import half_type
from .progress import Progress
from .shared_memory import reporting_exhaustion, workers_that_fit

NORM_MEMORY_STEPS = 60
MAX_GRADIENT_NORM = 12.0  # a guard against single wild steps; ordinary gradients stay well below it
SET_BY_THE_TRAINER = ("dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "drop_last", "generator")

logger = logging.getLogger(__name__)


class Trainer(engines.Trainer):
    """MONAI's ignite trainer, given its data only by ``prepare``, as that depends on what is on disk.

    Handlers see ``[{"loss": ...}]`` as each iteration's output, and each epoch's figures as its metrics.

    Args:
        lr_scheduler: stepped once an epoch.
        amp: mixed precision. None is on for CUDA and off for the CPU.
        train_data_loader: a loader that still lacks its patches and their batches. Where its ``num_workers`` is None,
            there are 4 on CUDA and none on the CPU, whose cores are busy.
    """

    def __init__(
        self,
        device: Any,
        max_epochs: int,
        network: nn.Module,
        loss_function: Loss,
        optimizer: torch.optim.Optimizer,
        lr_scheduler: Any = None,
        *,
        inferer: Inferer | None = None,
        train_handlers: Sequence[Any] = (),
        amp: bool | None = None,
        train_data_loader: Callable[..., DataLoader] = DataLoader,
    ) -> None:
        super().__init__(choose_device(device), max_epochs, [], decollate=False)
        silence_ignite(self)
        self.network = network.module if isinstance(network, DistributedDataParallel) else network
        self.loss_function, self.optimizer, self.lr_scheduler = loss_function, optimizer, lr_scheduler
        self.inferer = inferer
        self.half_type = half_type(self.state.device, amp)
        self.make_loader, self.loader_options = train_data_loader, getattr(train_data_loader, "keywords", {})
        if not callable(train_data_loader) or self.loader_options.keys() & SET_BY_THE_TRAINER:
            raise UserError(
                f'train#dataloader needs "_mode_": "callable", and takes none of {", ".join(SET_BY_THE_TRAINER)}. The '
                "trainer draws the batches itself, of --batch_size patches, so that a run can continue.",
                Fault.SETTING,
            )
        self.asked_to_load: Path | None = None
        self.loss_scaler = torch.amp.GradScaler(self.state.device.type, enabled=self.half_type == torch.float16)
        self.end_epoch: Callable[[], None] = lambda: None
        # Ours come first, so that every other handler sees this epoch's rate and figures.
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        self.add_event_handler(Events.EPOCH_COMPLETED, lambda: self.end_epoch())
        for handler in train_handlers:
            if isinstance(handler, CheckpointLoader):  # attached, it would undo the progress of a continued run
                self.asked_to_load = Path(handler.load_path).parent
            elif not (isinstance(handler, LrScheduleHandler) and handler.lr_scheduler is lr_scheduler):
                handler.attach(self)
            elif not handler.epoch_level:
                raise UserError("lr_scheduler is stepped once an epoch, so that a run can continue.", Fault.SETTING)

    def last_warm_up_epoch(self, epochs: int) -> int:
        """A loss with two phases changes after this one."""
        return getattr(self.loss_function, "last_warm_up_epoch", lambda epochs: epochs)(epochs)

    def prepare(self, patches: Patches, progress: Progress) -> None:
        """Take the data, and restore all else to where ``progress`` stands."""
        device, is_ours = self.state.device, isinstance(self.network, MTMU | CACUNet)
        if self.half_type and device.type == "cpu" and not is_ours:
            raise UserError(
                "On the CPU, --amp true is safe only for MTMU and CACUNet. Leave it out for others.", Fault.SETTING
            )
        self.progress, self.epochs_scheduled, self.fixed_norms = progress, 0, patches.recipe.fixed_norms
        self.objective = Objective(self.network, self.loss_function, patches.recipe.box_size, self.inferer).to(device)
        self.norms = [module for module in self.network.modules() if isinstance(module, nn.BatchNorm3d)]
        self.earlier_steps = int(self.norms[0].num_batches_tracked or 0) if self.norms else 0  # a pretrained model's
        self.step_module: nn.Module = self.objective
        if world_size() > 1:
            uses_all = is_ours and takes_heads(self.loss_function)
            self.step_module = DistributedDataParallel(self.objective, find_unused_parameters=not uses_all)
        workers = self.loader_options.get("num_workers")
        self.data_loader = self.make_loader(
            patches,
            batch_sampler=patches.batches(range(progress.epoch + 1, progress.epochs + 1)),
            num_workers=workers_that_fit(4 * (device.type == "cuda") if workers is None else workers, patches.recipe),
            pin_memory=self.loader_options.get("pin_memory", device.type == "cuda"),
            generator=torch.Generator(),  # or starting a loader would draw from the state that a resume restored
        )
        self.state.rank, self.state.max_epochs, self.state.epoch = rank(), progress.epochs, progress.epoch
        self.state.epoch_length = patches.steps_per_epoch
        self.state.iteration = progress.epoch * patches.steps_per_epoch

    def run(self) -> None:  # type: ignore[override]
        with reporting_exhaustion():
            super().run()

    def restore(self, saved: dict[str, Any]) -> None:
        """The rates are not restored but scheduled again from the start, as the run may have been made longer."""
        groups = self.optimizer.state_dict()["param_groups"]
        self.optimizer.load_state_dict({"state": saved["optimizer"]["state"], "param_groups": groups})
        if saved["loss_scaler"] and self.loss_scaler.is_enabled():
            self.loss_scaler.load_state_dict(saved["loss_scaler"])
        torch.set_rng_state(saved["random"])

    def saved(self) -> dict[str, Any]:
        optimizer = {"state": self.optimizer.state_dict()["state"]}
        return {"optimizer": optimizer, "loss_scaler": self.loss_scaler.state_dict(), "random": torch.get_rng_state()}

    def _start_epoch(self) -> None:
        self.refining = self.state.epoch > self.progress.last_warm_up_epoch
        start_epoch(self.loss_function, self.state.epoch, refining=self.refining)
        for figures in self.progress.history[self.epochs_scheduled :]:
            self._step_schedule(figures)
        self.epochs_scheduled = self.progress.epoch
        self.step_module.train()
        for norm in self.norms:
            norm.train(not self.fixed_norms)
        self.losses: list[float] = []
        self.data_wait_s = 0.0
        self._idle_since = time.perf_counter()

    def _step_schedule(self, figures: dict[str, Any]) -> None:
        if isinstance(self.lr_scheduler, ReduceLROnPlateau):
            dice = [value for name, value in figures.items() if name.startswith("validation_dice_")]
            if self.lr_scheduler.mode == "min" or dice:
                self.lr_scheduler.step(figures["loss"] if self.lr_scheduler.mode == "min" else fmean(dice))
        elif self.lr_scheduler is not None:
            with warnings.catch_warnings(
                action="ignore", category=UserWarning
            ):  # a resumed optimiser has not stepped yet
                self.lr_scheduler.step()

    def _iteration(self, engine: Any, batchdata: dict[str, Tensor]) -> Any:
        self.data_wait_s += time.perf_counter() - self._idle_since
        batch = [
            batchdata[key].to(self.state.device, non_blocking=True) for key in ("image", "label", "corner", "spacing")
        ]
        # Batches are small, so the norms' statistics need a longer memory than torch's, once there is one to have.
        for norm in self.norms:
            norm.momentum = max(1 / NORM_MEMORY_STEPS, 3 / (3 + self.earlier_steps + self.state.iteration))
        self.optimizer.zero_grad()
        loss = self._finite_loss(batch)
        self.loss_scaler.scale(loss).backward()
        self.loss_scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        self.loss_scaler.step(self.optimizer)
        self.loss_scaler.update()
        self.losses.append(loss.item())
        self._idle_since = time.perf_counter()
        return [{"loss": self.losses[-1]}]

    def _finite_loss(self, batch: list[Tensor]) -> Tensor:
        may_overflow = self.half_type == torch.float16
        before = [(buffer, buffer.clone()) for buffer in self.network.buffers()] if may_overflow else []
        with torch.autocast(self.state.device.type, self.half_type, enabled=self.half_type is not None):
            loss = self.step_module(*batch)
        if all(gather(bool(loss.isfinite()))):
            return loss
        if not may_overflow:
            raise self.diverged()
        logger.info("The network overflows float16, so training goes on in float32.")
        loss.backward()  # the ranks expect one for each forward pass
        self.optimizer.zero_grad()
        for buffer, value in before:
            buffer.copy_(value)
        self.half_type = None
        return self._finite_loss(batch)

    def diverged(self) -> UserError:
        return UserError(
            f"Training stopped in epoch {self.state.epoch}: the loss or the weights are not finite. Any model saved "
            "before is kept. Train into another --ckpt_dir with a lower --learning_rate.",
            Fault.DIVERGED,
        )
