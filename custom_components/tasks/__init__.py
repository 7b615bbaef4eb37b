"""All that is particular to an anatomy. A config names its task, and nothing else looks at a bundle's name."""

from collections.abc import Sequence

from .aorta import AortaTask
from .base import Task
from .generic import GenericTask
from .head import HeadTask

SHIPPED: dict[str, type[Task]] = {task.name: task for task in (HeadTask, AortaTask)}


def task_for(bundle: str, labels: Sequence[str] = ()) -> Task:
    """The task of a stored model, where no config names one."""
    return SHIPPED[bundle]() if bundle in SHIPPED else GenericTask(bundle, labels)


__all__ = ["SHIPPED", "AortaTask", "GenericTask", "HeadTask", "Task", "task_for"]
