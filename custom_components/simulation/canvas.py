"""Drawing in world millimetres: shapes as signed distances, painted with partial volume."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import njit
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator

Box = tuple[slice, slice, slice]
FAR_MM = 99.0
MARGIN_MM = 4.0  # distances are exact this far outside a shape: room for walls and partial volume


@dataclass(frozen=True)
class Shape:
    """Signed distances in mm, negative inside, on a box of the canvas."""

    box: Box
    distance: np.ndarray

    def grown(self, mm: float | np.ndarray) -> "Shape":
        return Shape(self.box, self.distance - mm)


def spline(points: Any, step_mm: float = 3.0) -> np.ndarray:
    """A smooth curve through rows of (x, y, z, ...), sampled about every ``step_mm``."""
    rows = np.asarray(points, float)
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(rows[:, :3], axis=0), axis=1) + 1e-3)]
    return PchipInterpolator(along, rows)(np.linspace(0, along[-1], int(along[-1] / step_mm) + 2))


def unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) + 1e-9)


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], knots: np.ndarray) -> np.ndarray:
    """Of about unit spread, with this many features along each axis."""
    coarse = torch.from_numpy(1.8 * rng.standard_normal(np.asarray(knots, int) + 2, np.float32))
    return F.interpolate(coarse[None, None], shape, mode="trilinear")[0, 0].numpy()


@njit(cache=True, fastmath=True)
def _sweep(distance: Any, x: Any, y: Any, z: Any, path: Any) -> None:
    """Lower ``distance`` to that of a ball swept along ``path``, rows of (x, y, z, radius)."""
    for segment in range(len(path) - 1):
        a, b = path[segment], path[segment + 1]
        reach = max(a[3], b[3]) + MARGIN_MM
        low, high = np.minimum(a, b) - reach, np.maximum(a, b) + reach
        dx, dy, dz, dr = b - a
        inverse = 1 / (dx * dx + dy * dy + dz * dz + 1e-9)
        first, last = np.searchsorted(z, low[2]), np.searchsorted(z, high[2])
        for i in range(np.searchsorted(x, low[0]), np.searchsorted(x, high[0])):
            for j in range(np.searchsorted(y, low[1]), np.searchsorted(y, high[1])):
                for k in range(first, last):
                    px, py, pz = x[i] - a[0], y[j] - a[1], z[k] - a[2]
                    t = min(1.0, max(0.0, (px * dx + py * dy + pz * dz) * inverse))
                    gap = np.sqrt((px - t * dx) ** 2 + (py - t * dy) ** 2 + (pz - t * dz) ** 2) - a[3] - t * dr
                    distance[i, j, k] = min(distance[i, j, k], gap)


class Canvas:
    """A grid along the RAS axes, between two corners, with the Hounsfield units painted so far."""

    def __init__(self, low: ArrayLike, high: ArrayLike, spacing: ArrayLike, rng: np.random.Generator) -> None:
        self.rng = rng
        self.spacing = np.asarray(spacing, float)
        origin = np.asarray(low, float)
        size = np.round((np.asarray(high) - origin) / self.spacing).astype(int)
        self.axes = [origin[axis] + self.spacing[axis] * np.arange(size[axis]) for axis in range(3)]
        self.affine = np.diag([*self.spacing, 1.0])
        self.affine[:3, 3] = origin
        self.everywhere: Box = (slice(0, size[0]), slice(0, size[1]), slice(0, size[2]))
        self.hu = np.full(size, -1000, np.float32)
        self.lumps = self.noise(22)  # bends the analytic shapes, and varies their density
        self.grain = self.noise(5)

    def noise(self, scale_mm: float) -> np.ndarray:
        """Smooth noise of about unit spread, with features of ``scale_mm``."""
        return smooth_noise(self.rng, self.hu.shape, np.array(self.hu.shape) * self.spacing / scale_mm)

    def box(self, low: np.ndarray, high: np.ndarray) -> Box:
        x, y, z = (slice(*np.searchsorted(axis, [a, b])) for axis, a, b in zip(self.axes, low, high, strict=True))
        return x, y, z

    def shows(self, points: ArrayLike, margin_mm: float = 3) -> np.ndarray:
        """Whether each of the points (..., 3) lies at least this far inside."""
        low, high = np.array([axis[[0, -1]] for axis in self.axes]).T
        at = np.asarray(points) if np.size(points) else np.empty((0, 3))
        return ((at > low + margin_mm) & (at < high - margin_mm)).all(-1)

    def hu_at(self, points: np.ndarray) -> np.ndarray:
        cells = np.rint((points - self.affine[:3, 3]) / self.spacing).astype(int).clip(0, np.array(self.hu.shape) - 1)
        return self.hu[tuple(np.moveaxis(cells, -1, 0))]

    def coordinates(self, box: Box) -> tuple[np.ndarray, ...]:
        """x, y and z of a box, shaped to broadcast."""
        return np.ix_(*(axis[part].astype(np.float32) for axis, part in zip(self.axes, box, strict=True)))

    def ellipsoid(self, centre: ArrayLike, radii: ArrayLike, lumpy_mm: float = 0) -> Shape:
        middle, semiaxes = np.asarray(centre, np.float32), np.asarray(radii, np.float32)
        reach = semiaxes + MARGIN_MM + 3 * lumpy_mm
        box = self.box(middle - reach, middle + reach)
        x, y, z = (((at - c) / r) ** 2 for at, c, r in zip(self.coordinates(box), middle, semiaxes, strict=True))
        return Shape(box, (np.sqrt(x + y + z) - 1) * semiaxes.min() + lumpy_mm * self.lumps[box])

    def tubes(self, *paths: np.ndarray, box: Box | None = None) -> Shape:
        """The union of tubes, each given as rows of (x, y, z, radius)."""
        rows = np.concatenate(paths)
        reach = rows[:, 3:] + MARGIN_MM
        box = box or self.box((rows[:, :3] - reach).min(0), (rows[:, :3] + reach).max(0))
        distance = np.full(self.hu[box].shape, FAR_MM, np.float32)
        x, y, z = (axis[part] for axis, part in zip(self.axes, box, strict=True))
        for path in paths:
            _sweep(distance, x, y, z, path.astype(float))
        return Shape(box, distance)

    def cover(self, shape: Shape) -> np.ndarray:
        """About how much of each voxel lies inside the shape."""
        return np.clip(0.5 - shape.distance / float(self.spacing.mean()), 0, 1)

    def paint(self, shape: Shape, hu: float | np.ndarray, *, mottle: float = 0, within: Shape | None = None) -> None:
        """Paint ``hu`` give or take ``mottle``, but only ``within`` another shape that spans the whole canvas."""
        if within is not None:
            shape = Shape(shape.box, np.maximum(shape.distance, within.distance[shape.box]))
        region = self.hu[shape.box]
        near = shape.distance < self.spacing.mean()
        value = np.broadcast_to(hu, region.shape)[near]
        if mottle:
            value = value + np.float32(mottle) * self.grain[shape.box][near]
        before = region[near]
        region[near] = before + self.cover(Shape(shape.box, shape.distance[near])) * (value - before)
