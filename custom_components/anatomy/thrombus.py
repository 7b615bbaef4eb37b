"""Whether a mask of the aorta with one label takes in thrombus, and so outlines the outer wall."""

import numpy as np
from scipy import ndimage

from ..io.volume import Volume
from ..voxels import bounding_box, crop, to_ras_order

RIM_MM = 2.5  # left out, as a generous outline of the lumen takes in this much of the wall and its surroundings
SMOOTHING_MM = 1.5  # against noise
CLOT_HU = (0, 90)
BLOOD_HU = 140  # well clear of clot, so that a bolus which fades along the aorta is not taken for it
LEAST_AREA_MM2 = 30  # of blood and of clot, side by side in one slice; calcium lies in the rim, and streaks are thinner
LEAST_CLOT_ML = 1


def holds_thrombus(mask: Volume, scan: Volume) -> bool:
    """True only where the scan shows it plainly. Without contrast, or for a thin lining, it is False."""
    if (box := bounding_box(mask.array, np.ceil(RIM_MM / mask.spacing))) is None:
        return False
    inside, hu = to_ras_order(crop(mask, box)), to_ras_order(crop(scan, box)).array
    pixel_mm, clot_voxels = inside.spacing[:2], 0
    hu = ndimage.gaussian_filter(hu, [*SMOOTHING_MM / pixel_mm, 0], output=np.float32)
    # Clot is as dark in the slices above and below. A thick slice that grazes the arch only passes through its range.
    slices = 2 * max(round(RIM_MM / inside.spacing[2]), 1) + 1
    like_clot = ndimage.minimum_filter1d((hu > CLOT_HU[0]) & (hu < CLOT_HU[1]), slices, axis=2)
    # Slice by slice, as a label may be drawn on some slices only.
    for z in np.flatnonzero(inside.array.any((0, 1))):
        depth = ndimage.distance_transform_edt(np.pad(inside.array[..., z], 1), pixel_mm)[1:-1, 1:-1]
        core = depth > RIM_MM + pixel_mm.max() / 2  # the depth is to the next centre outside, not to the outline
        blood, clot = np.sum(hu[..., z][core] > BLOOD_HU), np.sum(like_clot[..., z][core])
        if min(blood, clot) * pixel_mm.prod() >= LEAST_AREA_MM2:
            clot_voxels += clot
    return bool(clot_voxels * mask.voxel_mm3 / 1000 >= LEAST_CLOT_ML)
