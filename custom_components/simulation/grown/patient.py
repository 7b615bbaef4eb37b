"""A scan with its aorta, as the growing of an aneurysm changes both."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage

from ...errors import UserError
from ...io.volume import Volume
from ...resample import Grid, interpolate, ras_grid, resample_scan
from ...voxels import Box, bounding_box, crop, to_ras_order

FINEST_SPACING_MM = (1.0, 1.0, 1.5)
NOISE_GRAIN_VOXELS = (0.55, 0.55, 0.25)
NO_AORTA = "its mask shows under 40 mm of aorta, in which no aneurysm can grow"


@dataclass
class Patient:
    """``outer`` and ``lumen`` hold each voxel's share inside the aorta and inside its lumen."""

    hu: np.ndarray
    outer: np.ndarray
    lumen: np.ndarray
    spacing: np.ndarray

    @classmethod
    def of(cls, scan: Volume, mask: Volume, view_mm: float) -> "Patient":
        """The scan within ``view_mm`` of its aorta."""
        mask = to_ras_order(mask)
        box = bounding_box(mask.array, 2)
        if box is None:
            raise UserError(NO_AORTA)
        mask = crop(mask, box)
        spacing = np.maximum(to_ras_order(scan).spacing, FINEST_SPACING_MM)
        spacing[:2] = spacing[:2].max()
        grid = ras_grid(scan, spacing)
        view = grid.box_around(Grid.of(mask), margin=round(view_mm / spacing[0]))
        scan = resample_scan(scan, grid.part((*view[:2], slice(0, grid.shape[2]))))
        shares = (
            interpolate(Volume(part, mask.affine), Grid.of(scan), 0) for part in (mask.array > 0, mask.array == 1)
        )
        outer, lumen = (ndimage.gaussian_filter(share, (0.6, 0.6, 0)) for share in shares)
        return cls(scan.array.astype(np.float32), outer, lumen, spacing)

    def coordinates(self, box: Box) -> tuple[np.ndarray, ...]:
        """x, y and z of a box in mm from the first voxel, shaped to broadcast."""
        axes = (np.arange(n, dtype=np.float32)[part] for n, part in zip(self.hu.shape, box, strict=True))
        return np.ix_(*(axis * np.float32(step) for axis, step in zip(axes, self.spacing, strict=True)))

    def blood_hu(self) -> np.ndarray:
        """The lumen's density in each slice."""
        core = self.lumen > 0.95
        slices = np.flatnonzero(core.any((0, 1)))
        if not len(slices):
            raise UserError(NO_AORTA)
        levels = ndimage.median_filter([np.median(self.hu[..., z][core[..., z]]) for z in slices], 3, mode="nearest")
        return np.interp(np.arange(core.shape[2]), slices, levels).astype(np.float32)

    def noise_hu(self) -> float:
        """The spread of the scanner's noise, seen in the lumen."""
        deviations = (self.hu - self.blood_hu())[self.lumen > 0.98]
        return float(1.48 * np.median(np.abs(deviations))) if len(deviations) else 0.0


def scanner_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    noise = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), NOISE_GRAIN_VOXELS)
    return noise / noise.std()


def fetch(array: np.ndarray, x: np.ndarray, y: np.ndarray, mode: str = "bicubic") -> np.ndarray:
    """Each slice's values at the indices ``x`` and ``y`` (X, Y, Z). Cubic keeps edges and noise sharp."""
    unit = np.stack(np.broadcast_arrays(2 * y / (array.shape[1] - 1) - 1, 2 * x / (array.shape[0] - 1) - 1), -1)
    slices = torch.from_numpy(np.ascontiguousarray(np.moveaxis(array, 2, 0)))[:, None]
    grid = torch.from_numpy(np.ascontiguousarray(np.moveaxis(unit, 2, 0), np.float32))
    return np.moveaxis(F.grid_sample(slices, grid, mode, "border", align_corners=True)[:, 0].numpy(), 0, 2)
