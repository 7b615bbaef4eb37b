"""The two papers' scores of one predicted mask against its label."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..voxels import bounding_box

SCORES = ("dice", "hd95_mm", "assd_mm", "rve", "sensitivity", "specificity")


def score_masks(predicted: np.ndarray, true: np.ndarray, affine: np.ndarray) -> dict[str, float | None]:
    """Scores of two boolean masks on one grid. None is a score that does not exist.

    With one mask empty Dice is 0 and there are no distances; with both empty there are no scores.
    """
    scores: dict[str, float | None] = dict.fromkeys(SCORES)
    box = bounding_box(predicted | true)
    if box is None:
        return scores
    negatives = true.size - int(np.count_nonzero(true[box]))
    predicted, true = predicted[box], true[box]
    hits, marked, wanted = (int(np.count_nonzero(mask)) for mask in (predicted & true, predicted, true))
    scores["dice"] = 2 * hits / (marked + wanted)
    if negatives:
        scores["specificity"] = 1 - (marked - hits) / negatives
    if wanted:
        scores |= {"rve": abs(marked - wanted) / wanted, "sensitivity": hits / wanted}
    if wanted and marked:
        ours, theirs = _surface_mm(predicted, affine), _surface_mm(true, affine)
        directed = KDTree(theirs).query(ours)[0], KDTree(ours).query(theirs)[0]
        scores["hd95_mm"] = float(max(np.percentile(distances, 95) for distances in directed))
        scores["assd_mm"] = float(np.concatenate(directed).mean())
    return scores


def _surface_mm(mask: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """MONAI's surface voxels, but placed by the whole affine, since a tilted gantry shears distances."""
    return np.argwhere(mask & ~ndimage.binary_erosion(mask)) @ affine[:3, :3].T
