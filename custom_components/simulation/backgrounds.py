"""Real lesion-free scans as the canvas, so that only the vessels are simulated.

The scan is aligned with the simulator's anatomy, then turned, scaled, shifted and bent at random. Its own noise is
smoothed away, and the simulated scanner adds one noise to everything, so that texture does not mark the vessels.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import ndimage
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from ..anatomy.landmarks import BODY_ABOVE_HU, brain_sections, coarse, enhanced_columns
from ..errors import UserError
from ..io.hounsfield import AIR_HU
from ..io.volume import Volume
from ..resample import Grid, resample_scan
from .aorta import Aorta, draw_aorta
from .canvas import Canvas

BRAIN_TOP_ABOVE_CIRCLE_MM = 66  # from the circle of Willis to the highest large section of the brain
BIFURCATION_ABOVE_ILIUM_MM = 55  # from the level at which the pelvis has the most bone far from the midline
BLOOD_HU = 45


def lay_head(canvas: Canvas, scan: Volume) -> None:
    _lay(canvas, scan, _circle_of_willis(scan) + canvas.rng.normal(0, 3, 3), degrees=(7, 4, 5), bend_mm=1.5)


@lru_cache(maxsize=2)
def _circle_of_willis(scan: Volume) -> np.ndarray:
    sample = coarse(scan, 2.0)
    brain = np.argwhere(brain_sections(sample)) * 2.0 + sample.affine[:3, 3]
    if not len(brain):
        raise UserError("no skull was found in it, so it cannot be the background of a head")
    return np.r_[brain[:, :2].mean(0) + np.array([0, 12]), brain[:, 2].max() - BRAIN_TOP_ABOVE_CIRCLE_MM]


def abdomen_canvas(
    scan: Volume, low: np.ndarray, high: np.ndarray, spacing: np.ndarray, rng: np.random.Generator
) -> tuple[Canvas, Aorta]:
    sample = _without_own_aorta(coarse(scan, 2.0))
    front = _front_of_spine(sample)
    ends = front[[0, -1], 2]
    level = _bifurcation_level(sample, front, rng)
    origin = front[np.abs(front[:, 2] - level).argmin()] + rng.normal(0, [3, 3, 0])
    origin[2] = level
    low, high = np.r_[low[:2], max(low[2], ends[0] - level + 4)], np.r_[high[:2], min(high[2], ends[1] - level - 4)]
    canvas = Canvas(low, high, spacing, rng)
    placed = _lay(canvas, sample, origin, degrees=(1.5, 1.5, 7), bend_mm=2.5)
    line = (front - origin) @ np.linalg.inv(placed).T
    # Beyond the scan, the spine goes straight on.
    line = np.r_[[line[0] - [0, 0, 900]], line[np.r_[True, np.diff(line[:, 2]) > 0]], [line[-1] + [0, 0, 900]]]
    aorta = draw_aorta(rng, PchipInterpolator(line[:, 2], line[:, :2]))
    _push_aside(canvas, aorta)
    return canvas, aorta


def _lay(canvas: Canvas, scan: Volume, origin: np.ndarray, degrees: Sequence[float], bend_mm: float) -> np.ndarray:
    """Fill the canvas from the scan, with ``origin`` at its zero. Returns the matrix from canvas to scan."""
    rng = canvas.rng
    placement = np.eye(4)
    turn = Rotation.from_euler("xyz", rng.normal(0, degrees), degrees=True).as_matrix()
    placement[:3, :3], placement[:3, 3] = turn * rng.uniform([0.9, 0.9, 0.98], [1.1, 1.1, 1]), origin
    hu = resample_scan(scan, Grid(canvas.hu.shape, placement @ canvas.affine)).array.astype(np.float32)
    smooth = ndimage.gaussian_filter(hu, 2 / canvas.spacing)
    hu = np.where(np.abs(hu - smooth) < 25, smooth, hu)  # noise goes; edges stay
    index = np.indices(hu.shape, np.float32)
    for axis in range(2):
        index[axis] += canvas.noise(45) * float(bend_mm / canvas.spacing[axis])
    canvas.hu = ndimage.map_coordinates(hu, index, order=1, mode="nearest")
    return placement[:3, :3]


def _without_own_aorta(sample: Volume) -> Volume:
    """Take the contrast out of the patient's own aorta, which would otherwise be an unlabelled second one."""
    bright = ndimage.binary_dilation(enhanced_columns(sample), iterations=5, mask=sample.array > BLOOD_HU)
    return Volume(np.where(bright, BLOOD_HU, sample.array), sample.affine)


def _front_of_spine(sample: Volume) -> np.ndarray:
    """World points, one a slice, on the front of the vertebral bodies. ``sample`` has 2 mm voxels."""
    body = np.argwhere((sample.array > BODY_ABOVE_HU).mean(2) > 0.5)
    if sample.array.shape[2] < 30 or not len(body):
        raise UserError("it shows under 60 mm of a body, so it cannot be the background of an abdomen")
    midline, belly = int(body[:, 0].mean()), int(np.percentile(body[:, 1], 75))
    bone = ndimage.gaussian_filter((sample.array > 130).astype(np.float32), (4, 1.5, 8))
    band = bone[max(0, midline - 15) : midline + 16, :belly]
    if band.max() < 0.3:
        raise UserError("no spine was found in it, so it cannot be the background of an abdomen")
    points = []
    for z in range(band.shape[2]):
        profile = band[:, :, z].max(0)
        pieces, _ = ndimage.label(profile >= 0.55 * profile.max())
        thick = np.flatnonzero(np.bincount(pieces)[1:] >= 0.5 * np.bincount(pieces)[1:].max()) + 1
        y = np.flatnonzero(pieces == thick[-1])[-1]
        points.append([max(0, midline - 15) + band[:, max(0, y - 6), z].argmax(), y + 1])
    line = ndimage.median_filter(np.array(points, float), (25, 1), mode="nearest")
    line = ndimage.gaussian_filter1d(line, 6, axis=0, mode="nearest")
    return np.c_[line, np.arange(len(line))] * 2.0 + sample.affine[:3, 3]


def _bifurcation_level(sample: Volume, front: np.ndarray, rng: np.random.Generator) -> float:
    """Above the wings of the pelvis, if the scan has them; otherwise low enough for the sac to be in view."""
    x = sample.affine[0, 3] + 2.0 * np.arange(sample.array.shape[0])
    lateral_mm2 = 4 * ndimage.gaussian_filter1d(
        (sample.array[np.abs(x - front[:, 0].mean()) > 55] > 200).sum((0, 1)), 6
    )
    pelvis = np.flatnonzero(lateral_mm2 > 1500)
    bottom, top = front[[0, -1], 2]
    if len(pelvis) and front[pelvis[-1], 2] + BIFURCATION_ABOVE_ILIUM_MM < top - 60:
        return float(front[pelvis[-1], 2] + BIFURCATION_ABOVE_ILIUM_MM + rng.normal(0, 8))
    return float(bottom + rng.uniform(-30, 0.15 * (top - bottom)))


def _push_aside(canvas: Canvas, aorta: Aorta) -> None:
    """A sac displaces its neighbours forwards and sideways. It does not cut through them."""
    trunk = aorta.outer[0]
    x, y, z = canvas.coordinates(canvas.everywhere)
    centre_x, centre_y, radius = (
        np.interp(z, trunk[:, 2], trunk[:, column]).astype(np.float32) for column in (0, 1, 3)
    )
    growth = np.maximum(radius - 14, 0)
    dx, dy = x - centre_x, y - (centre_y - growth)  # it grows from where it rests on the spine
    distance = np.hypot(dx, dy) + 1e-3
    shift = growth * np.clip(1 + dy / distance, 0, 1.5) * np.exp(-distance / 70) / distance
    index = np.indices(canvas.hu.shape, np.float32)
    index[0] -= dx * np.minimum(shift, 0.8) / float(canvas.spacing[0])
    index[1] -= dy * np.minimum(shift, 0.8) / float(canvas.spacing[1])
    canvas.hu = ndimage.map_coordinates(canvas.hu, index, order=1, cval=AIR_HU)
