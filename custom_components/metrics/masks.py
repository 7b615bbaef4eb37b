"""The two papers' scores of one predicted mask against its label."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..voxels import bounding_box

SCORES = ("dice", "hd95_mm", "assd_mm", "rve", "sensitivity", "specificity")


def score_masks(
    predicted: np.ndarray, true: np.ndarray, affine: np.ndarray, unknown: np.ndarray | None = None
) -> dict[str, float | None]:
    """Scores of two boolean masks on one grid. None is a score that does not exist.

    With one mask empty Dice is 0 and there are no distances; with both empty there are no scores. Both are
    empty where the truth is ``unknown``, and have no surface there.
    """
    scores: dict[str, float | None] = dict.fromkeys(SCORES)
    box = bounding_box(predicted | true, margin=1)
    if box is None:
        return scores
    negatives = true.size - int(np.count_nonzero(true[box]))
    negatives -= 0 if unknown is None else int(np.count_nonzero(unknown))
    predicted, true, beyond = predicted[box], true[box], False if unknown is None else unknown[box]
    hits, marked, wanted = (int(np.count_nonzero(mask)) for mask in (predicted & true, predicted, true))
    scores["dice"] = 2 * hits / (marked + wanted)
    if negatives:
        scores["specificity"] = 1 - (marked - hits) / negatives
    if wanted:
        scores |= {"rve": abs(marked - wanted) / wanted, "sensitivity": hits / wanted}
    if wanted and marked:
        ours, theirs = _surface_mm(predicted, beyond, affine), _surface_mm(true, beyond, affine)
        directed = KDTree(theirs).query(ours)[0], KDTree(ours).query(theirs)[0]
        scores["hd95_mm"] = float(max(np.percentile(distances, 95) for distances in directed))
        scores["assd_mm"] = float(np.concatenate(directed).mean())
    return scores


def _surface_mm(mask: np.ndarray, unknown: np.ndarray | bool, affine: np.ndarray) -> np.ndarray:
    """MONAI's surface voxels, but placed by the whole affine, since a tilted gantry shears distances."""
    return np.argwhere(mask & ~ndimage.binary_erosion(mask | unknown)) @ affine[:3, :3].T
