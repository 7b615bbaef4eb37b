"""How far two measurements of something unchanged differ, 95 times in 100. docs/growth.md gives the evidence."""

from typing import NamedTuple

import numpy as np

from .change import Visit


class Scatter(NamedTuple):
    diameter_mm: float
    volume_share: float


# From `python -m benchmarks.accuracy.growth`, on the starter's masks of repeated real scans.
AORTA, PLAIN_AORTA = Scatter(1.3, 0.07), Scatter(1.4, 0.09)
ILIAC, PLAIN_ILIAC = Scatter(1.7, 0.16), Scatter(1.7, 0.3)
# No repeated head scans were at hand. This is twice what the grid alone does, which leaves as much to the outlining.
LESION_VOXELS = 1.0


def aorta_scatter(earlier: Visit, later: Visit, *, is_iliac: bool = False) -> Scatter:
    if earlier.is_plain or later.is_plain:
        return PLAIN_ILIAC if is_iliac else PLAIN_AORTA
    return ILIAC if is_iliac else AORTA


def lesion_scatter(voxel_mm: float, volume_mm3: float) -> tuple[float, float]:
    """In mm and in mm³. ``voxel_mm`` is the longest side of either scan's voxels."""
    ball_mm2 = float(np.cbrt(36 * np.pi * volume_mm3**2))
    return LESION_VOXELS * voxel_mm, LESION_VOXELS * voxel_mm / 2 * ball_mm2
