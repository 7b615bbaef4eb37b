"""Which connected pieces of a prediction to keep. Masks are in RAS order."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..io.volume import Volume
from ..voxels import ALL_NEIGHBOURS, Box

SPECK_MM3 = 300  # a smaller piece is no aorta, no bridge over a gap in one, and no deposit of thrombus
GAP_MM = 20
GAP_DRIFT_MM = 6  # how far the vessel may move sideways across a gap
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


def keep_aortic_tree(mask: Volume) -> np.ndarray:
    """The longest vessel-shaped chain of lumen and thrombus, with all that touches it. A heart may well be larger."""
    pieces, count = ndimage.label(mask.array > 0, ALL_NEIGHBOURS)
    solid = np.bincount(pieces[pieces > 0], minlength=count + 1) * mask.voxel_mm3 >= SPECK_MM3
    lengths = np.zeros(count + 1)
    links = [(0, 0)]
    for index, box in enumerate(ndimage.find_objects(pieces), start=1):
        if solid[index]:
            piece = pieces[box] == index
            lengths[index] = _vessel_length_mm(piece, piece & (mask.array[box] == 1), mask.spacing)
            links += [(index, other) for other in _continuations(pieces, box, piece, mask.spacing) if solid[other]]
    if not lengths.any():
        return np.zeros_like(mask.array)
    graph = coo_array((np.ones(len(links)), tuple(np.transpose(links))), (count + 1, count + 1))
    _, chains = connected_components(graph, directed=False)
    return _without_films(mask.array * (chains == np.bincount(chains, lengths).argmax())[pieces], mask.voxel_mm3)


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


def _continuations(pieces: np.ndarray, box: Box, piece: np.ndarray, spacing: np.ndarray) -> set[int]:
    """The pieces that lie in line with this one, just above its top or below its bottom."""
    drift = np.ceil(GAP_DRIFT_MM / spacing[:2]).astype(int)
    gap = int(GAP_MM / spacing[2]) + 1
    found: set[int] = set()
    for end, beyond in (
        (piece[..., 0], slice(max(0, box[2].start - gap), box[2].start)),
        (piece[..., -1], slice(box[2].stop, box[2].stop + gap)),
    ):
        footprint = np.zeros(pieces.shape[:2], bool)
        footprint[box[:2]] = end
        found.update(np.unique(pieces[..., beyond][ndimage.maximum_filter(footprint, 2 * drift + 1)]).tolist())
    return found


CLEANUPS: dict[str, Callable[[Volume], np.ndarray]] = {
    "none": lambda mask: mask.array,
    "largest": keep_largest,
    "tree": keep_aortic_tree,
}
