"""Running one scan through a config's preprocessing, inferer and postprocessing."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from monai.data import MetaTensor
from monai.transforms import Compose
from torch import nn

from ..errors import Fault, UserError
from ..inferers import infer
from ..transforms import MeasureMaskd
from ..transforms.steps import Data
from .pointing import follow_points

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
    patch_size: Sequence[int] = (),
) -> Data:
    """``read`` gives the scan if preprocessing has not. ``patch_size`` is needed to outline a lesion at a point."""
    data = automatic_steps(data, preprocessing, inferer, networks, postprocessing, read)
    return final_steps(data, networks, postprocessing, patch_size)


def automatic_steps(
    data: Data,
    preprocessing: Any,
    inferer: Callable[..., Any],
    networks: list[nn.Module],
    postprocessing: Any,
    read: Callable[[], Any],
) -> Data:
    """The slow part, up to the mask that the model makes by itself."""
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
    for step in steps_of(postprocessing):
        data = data if is_measuring(step) else step(data)
    return data


def final_steps(data: Data, networks: list[nn.Module], postprocessing: Any, patch_size: Sequence[int]) -> Data:
    """Points and measuring come last, so that no step of the user's undoes the one or escapes the other."""
    return measured(follow_points(data, networks, patch_size), postprocessing)


def measured(data: Data, postprocessing: Any) -> Data:
    for step in filter(is_measuring, steps_of(postprocessing)):
        data = step(data)
    return data


def is_measuring(step: Step) -> bool:
    """By name, as MONAI Label builds the steps from a packed bundle's own copy of the package."""
    return any(kind.__name__ == MeasureMaskd.__name__ for kind in type(step).__mro__)
