"""The training engine."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events
from monai import engines
from monai.handlers import CheckpointLoader
from monai.inferers import Inferer, SimpleInferer
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from ..errors import UserError
from ..networks.baselines import BASELINES
from .objective import Objective, decays_by
from .optimizers import build_optimizer
from .patches import Patches
from .ranks import choose_device, gather, world_size

NORM_MEMORY_STEPS = 60
MAX_GRADIENT_NORM = 12.0  # a guard against single wild steps; ordinary gradients stay well below it


class Trainer(engines.Trainer):
    """MONAI's ignite trainer, given its network and data only by ``prepare``: both depend on what is on disk.

    Args:
        amp: mixed precision. None is float16 on CUDA and off on the CPU; True is bfloat16 on the CPU too.
        workers: processes that load patches. None is 4 on CUDA and none on the CPU, whose cores are busy.
    """

    def __init__(
        self,
        device: Any,
        max_epochs: int,
        *,
        inferer: Inferer | None = None,
        train_handlers: Sequence[Any] = (),
        amp: bool | None = None,
        workers: int | None = None,
    ) -> None:
        # MONAI Label asks for fine-tuning by adding a loader, which would take weights without their recipe.
        loaders = [handler for handler in train_handlers if isinstance(handler, CheckpointLoader)]
        self.continues_from = Path(loaders[0].load_path) if loaders else None
        handlers = [handler for handler in train_handlers if handler not in loaders]
        super().__init__(choose_device(device), max_epochs, [], handlers=handlers, decollate=False)
        self.logger = logging.getLogger(f"{__name__}.ignite")
        self.logger.setLevel(logging.CRITICAL)  # it would repeat each error that the command already prints
        on_cuda = self.state.device.type == "cuda"
        self.inferer = inferer or SimpleInferer()
        self.mixed_precision = on_cuda if amp is None else amp
        self.workers = 4 * on_cuda if workers is None else workers
        self.loss_scaler = torch.amp.GradScaler("cuda", enabled=on_cuda and self.mixed_precision)
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)

    def prepare(self, network: nn.Module, patches: Patches, *, epochs_done: int, last_warm_up_epoch: int) -> None:
        recipe, device = patches.recipe, self.state.device
        if self.mixed_precision and device.type == "cpu" and recipe.network_name in BASELINES:
            raise UserError("On the CPU, --amp true is safe only for MTMU and CACUNet. Leave it out for a baseline.")
        self.network = network.to(device)
        self.norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm3d)]
        self.objective = Objective(self.network, recipe)
        self.last_warm_up_epoch = last_warm_up_epoch
        self.step_module: nn.Module = self.objective
        if world_size() > 1:
            unused = recipe.network_name == "UNETR"  # MONAI builds layers for it that it never calls
            self.step_module = DistributedDataParallel(self.objective, find_unused_parameters=unused)
        self.optimizer = build_optimizer(self.network, recipe)
        self.data_loader = DataLoader(
            patches,
            batch_sampler=patches.batches(range(epochs_done + 1, recipe.epochs + 1)),
            num_workers=self.workers,
            pin_memory=device.type == "cuda",
            generator=torch.Generator(),  # or starting a loader would draw from the state that a resume restored
        )
        self.state.max_epochs = recipe.epochs
        self.state.epoch_length = patches.steps_per_epoch
        self.state.epoch = epochs_done
        self.state.iteration = epochs_done * patches.steps_per_epoch
        self.earlier_steps = int(self.norms[0].num_batches_tracked or 0) if self.norms else 0  # a pretrained model's

    def _start_epoch(self) -> None:
        recipe, epoch = self.objective.recipe, self.state.epoch
        self.objective.schedule(epoch, refining=epoch > self.last_warm_up_epoch)
        for group in self.optimizer.param_groups:
            group["lr"] = recipe.learning_rate * recipe.lr_decay ** decays_by(recipe, epoch)
        self.step_module.train()
        self.losses: list[float] = []
        self.data_wait_s = 0.0
        self._idle_since = time.perf_counter()

    def _iteration(self, engine: Any, batchdata: dict[str, Tensor]) -> dict[str, float]:
        self.data_wait_s += time.perf_counter() - self._idle_since
        device = self.state.device
        image, *rest = (batchdata[key].to(device, non_blocking=True) for key in ("image", "label", "corner", "spacing"))
        # Batches are small, so the norms' statistics need a longer memory than torch's, once there is one to have.
        for norm in self.norms:
            norm.momentum = max(1 / NORM_MEMORY_STEPS, 3 / (3 + self.earlier_steps + self.state.iteration))
        self.optimizer.zero_grad()
        with torch.autocast(device.type, enabled=self.mixed_precision):
            loss = self.inferer(image, self.step_module, *rest)
        if not all(gather(bool(loss.isfinite()))):
            raise self.diverged()
        self.loss_scaler.scale(loss).backward()
        self.loss_scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        self.loss_scaler.step(self.optimizer)
        self.loss_scaler.update()
        self.losses.append(loss.item())
        self._idle_since = time.perf_counter()
        return {"loss": self.losses[-1]}

    def diverged(self) -> UserError:
        return UserError(
            f"Training stopped in epoch {self.state.epoch}: the loss or the weights are not finite. Any model saved "
            "before is kept. Train into another --ckpt_dir with a lower --learning_rate, or with --amp false."
        )
