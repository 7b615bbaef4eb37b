"""Calcium in the wall: what lies near the outer surface and is clearly brighter than the blood beside it."""

import numpy as np
from nibabel.affines import apply_affine
from scipy.spatial import KDTree

from ...io.hounsfield import ENHANCED_BLOOD_HU
from ...io.volume import Volume
from ...voxels import crop
from ..grid import box_around, sample
from ..surface import LEVEL
from .blood import blood_hu
from .labels import Shape
from .vessels import Vessel

WALL_MM = 3.0
PLAIN_HU = 130  # Agatston's
OVER_BLOOD_HU, OVER_NOISE = 100, 4  # whichever is more
BONE_FROM_MM = 5.0  # what is as bright this far outside is a vertebra, and so is what adjoins it
CLIPPED_VOXELS = 20  # noise leaves only a few voxels at the highest value, and clipping piles them up there


def calcium_by_station(vessels: dict[str, Vessel], outer: Shape, scan: Volume) -> dict[str, np.ndarray]:
    """For each vessel, the mm³ that lie nearest to each point of its centreline. NaN where the scan cannot show it."""
    assert outer.whole_surface is not None and outer.field is not None
    stations = np.vstack([vessel.outer.points for vessel in vessels.values()])
    thresholds = np.concatenate([_thresholds(vessel, scan) for vessel in vessels.values()])
    wall = np.asarray(outer.whole_surface.vertices)
    around = crop(scan, box_around(scan, wall, BONE_FROM_MM + WALL_MM))
    cells = np.argwhere(around.array > thresholds.min())
    points = apply_affine(around.affine, cells)
    from_wall = KDTree(wall, compact_nodes=False).query(points, distance_upper_bound=BONE_FROM_MM + WALL_MM)[0]
    cells, points, from_wall = (values[np.isfinite(from_wall)] for values in (cells, points, from_wall))
    nearest = KDTree(stations).query(points)[1]
    bright, outside = around.array[tuple(cells.T)] > thresholds[nearest], sample(outer.field, points) < LEVEL
    bone = KDTree(points[bright & outside & (from_wall > BONE_FROM_MM)])
    on_bone = outside & np.isfinite(bone.query(points, distance_upper_bound=BONE_FROM_MM - 1)[0])
    volumes = np.bincount(nearest[bright & (from_wall <= WALL_MM) & ~on_bone], minlength=len(stations)) * scan.voxel_mm3
    volumes[thresholds >= _ceiling(scan)] = np.nan
    ends = np.cumsum([len(vessel.outer.points) for vessel in vessels.values()])
    return dict(zip(vessels, np.split(volumes, ends[:-1]), strict=True))


def _ceiling(scan: Volume) -> float:
    """The value at which the scan was clipped, or infinity."""
    peaks = scan.array.max(axis=(0, 1))
    at_peak = sum(np.count_nonzero(scan.array[..., k] == peaks[k]) for k in np.flatnonzero(peaks == peaks.max()))
    return float(peaks.max()) if at_peak >= CLIPPED_VOXELS else np.inf


def _thresholds(vessel: Vessel, scan: Volume) -> np.ndarray:
    blood, noise = blood_hu(vessel, scan)
    return np.where(blood < ENHANCED_BLOOD_HU, PLAIN_HU, blood + max(OVER_BLOOD_HU, OVER_NOISE * noise))
