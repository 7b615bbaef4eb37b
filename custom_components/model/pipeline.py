"""Running one scan through a config's preprocessing, inferer and postprocessing."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from monai.data import MetaTensor
from monai.transforms import Compose
from torch import nn

from ..errors import Fault, Notice, UserError
from ..inferers import ScanInferer, infer
from ..ranks import choose_device
from ..tasks import Task
from ..transforms import CheckMaskd, LoadScand, MeasureMaskd, RestoreMaskd, ToWorkingGridd
from ..transforms.steps import Data
from . import StoredModel
from .pointing import follow_points
from .recipe import Recipe

Step = Callable[[Data], Data]


def steps_of(pipeline: Any) -> list[Step]:
    """Compose would bury a refusal under its own error."""
    steps = pipeline.transforms if type(pipeline) is Compose else pipeline
    if isinstance(steps, list | tuple):
        return [step for nested in steps for step in steps_of(nested)]
    return [] if pipeline is None else [pipeline]


@dataclass(frozen=True)
class Pipeline:
    """``patch_size`` is needed to outline a lesion at a point. ``warnings`` are true of all that the model makes."""

    preprocessing: Any
    inferer: Callable[..., Any]
    networks: list[nn.Module]
    postprocessing: Any
    patch_size: Sequence[int] = ()
    warnings: Sequence[Notice] = ()

    @classmethod
    def of(
        cls,
        model: StoredModel,
        task: Task,
        *,
        device: Any = "cpu",
        hu_offset: float = 0,
        network: nn.Module | None = None,
    ) -> "Pipeline":
        """The steps that the bundle's own inference config names, for where no config is being read."""
        networks = [member.to(choose_device(device)) for member in model.load(network)]
        pipeline = cls.of_recipe(model.card.recipe, task, networks, hu_offset)
        postprocessing = [*pipeline.postprocessing, MeasureMaskd(task.describe, model.origin)]
        return replace(pipeline, postprocessing=postprocessing, warnings=model.card.warnings)

    @classmethod
    def of_recipe(cls, recipe: Recipe, task: Task, networks: list[nn.Module], hu_offset: float = 0) -> "Pipeline":
        """The same steps up to the mask, for networks that need not be stored."""
        labels = task.label_count
        return cls(
            [LoadScand(hu_offset), ToWorkingGridd(recipe.spacing, recipe.window, recipe.crop, task.inference_region)],
            ScanInferer(
                labels, recipe.patch_size, recipe.overlap, recipe.strategy, recipe.box_size, task.repeats_end_slices
            ),
            networks,
            [RestoreMaskd(labels, recipe.cleanup, recipe.min_confidence), CheckMaskd(task.check_mask)],
            recipe.patch_size,
        )

    def run(self, data: Data) -> Data:
        return self.finish(self.segment(self.prepare(data)))

    def prepare(self, data: Data, read: Callable[[], Any] = lambda: None) -> Data:
        """``read`` gives the scan if preprocessing has not."""
        for step in steps_of(self.preprocessing):
            data = step(data)
        if not isinstance(data["image"], MetaTensor):
            raise UserError(
                "preprocessing must leave image as a MetaTensor, which knows its place in the world.", Fault.SETTING
            )
        return data | {"scan": data.get("scan") or read()}

    def segment(self, data: Data) -> Data:
        """The slow part, up to the mask that the model makes by itself."""
        started = time.perf_counter()
        pred = MetaTensor(infer(data["image"], self.inferer, self.networks), data["image"].affine)
        data = data | {"pred": pred, "inference_seconds": round(time.perf_counter() - started, 3)}
        del pred  # the probabilities of a long scan take gigabytes, and the next step replaces them
        for step in steps_of(self.postprocessing):
            data = data if is_measuring(step) else step(data)
        return data

    def finish(self, data: Data) -> Data:
        """Points and measuring come last, so that no step of the user's undoes the one or escapes the other."""
        return measured(follow_points(data, self.networks, self.patch_size), self.postprocessing)


def measured(data: Data, postprocessing: Any) -> Data:
    for step in filter(is_measuring, steps_of(postprocessing)):
        data = step(data)
    return data


def is_measuring(step: Step) -> bool:
    """By name, as MONAI Label builds the steps from a packed bundle's own copy of the package."""
    return any(kind.__name__ == MeasureMaskd.__name__ for kind in type(step).__mro__)
