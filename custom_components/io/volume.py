"""A 3D array that knows where it is."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Volume:
    """``array`` is (X, Y, Z) in its file's own voxel order; ``affine`` maps an index to RAS millimetres."""

    array: np.ndarray
    affine: np.ndarray

    @property
    def spacing(self) -> np.ndarray:
        """Millimetres from one voxel to the next along each array axis."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_mm3(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3])))


def upward_axis(affine: np.ndarray) -> int:
    """The array axis that runs most nearly from foot to head, or back."""
    return int(np.abs(affine[2, :3] / np.linalg.norm(affine[:3, :3], axis=0)).argmax())


def slice_counts(mask: np.ndarray, axis: int) -> np.ndarray:
    return np.array([np.count_nonzero(plane) for plane in np.moveaxis(mask, axis, 0)])
