"""Which connected pieces of a prediction to keep. Masks are in RAS order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..errors import Fault, UserError
from ..io.points import Point
from ..io.volume import Volume
from ..voxels import ALL_NEIGHBOURS, Box


class Gap(NamedTuple):
    length_mm: float
    drift_mm: float  # how far the vessel may move sideways across it
    least_piece_mm3: float


SPECK_MM3 = 300  # a smaller piece is no aorta, no bridge over a gap in one, and no deposit of thrombus
# The long one is for the dark band that metal leaves, around which a network loses some more.
GAPS = (Gap(20, 6, SPECK_MM3), Gap(55, 12, 1500))
POINT_REACH_MM = 10
# A slice counts fully towards a piece's length where it is this wide: from an iliac artery to a modest sac.
VESSEL_DIAMETER_MM = (14, 40)


def keep_confident(mask: np.ndarray, probability: np.ndarray, least: float) -> np.ndarray:
    """The pieces, whole, whose probability reaches ``least`` somewhere. A higher threshold would shrink them too."""
    return mask * ndimage.binary_propagation((probability >= least) & (mask > 0), ALL_NEIGHBOURS, mask > 0)


def keep_largest(mask: Volume) -> np.ndarray:
    """The largest piece of each class, as published. It deletes thrombus that lies in separate deposits."""
    kept = np.zeros_like(mask.array)
    for value in range(1, int(mask.array.max()) + 1):
        pieces, count = ndimage.label(mask.array == value, ALL_NEIGHBOURS)
        if count:
            kept[pieces == np.bincount(pieces[pieces > 0]).argmax()] = value
    return kept


def keep_aortic_tree(mask: Volume, points: Sequence[Point] = ()) -> np.ndarray:
    """The longest vessel-shaped chain of lumen and thrombus, with all that touches it. A heart may well be larger.

    With ``points``, the chains that they lie in.
    """
    pieces, count = ndimage.label(mask.array > 0, ALL_NEIGHBOURS)
    sizes_mm3 = np.bincount(pieces[pieces > 0], minlength=count + 1) * mask.voxel_mm3
    boxes = ndimage.find_objects(pieces)
    lengths = np.zeros(count + 1)
    links = [(0, 0)]
    for index, box in enumerate(boxes, start=1):
        if sizes_mm3[index] >= SPECK_MM3:
            piece = pieces[box] == index
            lengths[index] = _vessel_length_mm(piece, piece & (mask.array[box] == 1), mask.spacing)
            links += [(index, other) for other in _continuations(pieces, boxes, index, sizes_mm3, mask.spacing)]
    pointed = [_pointed_at(Volume(pieces * (lengths > 0)[pieces], mask.affine), point) for point in points]
    if not lengths.any():
        return np.zeros_like(mask.array)
    graph = coo_array((np.ones(len(links)), tuple(np.transpose(links))), (count + 1, count + 1))
    _, chains = connected_components(graph, directed=False)
    kept = chains[pointed] if pointed else np.bincount(chains, lengths).argmax()
    return _without_films(mask.array * np.isin(chains, kept)[pieces], mask.voxel_mm3)


def _without_films(tree: np.ndarray, voxel_mm3: float) -> np.ndarray:
    """The blurred rim of a lumen is as dense as thrombus. A deposit must be more than a one-voxel film or a speck."""
    thrombus = tree == 2
    deposits, count = ndimage.label(thrombus, ALL_NEIGHBOURS)
    is_film = np.arange(count + 1) > 0
    is_film[deposits[thrombus & ~ndimage.maximum_filter(tree == 1, 3)]] = False
    is_film[1:] |= np.bincount(deposits[thrombus], minlength=count + 1)[1:] * voxel_mm3 < SPECK_MM3
    return tree * ~is_film[deposits]


def _vessel_length_mm(piece: np.ndarray, lumen: np.ndarray, spacing: np.ndarray) -> float:
    area = piece.sum((0, 1)) * spacing[0] * spacing[1]
    thinnest, widest = (np.pi / 4 * diameter**2 for diameter in VESSEL_DIAMETER_MM)
    likeness = np.minimum(1, np.minimum(area / thinnest, widest / area))
    return float(likeness[lumen.any((0, 1))].sum() * spacing[2])


def _continuations(
    pieces: np.ndarray, boxes: list[Box], index: int, sizes_mm3: np.ndarray, spacing: np.ndarray
) -> set[int]:
    """The pieces that lie in line with this one, above its top or below its bottom."""
    box = boxes[index - 1]
    piece, found = pieces[box] == index, set()
    for gap_mm, drift_mm, least_mm3 in GAPS:
        drift, gap = np.ceil(drift_mm / spacing[:2]).astype(int), int(gap_mm / spacing[2]) + 1
        for end, beyond in (
            (piece[..., 0], slice(max(0, box[2].start - gap), box[2].start)),
            (piece[..., -1], slice(box[2].stop, box[2].stop + gap)),
        ):
            footprint = np.zeros(pieces.shape[:2], bool)
            footprint[box[:2]] = end
            for other in np.unique(pieces[..., beyond][ndimage.maximum_filter(footprint, 2 * drift + 1)]):
                if other and min(sizes_mm3[[index, other]]) >= least_mm3:
                    span = boxes[other - 1][2]
                    side_by_side = span.start < box[2].stop and box[2].start < span.stop
                    found |= set() if side_by_side and gap_mm > GAPS[0].length_mm else {int(other)}
    return found


def _pointed_at(pieces: Volume, point: Point) -> int:
    voxels = np.argwhere(pieces.array)
    distances = np.linalg.norm(apply_affine(pieces.affine, voxels) - point.ras_mm, axis=1)
    if not len(voxels) or distances.min() > POINT_REACH_MM:
        raise UserError(
            f"The model finds no aorta within {POINT_REACH_MM} mm of the point at RAS {point.ras_mm}. Check that it "
            "lies in this scan's aorta, and that its coordinates are RAS and not LPS."
        )
    return int(pieces.array[tuple(voxels[distances.argmin()])])


def clean_up(mask: Volume, method: str, points: Sequence[Point] = ()) -> np.ndarray:
    if method == "tree":
        return keep_aortic_tree(mask, points)
    if points:
        raise UserError("--points chooses among the pieces of --cleanup tree, and no other.", Fault.SETTING)
    return keep_largest(mask) if method == "largest" else mask.array
