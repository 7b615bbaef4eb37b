"""The steps from a scan to its mask and measures. The command line, Python and MONAI Label all run these same ones.

MONAI Label imports the package anew for each step, so they pass each other data and never test for a class of ours.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from monai.transforms import Transform
from torch import Tensor, nn

from ..inferers import predict
from ..io import read_scan, source_of
from ..transforms import normalise, restore_mask, to_working_grid
from .findings import describe_case
from .models import ModelFolder

Data = dict[str, Any]

SAC_SIZED_ML = 20  # a ball 34 mm across
REMOVED_WARNING = (
    "The clean-up removed {:.0f} mL that was not joined to the main vessel. If that was the aneurysm, the mask and its "
    "measures miss it: compare with --cleanup none."
)


class PrepareScand(Transform):
    """Reads ``source``, or the path in ``image``. Gives ``scan``, and ``image`` as the network takes it."""

    def __init__(self, model: ModelFolder, hu_offset: float = 0) -> None:
        self.model, self.hu_offset = model, hu_offset

    def __call__(self, data: Data) -> Data:
        recipe = self.model.card.recipe
        source = data.get("source") or source_of(Path(data["image"]))
        scan = read_scan(source, hu_offset=self.hu_offset)
        working = to_working_grid(scan, recipe)
        return data | {
            "source": source,
            "scan": scan,
            "image": normalise(working.array, recipe.window),
            "working_affine": working.affine,
            "image_meta_dict": {"spatial_shape": scan.array.shape, "original_affine": scan.affine},  # for MONAI Label
        }


class ScanInferer(Inferer):
    """Foreground probabilities by the stored recipe's strategy, averaged if ``network`` is a list of folds."""

    def __init__(self, model: ModelFolder) -> None:
        self.model = model

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        self.model.vouch_for(network)
        first, *others = network if isinstance(network, nn.ModuleList) else [network]
        recipe = self.model.card.recipe
        total = predict(inputs, first, recipe)
        for other in others:
            total += predict(inputs, other, recipe)
        return total.div_(len(others) + 1) if others else total


class RestoreMaskd(Transform):
    """Turns ``pred`` into one channel of classes on the scan's own grid, which is also given as ``mask``."""

    def __init__(self, model: ModelFolder) -> None:
        self.model = model

    def __call__(self, data: Data) -> Data:
        probabilities, affine, recipe = data["pred"], data["working_affine"], self.model.card.recipe
        mask = restore_mask(probabilities, affine, data["scan"], recipe.cleanup, recipe.min_confidence)
        found_mm3 = sum(int(torch.count_nonzero(one > 0.5)) for one in probabilities) * abs(np.linalg.det(affine))
        removed_ml = (found_mm3 - np.count_nonzero(mask.array) * mask.voxel_mm3) / 1000
        warnings = [REMOVED_WARNING.format(removed_ml)] if removed_ml > SAC_SIZED_ML else []
        return data | {"mask": mask, "pred": torch.from_numpy(mask.array)[None], "warnings": warnings}


class MeasureMaskd(Transform):
    """Measures ``pred``. Gives ``case_result`` for the report, and ``result``, which MONAI Label returns as JSON."""

    def __init__(self, model: ModelFolder, z_range_mm: Sequence[float] | None = None) -> None:
        self.model, self.z_range_mm = model, z_range_mm

    def __call__(self, data: Data) -> Data:
        card = self.model.card
        result = describe_case(
            data["source"].name,
            card.recipe.bundle,
            replace(data["mask"], array=data["pred"][0].numpy()),  # a user's own step may have changed pred
            data["scan"],
            model=card.describe(),
            warnings=[*card.warnings, *data.get("warnings", ())],
            z_range_mm=self.z_range_mm,
        )
        return data | {"case_result": result, "result": result.as_json()}


def run_steps(
    data: Data, preprocessing: Sequence[Any], inferer: Inferer, network: Any, postprocessing: Sequence[Any]
) -> Data:
    for step in preprocessing:
        data = step(data)
    started = time.perf_counter()
    data["pred"] = inferer(data.pop("image")[None], network)[0]
    data["inference_seconds"] = round(time.perf_counter() - started, 3)
    for step in postprocessing:
        data = step(data)
    return data
