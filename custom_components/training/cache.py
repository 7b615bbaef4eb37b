"""Preprocessed cases on disk. Patches are read through memory maps, so memory does not grow with the data set."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..io import Volume, atomic_path, read_json, write_json
from ..io.digests import digest_of
from ..io.labels.partial import as_drawn
from ..tasks import Task
from .preprocessing import preprocess

FORMAT_VERSION = 3
ARRAYS = ("image", "label", "centres")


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
        image, classes = preprocess(scan, label, preprocessing)
        arrays = image.array, classes.array, task.patch_centres(image, as_drawn(classes.array))
        for name, array in zip(ARRAYS, arrays, strict=True):
            with atomic_path(self.stem.with_suffix(f".{name}.npy")) as partial:
                np.save(partial, np.ascontiguousarray(array))
        write_json(self.stem.with_suffix(".json"), facts | {"affine": image.affine.tolist()})
