"""Running one scan through a config's preprocessing, inferer and postprocessing."""

import time
from collections.abc import Callable
from typing import Any

from monai.data import MetaTensor
from monai.transforms import Compose
from torch import nn

from ..errors import Fault, UserError
from ..inferers import infer
from ..transforms import MeasureMaskd
from ..transforms.steps import Data

Step = Callable[[Data], Data]


def steps_of(pipeline: Any) -> list[Step]:
    """Compose would bury a refusal under its own error."""
    parts = pipeline.transforms if type(pipeline) is Compose else pipeline
    if isinstance(parts, list | tuple):
        return [step for part in parts for step in steps_of(part)]
    return [] if pipeline is None else [pipeline]


def run_steps(
    data: Data,
    preprocessing: Any,
    inferer: Callable[..., Any],
    networks: list[nn.Module],
    postprocessing: Any,
    read: Callable[[], Any],
) -> Data:
    """``read`` gives the scan if preprocessing has not. Measuring comes last, even if a step was added after it."""
    for step in steps_of(preprocessing):
        data = step(data)
    if not isinstance(data["image"], MetaTensor):
        raise UserError(
            "preprocessing must leave image as a MetaTensor, which knows its place in the world.", Fault.SETTING
        )
    started = time.perf_counter()
    data["pred"] = MetaTensor(infer(data["image"], inferer, networks), data["image"].affine)
    data["inference_seconds"] = round(time.perf_counter() - started, 3)
    data["scan"] = data.get("scan") or read()
    for step in sorted(steps_of(postprocessing), key=lambda step: isinstance(step, MeasureMaskd)):
        data = step(data)
    return data
