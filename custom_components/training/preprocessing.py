"""What happens to each labelled scan once, before it is cached."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform

from ..errors import Fault, UserError
from ..io import Volume
from ..runtime.pipeline import steps_of
from ..transforms.resample import Grid, resample_label
from ..transforms.steps import Data
from ..transforms.working_grid import to_working_grid


class ToTrainingGridd(Transform):
    """Puts ``image`` and ``label`` on the working grid. ``image`` stays in Hounsfield units.

    Args:
        crop: cut away the air, and all but the part that ``region`` returns.
    """

    def __init__(
        self, spacing: Sequence[float] | None, crop: bool = False, region: Callable[[Volume], Volume] | None = None
    ) -> None:
        self.spacing, self.crop, self.region = spacing, crop, region

    def __call__(self, data: Data) -> Data:
        image = to_working_grid(_volume(data["image"]), self.spacing, crop_to_body=self.crop, region=self.region)
        return data | {"image": _tensor(image), "label": _tensor(resample_label(_classes(data), Grid.of(image)))}


def preprocess(scan: Volume, label: Volume, preprocessing: Any) -> tuple[Volume, Volume]:
    """The steps get ``image`` and ``label`` as MetaTensors of one channel."""
    data = {"image": _tensor(scan), "label": _tensor(label)}
    for step in steps_of(preprocessing):
        data = step(data)
    image, classes = _volume(data["image"]), _classes(data)
    if image.array.shape != classes.array.shape or not np.allclose(image.affine, classes.affine, atol=1e-3):
        raise UserError("train#preprocessing must leave image and label on one grid. Give it both keys.", Fault.SETTING)
    return image, classes


def _tensor(volume: Volume) -> MetaTensor:
    return MetaTensor(torch.from_numpy(np.array(volume.array))[None], torch.from_numpy(np.array(volume.affine)))


def _volume(tensor: MetaTensor) -> Volume:
    return Volume(tensor.as_tensor()[0].numpy(), tensor.affine.numpy())


def _classes(data: Data) -> Volume:
    """MONAI's spatial transforms return floats."""
    label = _volume(data["label"])
    return label if label.array.dtype == np.uint8 else Volume(label.array.round().astype(np.uint8), label.affine)
