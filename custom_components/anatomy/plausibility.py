"""Whether a mask can be an aorta, and whether that aorta holds contrast."""

import numpy as np
from scipy import ndimage

from ..io.hounsfield import ENHANCED_BLOOD_HU
from ..io.volume import Volume
from ..voxels import bounding_box, crop, to_ras_order

ENHANCED_SHARE = 0.1  # of the slices: an occlusion may leave no more of them open
SHORTEST_MM, SHORTEST_SHARE = 100, 0.6  # of the scan, if that is less
NARROW_MM = 45  # somewhere an aorta is no wider than this, unless the scan shows only its sac
SAC_LENGTH_MM = 120
GAS_HU, MOST_GAS = -200, 0.02


def is_enhanced(mask: Volume, scan: Volume) -> bool:
    """Judged inside the aorta, slice by slice, as the bolus may not have reached its lower end."""
    labels, hu = _around_mask(mask, scan)
    lumen = labels.array == 1 if (labels.array == 1).any() else labels.array > 0
    levels = [np.median(hu[..., z][lumen[..., z]]) for z in np.flatnonzero(lumen.any((0, 1)))]
    return bool(np.mean(np.greater(levels, ENHANCED_BLOOD_HU)) > ENHANCED_SHARE)


def why_no_aorta(mask: Volume, scan: Volume) -> str | None:
    """What rules the mask out, or None. Stomach and bowel are short, wide throughout, or hold gas."""
    if not mask.array.any():
        return None
    labels, hu = _around_mask(mask, scan)
    inside, spacing = labels.array > 0, labels.spacing
    areas = inside.sum((0, 1))[inside.any((0, 1))] * spacing[0] * spacing[1]
    length, scanned = len(areas) * spacing[2], to_ras_order(scan).array.shape[2] * spacing[2]
    if length < min(SHORTEST_MM, SHORTEST_SHARE * scanned):
        return f"it runs for only {length:.0f} of the scan's {scanned:.0f} mm"
    narrowest = 2 * np.sqrt(np.percentile(areas, 15) / np.pi)
    if narrowest > NARROW_MM and scanned > SAC_LENGTH_MM and length < 0.9 * scanned:
        return f"it is over {narrowest:.0f} mm wide nearly throughout, and ends within the scan"
    core = ndimage.binary_erosion(inside, np.ones((3, 3, 1)))
    if core.any() and np.mean(hu[core] < GAS_HU) > MOST_GAS:
        return "it holds gas"
    return None


def _around_mask(mask: Volume, scan: Volume) -> tuple[Volume, np.ndarray]:
    box = bounding_box(mask.array) or ()
    return to_ras_order(crop(mask, box)), to_ras_order(crop(scan, box)).array
