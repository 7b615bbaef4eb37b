"""The aneurysm sac: the stretch around the widest section where the aorta is 30 mm or more across."""

from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy.spatial import KDTree

from ..io.volume import Volume
from .curves import tangents
from .result import Unmeasurable
from .trunk import Trunk

SAC_DIAMETER_MM = 30.0  # the usual definition of an abdominal aortic aneurysm
SAC_KEYS = ("volume_mm3", "thrombus_volume_mm3", "length_mm", "limits_mm", "limits_ras_mm")
WALL_MARGIN_MM = 2.0  # a voxel this far outside its section's outline belongs to a branch or another limb
THROMBUS = 2


def sac_limits(trunk: Trunk, span: tuple[float, float], widest: int) -> tuple[float, float]:
    """Where the sac starts and ends, as distances down the centreline, kept within ``span``."""
    if trunk.diameters[widest] < SAC_DIAMETER_MM:
        raise Unmeasurable(f"The diameter stays under {SAC_DIAMETER_MM:.0f} mm.")
    # A section that an end face or a gap cuts short says nothing about where the sac ends, unless it is wide anyway.
    known = trunk.whole | (trunk.diameters >= SAC_DIAMETER_MM)
    positions, diameters, peak = trunk.positions[known], trunk.diameters[known], np.count_nonzero(known[:widest])
    upper = _crossing(positions[peak::-1], diameters[peak::-1], span[0])
    lower = _crossing(positions[peak:], diameters[peak:], span[1])
    return max(upper, span[0]), min(lower, span[1])


def measure_sac(labels: Volume, trunk: Trunk, limits: tuple[float, float]) -> dict[str, Any]:
    """Count the voxels of ``labels`` that lie between the sections at ``limits``."""
    cells = np.argwhere(labels.array)
    points = apply_affine(labels.affine, cells)
    stations = [(index, section) for index, section in enumerate(trunk.sections) if section][::2]
    indices = np.array([index for index, _ in stations])
    reach = np.array([np.linalg.norm(section.outline - trunk.points[i], axis=1).max() for i, section in stations])
    reach = np.maximum.reduce([reach, np.r_[reach[1:], 0], np.r_[0, reach[:-1]]]) + WALL_MARGIN_MM
    distances, nearest = KDTree(trunk.points[indices]).query(points)
    station = indices[nearest]
    along = trunk.positions[station] + np.sum((points - trunk.points[station]) * tangents(trunk.points)[station], 1)
    within = (along >= limits[0]) & (along <= limits[1]) & (distances <= reach[nearest])
    found = labels.array[tuple(cells[within].T)]
    return {
        "volume_mm3": found.size * labels.voxel_mm3,
        "thrombus_volume_mm3": np.count_nonzero(found == THROMBUS) * labels.voxel_mm3,
        "length_mm": limits[1] - limits[0],
        "limits_mm": limits,
        "limits_ras_mm": trunk.point_at(np.array(limits)),
    }


def _crossing(positions: np.ndarray, diameters: np.ndarray, end: float) -> float:
    """Where the diameters, which start wide, first fall below the sac's; ``end`` if they never do."""
    narrow = np.flatnonzero(diameters < SAC_DIAMETER_MM)
    if not narrow.size:
        return end
    pair = [narrow[0], narrow[0] - 1]
    return float(np.interp(SAC_DIAMETER_MM, diameters[pair], positions[pair]))
