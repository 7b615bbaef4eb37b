"""Segmenting one scan from Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from ..io import Volume
from ..io.points import point
from ..model import StoredModel
from ..model.pipeline import Pipeline
from ..tasks import task_for
from ..transforms.steps import mask_of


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
    task = task_for(model.card.recipe.bundle, model.card.recipe.labels)
    given = [point(kind, place, task.point_kinds, "points") for kind, place in points]
    pipeline = Pipeline.of(model, task, device=device, hu_offset=hu_offset, network=network)
    data = pipeline.run({"image": scan, "points": given})
    return mask_of(data), data["result"]
