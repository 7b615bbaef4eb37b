"""Segmenting one scan from Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from ..inferers import ScanInferer
from ..io import Volume
from ..io.points import point
from ..model import StoredModel
from ..runtime.pipeline import run_steps
from ..runtime.ranks import choose_device
from ..tasks import task_for
from ..transforms import LoadScand, MeasureMaskd, RestoreMaskd, ReviewMaskd, ToWorkingGridd
from ..transforms.steps import Data, mask_of


def segment(
    scan: Path | str,
    ckpt_dir: Path | str,
    *,
    device: Any = "cpu",
    hu_offset: float = 0,
    points: Sequence[tuple[str, Sequence[float]]] = (),
    network: nn.Module | None = None,
) -> tuple[Volume, dict[str, Any]]:
    """One scan's mask, on its own grid, and the content of its ``measurements.json``. Nothing is written.

    Args:
        points: each a kind and a place in RAS mm, such as ``("aneurysm", (r, a, s))``.
        network: for a model of your own class, an instance to take its weights.
    """
    model = StoredModel(ckpt_dir)
    networks = [member.to(choose_device(device)) for member in model.load(network)]
    recipe = model.card.recipe
    task = task_for(recipe.bundle, recipe.labels)
    given = [point(kind, place, task.point_kinds, "points") for kind, place in points]
    preprocessing = [LoadScand(hu_offset), ToWorkingGridd(recipe.spacing, recipe.window, recipe.crop, task.shown)]
    inferer = ScanInferer(
        task.label_count, recipe.patch_size, recipe.overlap, recipe.strategy, recipe.box_size, task.repeats_end_slices
    )
    postprocessing = [
        RestoreMaskd(task.label_count, recipe.cleanup, recipe.min_confidence),
        ReviewMaskd(task.review),
        MeasureMaskd(task.describe, model.origin),
    ]
    data: Data = {"image": scan, "points": given}
    data = run_steps(data, preprocessing, inferer, networks, postprocessing, lambda: None, recipe.patch_size)
    return mask_of(data), data["result"]
