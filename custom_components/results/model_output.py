"""What a model said beyond its mask, kept so that a point needs no second pass over the whole scan."""

import base64
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..errors import Notice
from ..io import Volume, read_json, write_json
from ..io.atomic import atomic_path
from ..io.points import Point
from ..lesions.corrections import PointOutline
from .record import stored_notices

FORMAT_VERSION = 1


class Outliner(Protocol):
    """A model that is ready to follow points in one scan. Each outline is a part of the scan's grid."""

    def lesion_at(self, point: Point) -> PointOutline: ...

    def vessel_at(self, points: Sequence[Point]) -> PointOutline: ...


def write_probability(path: Path, probability: Volume) -> None:
    """Nearly all of a head's map is 0, so only the other voxels are stored."""
    indices = np.flatnonzero(probability.array)
    grid: dict[str, Any] = {"shape": probability.array.shape, "affine": probability.affine}
    with atomic_path(path) as partial:
        np.savez_compressed(
            partial, format_version=FORMAT_VERSION, indices=indices, values=probability.array.flat[indices], **grid
        )


def read_probability(path: Path) -> Volume:
    with np.load(path) as stored:
        array = np.zeros(stored["shape"], stored["values"].dtype)
        array.flat[stored["indices"]] = stored["values"]
        return Volume(array, stored["affine"])


class Outlines:
    """The outlines of a case's points. They stay when the model is not at hand, and when a new one sees nothing there.

    Args:
        model: tells one model's outlines from another's.
        outliner: loads the model, or gives None if it cannot be had.
    """

    def __init__(self, path: Path | None, model: str | None, outliner: Callable[[], Outliner | None]) -> None:
        self.stored: dict[str, Any] = read_json(path)["outlines"] if path else {}
        self.model, self.outliner = model, outliner
        self.has_new = self.is_incomplete = False

    def lesion_at(self, point: Point) -> PointOutline | None:
        return self._outline([point], lambda outliner: outliner.lesion_at(point))

    def vessel_at(self, points: Sequence[Point]) -> PointOutline | None:
        return self._outline(points, lambda outliner: outliner.vessel_at(points))

    def write(self, path: Path) -> None:
        write_json(path, {"format_version": FORMAT_VERSION, "outlines": self.stored})

    def _outline(self, points: Sequence[Point], draw: Callable[[Outliner], PointOutline]) -> PointOutline | None:
        key = "; ".join(f"{point.kind} {list(point.ras_mm)}" for point in points)
        entry = self.stored.get(key)
        if (entry is None or entry["model"] != self.model) and (outliner := self.outliner()):
            outline = draw(outliner)
            entry = (entry if outline.voxels is None and entry else _as_json(outline)) | {"model": self.model}
            self.stored[key], self.has_new = entry, True
        if entry is None:
            self.is_incomplete = True
            return None
        return _from_json(entry)


def _as_json(outline: PointOutline) -> dict[str, Any]:
    entry: dict[str, Any] = {"warnings": stored_notices(outline.warnings)}
    if volume := outline.voxels:
        packed = base64.b64encode(zlib.compress(volume.array.astype(np.uint8).tobytes())).decode()
        entry |= {"shape": volume.array.shape, "affine": volume.affine.tolist(), "voxels": packed}
    return entry


def _from_json(entry: dict[str, Any]) -> PointOutline:
    warnings = [Notice(*stored) for stored in entry["warnings"]]
    if "voxels" not in entry:
        return PointOutline(None, warnings)
    array = np.frombuffer(zlib.decompress(base64.b64decode(entry["voxels"])), np.uint8).reshape(entry["shape"])
    return PointOutline(Volume(array, np.array(entry["affine"])), warnings)
