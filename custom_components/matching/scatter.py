"""How far two measurements of something unchanged differ, 95 times in 100. docs/growth.md gives the evidence."""

from typing import NamedTuple

import numpy as np

from .change import Visit


class Scatter(NamedTuple):
    diameter_mm: float
    volume_share: float


# From `python -m benchmarks.growth`, on the starter's masks of repeated real scans.
WITH_CONTRAST = Scatter(1.5, 0.06)
WITHOUT_CONTRAST = Scatter(2.0, 0.08)
# From real lesions drawn again on other grids, so this is the grid's share alone. Both count in voxels.
LESION_DIAMETER_VOXELS = 1.0
LESION_WALL_VOXELS = 0.1


def aorta_scatter(earlier: Visit, later: Visit) -> Scatter:
    return WITHOUT_CONTRAST if earlier.is_plain or later.is_plain else WITH_CONTRAST


def lesion_scatter(voxel_mm: float, volume_mm3: float) -> tuple[float, float]:
    """In mm and in mm³. ``voxel_mm`` is the longest side of either scan's voxels."""
    ball_mm2 = float(np.cbrt(36 * np.pi * volume_mm3**2))
    return LESION_DIAMETER_VOXELS * voxel_mm, LESION_WALL_VOXELS * voxel_mm * ball_mm2
