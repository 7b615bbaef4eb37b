"""Drawing on a scan's slices as they were stored, which for an uneven series are not those of its grid."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine

from ..dicom.stack import Stack
from ..grids import LPS_TO_RAS
from ..volume import Volume

ON_EDGE_VOXELS = 1e-3  # only the error of arithmetic, so that a freehand outline does not grow


@dataclass(frozen=True)
class Sheets:
    grid: Volume
    stack: Stack | None

    @classmethod
    def of(cls, scan: Volume) -> "Sheets":
        stack = getattr(scan, "stack", None)
        return cls(scan, None if stack is None or stack.is_regular else stack)

    def blank(self) -> np.ndarray:
        return np.zeros(self.stack.stored_shape if self.stack else self.grid.array.shape, bool, order="F")

    def indices(self, lps_mm: np.ndarray) -> np.ndarray:
        """Of points (N, 3), as fractions of the stored voxels."""
        indices = apply_affine(np.linalg.inv(self.grid.affine) @ LPS_TO_RAS, lps_mm)
        if self.stack is None:
            return indices
        origins = self.stack.origins
        nearest = np.abs(indices[:, 2:] - origins[:, 2]).argmin(axis=1)
        return indices - origins[nearest] + np.outer(nearest, (0, 0, 1))

    def on_grid(self, drawn: np.ndarray) -> np.ndarray:
        return self.stack.mask_to_grid(drawn.view(np.uint8)) > 0 if self.stack else drawn


def filled(edges: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres lie within closed outlines, given as edges (N, 2, 2). An outline in another is a hole.

    >>> square = np.array([[0.5, 0.5], [2.5, 0.5], [2.5, 3.5], [0.5, 3.5]])
    >>> int(filled(np.stack([square, np.roll(square, 1, 0)], 1), (5, 5)).sum())
    6
    """
    (x0, y0), (x1, y1) = edges.transpose(1, 2, 0)
    rows = np.arange(shape[1])
    edge, row = np.nonzero((y0[:, None] <= rows) != (y1[:, None] <= rows))
    crossing = x0[edge] + (row - y0[edge]) / (y1 - y0)[edge] * (x1 - x0)[edge]
    crossings = np.zeros((shape[0] + 1, shape[1]), int)
    np.add.at(crossings, (np.ceil(crossing).clip(0, shape[0]).astype(int), row), 1)
    return crossings.cumsum(axis=0)[:-1] % 2 == 1


def on_edges(edges: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres lie on these edges (N, 2, 2).

    >>> np.argwhere(on_edges(np.array([[[0.0, 0.0], [4.0, 2.0]]]), (5, 5))).tolist()
    [[0, 0], [2, 1], [4, 2]]
    """
    found = np.zeros(shape, bool)
    for axis, size in enumerate(shape):  # where each edge meets each row, and then each column
        start, step = edges[:, 0], edges[:, 1] - edges[:, 0]
        low, high = np.sort(edges[:, :, axis], axis=1).T[:, :, None]
        edge, line = np.nonzero((low - ON_EDGE_VOXELS <= np.arange(size)) & (np.arange(size) <= high + ON_EDGE_VOXELS))
        run = step[edge, axis]
        along = np.divide(line - start[edge, axis], run, out=np.zeros(len(run)), where=run != 0).clip(0, 1)
        points = start[edge] + along[:, None] * step[edge]
        pixels = np.rint(points).astype(int)
        is_centre = (np.abs(points - pixels) <= ON_EDGE_VOXELS) & (pixels >= 0) & (pixels < shape)
        found[tuple(pixels[is_centre.all(axis=1)].T)] = True
    return found
