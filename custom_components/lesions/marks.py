"""What a network's probabilities say beyond its mask: the places that it marks, and how sure it is of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from ..io.volume import Volume
from ..resample import Grid, resample_classes
from ..voxels import ALL_NEIGHBOURS, crop
from .pieces import box_of, piece_at, pieces_of, places

MARKED, SURE = 0.1, 0.9  # between these a network is undecided
IN_MASK = 0.5
LEAST_CONFIDENCE = 0.25  # fainter marks are too many to look at
SURROUNDINGS_MM = 4  # how far a faint mark's outline may reach beyond its core
PEAK_WITHIN_MM = 3  # of a point; further off, a peak may be a neighbour's


@dataclass(frozen=True, eq=False)
class Mark:
    """``core`` is a piece of the mask as it would be with no cut, or of a fainter place. ``confidence`` is its peak."""

    core: Volume
    confidence: float


def marks_of(probability: Volume) -> list[Mark]:
    """Most confident first."""
    marks = []
    for region in pieces_of(Volume(probability.array >= LEAST_CONFIDENCE, probability.affine)):
        within = probability.array[box_of(region, probability)] * region.array
        for core in pieces_of(Volume(within > IN_MASK, region.affine)) or [region]:
            marks.append(Mark(core, float(probability.array[box_of(core, probability)][core.array].max())))
    return sorted(marks, key=lambda mark: -mark.confidence)


def outline_of(mark: Mark, probability: Volume) -> Volume:
    """A map that passes 0.5 where the mark has half its peak. At a fixed level, a faint lesion would be a speck."""
    around = _around(mark.core, probability)
    values, core = around.array.astype(np.float32), np.zeros(around.array.shape, bool)
    core[box_of(mark.core, around)] = mark.core.array
    grown = ndimage.binary_propagation(core, ALL_NEIGHBOURS, values > mark.confidence / 2)
    if values[grown].max() > mark.confidence:  # it would swallow a surer neighbour
        return Volume(core.astype(np.float32), around.affine)
    return Volume(np.minimum(1, values / mark.confidence) * ndimage.maximum_filter(grown, 3), around.affine)


def pieces_on(grid: Grid, mark: Mark, probability: Volume) -> list[Volume]:
    """What the mark adds to a mask on ``grid`` when it is kept. Nothing, if it is too faint or too small for that."""
    if mark.confidence <= IN_MASK:
        return []
    around = _around(mark.core, probability)
    values = np.where(around.array > IN_MASK, 0, around.array).astype(np.float32)  # without its neighbours
    own = around.array[box_of(mark.core, around)]
    values[box_of(mark.core, around)][mark.core.array] = own[mark.core.array]
    return pieces_of(resample_classes(values[None], around.affine, grid.part(grid.box_around(Grid.of(around)))))


def outline_near(probability: Volume, ras_mm: Sequence[float]) -> Volume | None:
    """The same of whatever is marked at a point, however faintly, on the whole of a small grid."""
    region = piece_at(pieces_of(Volume(probability.array > MARKED, probability.affine)), ras_mm)
    if region is None:
        return None
    near = np.linalg.norm(places(region) - ras_mm, axis=1) <= PEAK_WITHIN_MM
    peak = probability.array[box_of(region, probability)][region.array][near].max()
    level = max(MARKED, peak / 2)
    if (piece := piece_at(pieces_of(Volume(probability.array > level, probability.affine)), ras_mm)) is None:
        return None
    kept = np.zeros(probability.array.shape, bool)
    kept[box_of(piece, probability)] = piece.array
    return Volume(
        np.minimum(1, probability.array * IN_MASK / level) * ndimage.maximum_filter(kept, 3), probability.affine
    )


def confidence_of(lesion: Volume, probability: Volume) -> float:
    """The peak under a lesion that lies on any grid, and of the pieces that it was resampled from."""
    around = _around(lesion, probability)
    if not around.array.size:
        return 0
    seeds = np.zeros(around.array.shape, bool)
    index = apply_affine(np.linalg.inv(around.affine), places(lesion))
    for rounding in product((np.floor, np.ceil), repeat=3):
        corners = np.transpose([way(along.round(3)) for way, along in zip(rounding, index.T, strict=True)])
        seeds[tuple(corners.astype(int).clip(0, np.array(seeds.shape) - 1).T)] = True
    return float(around.array[ndimage.binary_propagation(seeds, ALL_NEIGHBOURS, around.array > IN_MASK)].max())


def _around(piece: Volume, probability: Volume) -> Volume:
    margin = int(np.ceil(SURROUNDINGS_MM / probability.spacing.min()))
    return crop(probability, Grid.of(probability).box_around(Grid.of(piece), margin))


def model_doubt(probabilities: np.ndarray) -> float:
    """The undecided share of what is marked at all, from the foreground's probabilities (C, X, Y, Z).

    The voxels next to a sure one count on neither side, as every outline is blurred by that much.
    """
    marked = Volume(np.zeros(probabilities.shape[1:], bool), np.eye(4))
    for probability in probabilities:
        np.logical_or(marked.array, probability > MARKED, out=marked.array)
    undecided = decided = 0
    for piece in pieces_of(marked):
        sure = (probabilities[(slice(None), *box_of(piece, marked))] >= SURE).any(0) & piece.array
        decided += int(sure.sum())
        undecided += int((piece.array & ~ndimage.maximum_filter(sure, 3)).sum())
    return undecided / max(1, undecided + decided)
