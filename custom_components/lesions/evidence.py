"""What is known of a mask that its voxels cannot show. It is kept with a result, so measuring again loses nothing."""

import base64
import math
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist

from ..io.points import Point
from ..io.volume import Volume
from ..resample import Grid
from .marks import IN_MASK, Mark, confidence_of, outline_of, pieces_on
from .pieces import centroid_index, intersects, pieces_of, places, values_at

FORMAT_VERSION = 1
DECIMALS = 3
CONFIDENCE_STEPS = 10_000  # a sharp model sets its lesions apart only above 0.99
SAME_PLACE_MM = 0.01
FEW_POINTS = 300  # more are first reduced to their hull


@dataclass(frozen=True)
class Lesion:
    centroid_ras_mm: Sequence[float]
    confidence: float | None
    pointed: bool


@dataclass(frozen=True)
class Candidate:
    """A mark that is not in the mask."""

    confidence: float
    point_ras_mm: Sequence[float]
    max_diameter_mm: float
    volume_mm3: float


@dataclass(frozen=True)
class Outline:
    """A connected set of the scan's voxels, which is in the mask at any threshold up to ``confidence``."""

    confidence: float
    affine: list[list[float]]
    shape: list[int]
    bits: str

    @classmethod
    def of(cls, piece: Volume, confidence: float) -> "Outline":
        bits = base64.b64encode(zlib.compress(np.packbits(piece.array).tobytes())).decode()
        return cls(confidence, piece.affine.tolist(), list(piece.array.shape), bits)

    def places(self) -> np.ndarray:
        packed = np.frombuffer(zlib.decompress(base64.b64decode(self.bits)), np.uint8)
        return places(
            Volume(np.unpackbits(packed, count=math.prod(self.shape)).reshape(self.shape), np.array(self.affine))
        )


@dataclass(frozen=True)
class Evidence:
    """Empty for a mask that no model made. ``followed`` are the points that have already changed the mask.

    ``outlines`` give the mask at every confidence threshold, and are None where that is not known.
    """

    model_doubt: float | None = None
    lesions: Sequence[Lesion] = field(default_factory=list)
    candidates: Sequence[Candidate] = field(default_factory=list)
    followed: Sequence[Point] = field(default_factory=list)
    outlines: Sequence[Outline] | None = None

    def lesion_at(self, centroid_ras_mm: Sequence[float]) -> Lesion:
        """What was stored of a lesion. Its centroid is the key, so one that was redrawn since has no confidence."""
        same = (one for one in self.lesions if math.dist(one.centroid_ras_mm, centroid_ras_mm) < SAME_PLACE_MM)
        return next(same, Lesion(centroid_ras_mm, None, False))

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, content: dict[str, Any] | None) -> "Evidence":
        if content is None:
            return cls()
        return cls(
            content["model_doubt"],
            [Lesion(**one) for one in content["lesions"]],
            [Candidate(**one) for one in content["candidates"]],
            [Point(one["kind"], tuple(one["ras_mm"])) for one in content["followed"]],
            None if content.get("outlines") is None else [Outline(**one) for one in content["outlines"]],
        )


def centroid_of(piece: Volume) -> list[float]:
    return apply_affine(piece.affine, centroid_index(piece)).round(DECIMALS).tolist()


def lesions_in(mask: Volume, probability: Volume | None, pointed: Sequence[Volume]) -> list[Lesion]:
    return [
        Lesion(
            centroid_of(piece),
            None if probability is None else _floored(confidence_of(piece, probability)),
            any(intersects(outline, piece) for outline in pointed),
        )
        for piece in pieces_of(mask)
    ]


def candidates_beside(mask: Volume, marks: Sequence[Mark], probability: Volume) -> list[Candidate]:
    """Every mark that the mask lacks, be it for its confidence, a step of the user's or a coarse scan."""
    return [_candidate(mark, probability) for mark in marks if not intersects(mark.core, mask)]


def outlines_of(
    mask: Volume, marks: Sequence[Mark], probability: Volume, min_confidence: float
) -> list[Outline] | None:
    """None if ``mask`` is not what its threshold gives: a later step changed it, and might change other marks too."""
    pieces = [(piece, mark.confidence) for mark in marks for piece in pieces_on(Grid.of(mask), mark, probability)]
    kept = [values_at(mask, places(piece)) for piece, peak in pieces if _reaches(peak, min_confidence)]
    if not all(map(np.all, kept)) or sum(map(len, kept)) != np.count_nonzero(mask.array):
        return None
    return [Outline.of(piece, _floored(peak)) for piece, peak in pieces]


def _candidate(mark: Mark, probability: Volume) -> Candidate:
    outline = outline_of(mark, probability)
    depth = ndimage.distance_transform_edt(np.pad(mark.core.array, 1), mark.core.spacing)
    deepest = apply_affine(mark.core.affine, np.array(np.unravel_index(depth.argmax(), depth.shape)) - 1)
    points = places(Volume(outline.array > IN_MASK, outline.affine))
    outer = points[ConvexHull(points, qhull_options="QJ").vertices] if len(points) > FEW_POINTS else points
    voxel_mm = outline.voxel_mm3 ** (1 / 3)
    diameter = max(voxel_mm, pdist(outer).max(initial=0) + voxel_mm / 2)  # the outline lies beyond the centres
    return Candidate(
        _floored(mark.confidence),
        deepest.round(DECIMALS).tolist(),
        round(float(diameter), DECIMALS),
        round(len(points) * outline.voxel_mm3, DECIMALS),
    )


def _floored(confidence: float) -> float:
    """Never rounded up, so that a candidate does not seem to reach the cut, and its figure as the cut admits it."""
    nearest = round(confidence * CONFIDENCE_STEPS)
    return (nearest - (not _reaches(confidence, nearest / CONFIDENCE_STEPS))) / CONFIDENCE_STEPS


def _reaches(confidence: float, threshold: float) -> bool:
    """In the precision of the probabilities, in which the mask is made."""
    return bool(np.float32(confidence) >= np.float32(threshold))
