"""The measures of an aorta's thrombus."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from ..grid import sample, to_index
from ..result import Unmeasurable, missing
from .labels import Labels
from .tracing.tree import VesselTree

THICKNESS_SAMPLES = 8000  # about one every 1.5 mm on a large sac


def measure_thrombus(labels: Labels, tree: VesselTree | None) -> dict[str, Any]:
    volume, whole = labels.thrombus.volume_mm3, labels.outer.volume_mm3
    if not whole:
        return missing(("volume_mm3", "fraction", "max_thickness_mm"), str(labels.outer.surface))
    thickness = _thickness(labels, tree) if volume else Unmeasurable("The mask has no thrombus.")
    return {"volume_mm3": volume, "fraction": volume / whole, "max_thickness_mm": thickness}


def _thickness(labels: Labels, tree: VesselTree | None) -> float | Unmeasurable:
    """The greatest distance from the thrombus's outer surface to the lumen."""
    lumen, aneurysm, grid = labels.lumen.surface, labels.outer.surface, labels.voxels
    if isinstance(lumen, Unmeasurable) or isinstance(aneurysm, Unmeasurable):
        return Unmeasurable("There is no lumen to measure it from.")
    outer = np.asarray(aneurysm.vertices)
    outer = outer[sample(labels.thrombus.mask, outer) > 0]
    if tree is not None:
        outer = outer[tree.touches(outer)]
    if not outer.size:
        return Unmeasurable("No thrombus lies on the outer surface of the aorta.")
    inner = np.asarray(lumen.vertices)
    distances, nearest = KDTree(inner, compact_nodes=False).query(outer[:: len(outer) // THICKNESS_SAMPLES + 1])
    # Beside a slanted end face the nearest lumen may have been cut away, which would overstate the distance.
    heights = np.c_[to_index(grid, inner)[:, 2], inner[:, 2] / grid.spacing[2]]  # in slices, and in the world
    clear = ((heights > heights.min(axis=0) + 2) & (heights < heights.max(axis=0) - 2)).all(axis=1)[nearest]
    return float(distances[clear].max() if clear.any() else distances.max())
