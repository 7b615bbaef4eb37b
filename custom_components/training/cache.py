"""Preprocessed cases on disk. Patches are read through memory maps, so memory does not grow with the data set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor

from .. import __version__
from ..errors import Fault, UserError
from ..io import Volume, atomic_path, read_json, write_json
from ..io.digests import digest_of
from ..io.labels.partial import as_drawn
from ..model.pipeline import steps_of
from ..resample import Grid, resample_label
from ..tasks import Task
from ..transforms.steps import Data
from ..transforms.working_grid import to_working_grid

FORMAT_VERSION = 3
ARRAYS = ("image", "label", "centres")
SAME_GRID_MM = 1e-3  # transforms may round an affine to float32


@dataclass(frozen=True)
class ToTrainingGridd:
    """Puts ``image``, in Hounsfield units, and ``label`` on the working grid. See ``ToWorkingGridd``."""

    spacing: Sequence[float] | None
    crop: bool = False
    region: Callable[[Volume], Volume] | None = None

    def __call__(self, data: Data) -> Data:
        scan, label = _volumes(data)
        image = to_working_grid(scan, self.spacing, crop_to_body=self.crop, region=self.region)
        return data | _tensors(image=image, label=resample_label(label, Grid.of(image)))


@dataclass(frozen=True)
class CachedCase:
    """One preprocessed case. Its name is a hash of all that went into it, so it is never stale."""

    stem: Path

    @classmethod
    def locate(cls, folder: Path, *made_from: Any) -> "CachedCase":
        return cls(folder / digest_of(FORMAT_VERSION, __version__, *made_from))

    def exists(self) -> bool:
        return all(self.stem.with_suffix(suffix).is_file() for suffix in (".json", *(f".{a}.npy" for a in ARRAYS)))

    def facts(self) -> dict[str, Any]:
        return read_json(self.stem.with_suffix(".json"))

    def array(self, name: str) -> np.ndarray:
        return np.load(self.stem.with_suffix(f".{name}.npy"), mmap_mode="r")

    def volumes(self) -> tuple[Volume, Volume]:
        """The scan in Hounsfield units, and its label."""
        affine = np.array(self.facts()["affine"])
        return Volume(self.array("image"), affine), Volume(self.array("label"), affine)

    def store(self, scan: Volume, label: Volume, preprocessing: Any, task: Task, facts: dict[str, Any]) -> None:
        data = _tensors(image=scan, label=label)
        for step in steps_of(preprocessing):
            data = step(data)
        image, classes = _volumes(data)
        if image.array.shape != classes.array.shape or not np.allclose(image.affine, classes.affine, atol=SAME_GRID_MM):
            raise UserError("train#preprocessing must leave image and label on one grid.", Fault.SETTING)
        arrays = image.array, classes.array, task.patch_centres(image, as_drawn(classes.array))
        for name, array in zip(ARRAYS, arrays, strict=True):
            with atomic_path(self.stem.with_suffix(f".{name}.npy")) as partial:
                np.save(partial, np.ascontiguousarray(array))
        write_json(self.stem.with_suffix(".json"), facts | {"affine": image.affine.tolist()})


def _tensors(**volumes: Volume) -> Data:
    return {key: MetaTensor(np.array(one.array)[None], torch.tensor(one.affine)) for key, one in volumes.items()}


def _volumes(data: Data) -> tuple[Volume, Volume]:
    """The label as whole classes, since MONAI's spatial transforms return floats."""
    image, label = (Volume(data[key].as_tensor()[0].numpy(), data[key].affine.numpy()) for key in ("image", "label"))
    return image, Volume(label.array.round().astype(np.uint8, copy=False), label.affine)
