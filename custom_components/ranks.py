"""Sharing work among the processes that torchrun starts. With one process, each function does the obvious."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from tqdm import tqdm

from .errors import Fault, UserError

PATIENCE = timedelta(hours=48)  # ranks finish their shares of a cohort far apart
Item = TypeVar("Item")
Result = TypeVar("Result")


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def choose_device(requested: Any) -> torch.device:
    """The device asked for, or under torchrun this process's own GPU."""
    try:
        device = torch.device(requested)
    except (RuntimeError, TypeError) as error:
        raise UserError(f"--device is cpu, cuda or cuda:N, but got {requested!r}.", Fault.SETTING) from error
    if device.type == "cuda" and "LOCAL_RANK" in os.environ:
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    if device.type != "cpu" and (device.type != "cuda" or (device.index or 0) >= torch.cuda.device_count()):
        raise UserError(f"There is no device {device} that this can run on. Use --device cpu.", Fault.SETTING)
    return device


@contextmanager
def process_group(device: torch.device, *, required: bool = False) -> Iterator[None]:
    """Join the other processes, if torchrun started any."""
    if required and "WORLD_SIZE" not in os.environ:
        raise UserError(
            "The multi_gpu configs run under torchrun: torchrun --nproc_per_node N -m monai.bundle run ...",
            Fault.SETTING,
        )
    if dist.is_initialized() or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    yield
    gather(None)  # torchrun ends every process when one exits with an error, so none leaves before the writer is done
    dist.destroy_process_group()


@contextmanager
def first_only(context: AbstractContextManager[Any]) -> Iterator[None]:
    """Only the first rank enters ``context``, and the others wait until it has."""
    with context if rank() == 0 else nullcontext():
        gather(None)
        yield


def gather(value: Result) -> list[Result]:
    """Every rank's value, on every rank."""
    if world_size() == 1:
        return [value]
    values: list[Any] = [None] * world_size()
    dist.all_gather_object(values, value)
    return values


def progress(items: Iterable[Item] | None, description: str, unit: str = "scan", **options: Any) -> Any:
    return tqdm(items, desc=description, unit=unit, disable=rank() > 0, mininterval=1, **options)


def shared_map(work: Callable[[Item], Result], items: Sequence[Item], description: str | None = None) -> list[Result]:
    """``work`` on each item exactly once among the ranks. Every rank gets all the results, in the items' order."""
    return shared(lambda own: map(work, own), items, description)


def shared(
    results_of: Callable[[Sequence[Item]], Iterable[Result]], items: Sequence[Item], description: str | None = None
) -> list[Result]:
    """The same, for work that takes a rank's whole share."""
    own = items[rank() :: world_size()]
    shares = gather(list(progress(results_of(own), description, total=len(own)) if description else results_of(own)))
    return [shares[index % world_size()][index // world_size()] for index in range(len(items))]
