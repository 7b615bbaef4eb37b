"""The vessel tree of a mask: paths that keep far from its wall."""

from functools import cached_property

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from skimage.measure import marching_cubes

from ....io.volume import Volume
from ....voxels import ALL_NEIGHBOURS
from ...curves import evenly_spaced, smooth
from ...grid import cell_graph, resample, sample, to_index, world_bounds
from ...result import Unmeasurable
from ...surface import LEVEL

STEP_MM = 1.5  # resolves an iliac artery; coarser only where one of the next two limits requires it
MAX_CELLS = 2_000_000
MAX_NODES = 100_000
JOINED_LEVEL = 0.25  # below the surface's level, so that a stenosis thinner than a cell stays open
MAX_GAP_MM = 55.0  # as far as the clean-up joins pieces
MIN_PIECE_MM3 = 250.0  # a smaller piece is a speck, and no gap is bridged to it
MIN_PIECE_SHARE = 0.2  # of the largest piece: the least that may be taken for the aorta
RUN_OUT_MM = 9.0  # the lowest slice is repeated this far, so that iliac stumps look like tubes
MIN_RADIUS_MM = 1.5
MAX_BRANCHES = 24
BULK_RADIUS_MM = 9.0
TOO_THIN = "The mask is too small or too thin to have a centreline."


class VesselTree:
    """The main connected piece of a mask, or the one nearest ``point``, as a graph of cells on a RAS grid."""

    def __init__(self, field: Volume, point: np.ndarray | None = None) -> None:
        extended = _with_run_out(field)
        bounds = world_bounds(extended)
        volume_mm3 = np.count_nonzero(field.array > LEVEL) * field.voxel_mm3
        self.step = max(STEP_MM, np.cbrt(np.prod(bounds[1] - bounds[0]) / MAX_CELLS), np.cbrt(volume_mm3 / MAX_NODES))
        grid = resample(extended, bounds + np.array([[-self.step], [self.step]]), self.step)
        solid = grid.array > JOINED_LEVEL
        bridges = _bridges(solid, self.step)
        piece = _main_piece(solid | bridges, None if point is None else to_index(grid, point))
        self.has_gap = bool((bridges & piece).any())
        self.share = np.count_nonzero(piece & solid) / np.count_nonzero(solid)
        self._piece = Volume(piece, grid.affine)
        # The faces of a gap fade out. Left so, they would be walls across the vessel, and pass for a fork.
        sealed = bridges | (ndimage.maximum_filter1d(bridges, 3, axis=2) & solid)
        self._field = Volume(np.where(sealed, np.float32(1), grid.array), grid.affine)
        self.points = apply_affine(grid.affine, np.argwhere(piece))
        depths = ndimage.distance_transform_edt(self._field.array > LEVEL)[piece]
        self.floor = self.points[:, 2].min() + RUN_OUT_MM + self.step  # about where the run-out starts
        self.depths = np.maximum(depths - 0.25, 0.25) * self.step
        if self.depths.max() < MIN_RADIUS_MM:
            raise Unmeasurable(TOO_THIN)

    def touches(self, points: np.ndarray) -> np.ndarray:
        """Whether each point is in the piece, or within a cell of it."""
        return sample(self._piece, points) > 0

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Whether each point is in the mask or in a gap that was bridged."""
        return sample(self._field, points) > LEVEL

    def radius(self, points: np.ndarray) -> np.ndarray:
        """The radius of the largest ball about each point that fits in the mask, finer than the grid."""
        return np.where(self.contains(points), self._wall.query(points)[0], 0.0)

    def nearest_cell(self, point: np.ndarray) -> int:
        return int(self._search.query(point)[1])

    def routes(self, root: int) -> tuple[np.ndarray, np.ndarray]:
        """For each cell, the length of its path to the cell ``root``, and the next cell on that path."""
        _, parents = dijkstra(self._graph, directed=False, indices=root, return_predecessors=True)
        return _distance_to_root(self.points, parents), parents

    def branches(self, root: int) -> list[np.ndarray]:
        """Paths from the cell ``root`` to the tip of each branch, longest first, with points a millimetre apart."""
        reach, parents = self.routes(root)
        unexplained = self.depths > self.step / 2  # the cells within the surface
        visited = np.zeros(len(reach), bool)
        paths: list[np.ndarray] = []
        while unexplained.any() and len(paths) < MAX_BRANCHES:
            path = [int(np.argmax(np.where(unexplained, reach, -1)))]
            while parents[path[-1]] >= 0:
                path.append(parents[path[-1]])
            new = np.array(path)[~visited[path]][::2]
            visited[path] = True
            for near in self._search.query_ball_point(self.points[new], 1.1 * self.depths[new] + 1.5 * self.step):
                unexplained[near] = False
            unexplained[path] = False
            paths.append(smooth(evenly_spaced(self.points[path[::-1]], 1.0), 1.5 * self.step))
        return [evenly_spaced(path, 1.0) for path in paths]

    def bulkiest(self, paths: list[np.ndarray]) -> np.ndarray:
        """The descending path through the most vessel. Capping the radius keeps a side trip into a sac from winning."""
        drops = np.array([path[0, 2] - path[:, 2].min() for path in paths])
        descending = [path for path, drop in zip(paths, drops, strict=True) if drop >= 0.6 * drops.max()]
        return max(descending, key=lambda path: np.sum(np.minimum(self.radius(path[::2]), BULK_RADIUS_MM) ** 2))

    @cached_property
    def _search(self) -> KDTree:
        return KDTree(self.points, balanced_tree=False)

    @cached_property
    def _wall(self) -> KDTree:
        vertices = marching_cubes(self._field.array, LEVEL, method="lorensen")[0]
        return KDTree(apply_affine(self._field.affine, vertices))

    @cached_property
    def _graph(self) -> sparse.csr_matrix:
        """Neighbouring cells, joined at a cost of length over depth squared."""
        return cell_graph(self._piece.array, self.depths**-2.0)


def _with_run_out(field: Volume) -> Volume:
    lowest = int(np.argmax(field.array.max(axis=(0, 1)) > LEVEL))
    repeats = round(RUN_OUT_MM / field.spacing[2])
    array = np.pad(field.array[:, :, lowest:], [(0, 0), (0, 0), (repeats, 0)], mode="edge")
    return Volume(array, field.affine @ from_matvec(np.eye(3), [0, 0, lowest - repeats]))


def _bridges(solid: np.ndarray, step_mm: float) -> np.ndarray:
    """The empty cells that lie in a short vertical gap between two different pieces."""
    labels, _ = ndimage.label(solid, ALL_NEIGHBOURS)
    sizeable = np.bincount(labels.ravel()) * step_mm**3 >= MIN_PIECE_MM3
    bridges = np.zeros_like(solid)
    if np.count_nonzero(sizeable[1:]) > 1:
        x, y, z = np.nonzero(solid & sizeable[labels])  # sorted, so each column's cells are consecutive
        joins = (np.diff(x) == 0) & (np.diff(y) == 0) & (np.diff(labels[x, y, z]) != 0)
        for below in np.flatnonzero(joins & ((np.diff(z) - 1) * step_mm <= MAX_GAP_MM)):
            bridges[x[below], y[below], z[below] + 1 : z[below + 1]] = True
    return bridges & ~solid


def _main_piece(solid: np.ndarray, pointed: np.ndarray | None) -> np.ndarray:
    """The tallest of the large pieces: an ascending aorta or a false heart can hold more than the aorta does."""
    labels, count = ndimage.label(solid, ALL_NEIGHBOURS)
    if not count:
        raise Unmeasurable(TOO_THIN)
    if pointed is not None:
        return labels == labels[solid][np.linalg.norm(np.argwhere(solid) - pointed, axis=1).argmin()]
    sizes = np.bincount(labels.ravel())[1:]
    heights = np.array([box[2].stop - box[2].start for box in ndimage.find_objects(labels)])
    return labels == 1 + np.argmax(heights * (sizes >= MIN_PIECE_SHARE * sizes.max()))


def _distance_to_root(points: np.ndarray, parents: np.ndarray) -> np.ndarray:
    ancestors = np.where(parents < 0, np.arange(len(parents)), parents)
    distances = np.linalg.norm(points - points[ancestors], axis=1)
    while (ancestors != ancestors[ancestors]).any():  # each pass doubles the stretch that has been summed
        distances, ancestors = distances + distances[ancestors], ancestors[ancestors]
    return distances
