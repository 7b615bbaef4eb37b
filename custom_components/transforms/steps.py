"""The steps from a file to its mask and measures. The command line, Python and MONAI Label all run these same ones.

``image`` and ``pred`` are MetaTensors, so MONAI's spatial transforms may stand between any two steps. ``scan`` is the
scan as it was read, and ``warnings`` collects what limits the result. ``model_doubt``, ``probability`` and ``marks``
keep what the network said beyond the mask. ``followed`` are the points that changed it, and ``pointed`` their outlines.

MONAI Label imports the package anew for each step, so they pass each other data and never test for a class of ours.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform
from monai.utils import convert_to_tensor
from torch import Tensor

from ..errors import Fault, Notice, UserError
from ..io import Volume, read_scan, source_of
from ..io.points import AORTA
from ..lesions.evidence import DECIMALS, Evidence, candidates_beside, lesions_in, outlines_of
from ..lesions.marks import marks_of, model_doubt
from ..resample import Grid, resample_label
from .working_grid import classify, normalise, to_scan_grid, to_working_grid

Data = dict[str, Any]

FAINTEST = 0.01  # lower probabilities count as 0, so that a head's map is small enough to keep with its result
SAC_SIZED_ML = 20  # a ball 34 mm across
REMOVED = (
    "The clean-up removed {:.0f} mL that was not joined to the main vessel. If that was the aneurysm, the mask and its "
    "measures miss it: compare with --cleanup none."
)


class LoadScand(Transform):
    """Reads ``source``, or the path in ``image``, as ``scan``, unless it has been read already."""

    def __init__(self, hu_offset: float = 0) -> None:
        self.hu_offset = hu_offset

    def __call__(self, data: Data) -> Data:
        source = data.get("source") or source_of(Path(data["image"]))
        return data | {"source": source, "scan": data.get("scan") or read_scan(source, hu_offset=self.hu_offset)}


class ToWorkingGridd(Transform):
    """Gives ``image`` as a network takes it: ``scan`` in RAS order at ``spacing``, with ``window`` as 0 to 1.

    Args:
        crop: cut away the air, and all but the part that ``region`` returns.
    """

    def __init__(
        self,
        spacing: Sequence[float] | None,
        window: Sequence[float],
        crop: bool = False,
        region: Callable[[Volume], Volume] | None = None,
    ) -> None:
        self.spacing, self.window, self.crop, self.region = spacing, window, crop, region

    def __call__(self, data: Data) -> Data:
        scan = data["scan"]
        working = to_working_grid(scan, self.spacing, crop_to_body=self.crop, region=self.region)
        original = {"spatial_shape": scan.array.shape, "original_affine": scan.affine}  # MONAI Label reads these
        image = MetaTensor(normalise(working.array, self.window), torch.from_numpy(working.affine), original)
        return data | {"image": image}


class RestoreMaskd(Transform):
    """Turns ``pred`` into one channel of classes on the scan's own grid.

    ``pred`` holds the probabilities of the ``labels`` foreground classes, or a channel more for the background, as
    probabilities or as logits.
    """

    def __init__(self, labels: int, cleanup: str = "none", min_confidence: float = 0) -> None:
        self.labels, self.cleanup, self.min_confidence = labels, cleanup, min_confidence

    def __call__(self, data: Data) -> Data:
        probabilities = foreground_probabilities(data["pred"], self.labels)
        found = classify(probabilities, _affine_of(data), self.cleanup, self.min_confidence, _choosing(data))
        warnings = list(data.get("warnings", ()))
        if found.removed_mm3 / 1000 > SAC_SIZED_ML:
            warnings.append(Notice("cleanup_removed", REMOVED.format(found.removed_mm3 / 1000), found.removed_at))
        maps = probabilities.detach().cpu().numpy()
        beliefs: Data = {"model_doubt": round(model_doubt(maps), DECIMALS)}
        if self.labels == 1 and self.cleanup == "none":  # each piece then stands or falls by itself
            probability = Volume(maps[0] * (maps[0] >= FAINTEST), _affine_of(data))
            beliefs |= {"probability": probability, "marks": marks_of(probability), "threshold": self.min_confidence}
        return data | beliefs | {"pred": as_pred(to_scan_grid(found, Grid.of(data["scan"]))), "warnings": warnings}


class CheckMaskd(Transform):
    """Lets a task's ``check_mask`` reject or amend the mask, as for a scan of another part of the body."""

    def __init__(self, check: Callable[..., tuple[Volume, list[Notice]]]) -> None:
        self.check = check

    def __call__(self, data: Data) -> Data:
        mask, warnings = self.check(mask_of(data), data["scan"], pointed=bool(_choosing(data)))
        return data | {"pred": as_pred(mask), "warnings": [*warnings, *data.get("warnings", ())]}


class MeasureMaskd(Transform):
    """Gives ``case_result`` for the report, and ``result``, which MONAI Label returns as JSON.

    Args:
        describe: a task's, which measures.
        origin: a stored model's, which says what made the mask.
    """

    def __init__(self, describe: Callable[..., Any], origin: Callable[[], tuple[dict[str, str], list[Notice]]]) -> None:
        self.describe, self.origin = describe, origin

    def __call__(self, data: Data) -> Data:
        known = data.get("known") or self._known(data)
        result = self.describe(data["source"].name, mask_of(data), data["scan"], **known)
        return data | {"case_result": result, "result": result.as_json(), "evidence": known["evidence"]}

    def _known(self, data: Data) -> dict[str, Any]:
        """What ``describe`` takes besides the mask. A results folder gives this itself, as it knows the review."""
        (model, warnings), points = self.origin(), data.get("points", ())
        warnings = [*warnings, *data.get("warnings", ())]
        return {"model": model, "warnings": warnings, "points": points, "evidence": evidence_of(data).as_json()}


def evidence_of(data: Data) -> Evidence:
    mask, probability, pointed = mask_of(data), data.get("probability"), data.get("pointed", ())
    lesions = lesions_in(mask, probability, pointed) if probability or pointed else []
    candidates = candidates_beside(mask, data["marks"], probability) if probability else []
    outlines = outlines_of(mask, data["marks"], probability, data["threshold"]) if probability else None
    return Evidence(data.get("model_doubt"), lesions, candidates, data.get("followed", []), outlines)


def foreground_probabilities(pred: Tensor, labels: int) -> Tensor:
    pred = convert_to_tensor(pred, track_meta=False)
    if len(pred) == labels:
        return pred
    if len(pred) != labels + 1:
        raise UserError(f"The network gives {len(pred)} channels, and the task has {labels + 1}.", Fault.SETTING)
    pred = pred.float()
    is_normalised = pred.min() >= 0 and (pred.sum(0) - 1).abs().max() < 1e-3
    return (pred if is_normalised else pred.softmax(0))[1:]


def as_pred(mask: Volume) -> MetaTensor:
    return MetaTensor(torch.from_numpy(mask.array)[None], torch.from_numpy(mask.affine))


def mask_of(data: Data) -> Volume:
    """``pred`` as classes on exactly the scan's grid, wherever the steps so far have left it."""
    pred, affine, scan = convert_to_tensor(data["pred"], track_meta=False).cpu(), _affine_of(data), data["scan"]
    if len(pred) != 1 or (pred.is_floating_point() and not torch.equal(pred, pred.round())):
        raise UserError(
            "postprocessing must leave one channel of whole numbers in pred, as RestoreMaskd or AsDiscreted does.",
            Fault.SETTING,
        )
    classes = pred[0].to(torch.uint8).numpy()
    if classes.shape == scan.array.shape and np.allclose(affine, scan.affine, atol=1e-4):
        return Volume(classes, scan.affine)
    return resample_label(Volume(classes, affine), Grid.of(scan))


def _choosing(data: Data) -> list[Any]:
    """The points that choose a piece of the mask. The others place landmarks."""
    return [point for point in data.get("points", ()) if point.kind == AORTA]


def _affine_of(data: Data) -> np.ndarray:
    """That of ``pred``. An inferer's plain tensor lies on the image's grid."""
    placed = data["pred"] if isinstance(data["pred"], MetaTensor) else data["image"]
    if not isinstance(placed, MetaTensor) or placed.shape[1:] != data["pred"].shape[1:]:
        raise UserError("A step lost the place of image or pred in the world: keep both as MetaTensors.", Fault.SETTING)
    return placed.affine.cpu().numpy()
