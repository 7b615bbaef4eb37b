"""An open surface of even triangles. Marching cubes leaves slivers, and a surface net does not."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from trimesh import Trimesh

from ...io.volume import Volume
from ..grid import pad, resample, sample, world_bounds
from ..result import Unmeasurable
from ..surface import LEVEL

RELAXATIONS = 12


class End(NamedTuple):
    centre: np.ndarray
    outwards: np.ndarray
    radius: float


def open_surface(field: Volume, ends: Sequence[End], edge_mm: float, inside: np.ndarray) -> Trimesh:
    """The piece of the field's surface around the point ``inside``, as far as the ``ends``."""
    vertices, quads = _surface_net(pad(resample(field, world_bounds(field), edge_mm), np.ones(3, int)))
    free = np.zeros_like(vertices)
    vertices = _relaxed(field, vertices, _edges(quads), free, edge_mm)
    diagonals = np.linalg.norm(vertices[quads[:, :2]] - vertices[quads[:, 2:]], axis=2)
    quads = np.where((diagonals[:, 0] > diagonals[:, 1])[:, None], np.roll(quads, 1, axis=1), quads)
    faces = np.vstack([quads[:, :3], quads[:, [0, 2, 3]]])
    held = np.zeros_like(vertices)  # the normal of the plane in which a vertex of a rim stays
    for end in ends:
        faces = _cut(vertices, faces, held, end, edge_mm)
    if not len(faces):
        raise Unmeasurable("It is too short to have two ends.")
    pieces, used = _pieces(len(vertices), _edges(faces)), np.unique(faces)
    around = np.linalg.norm(vertices[used] - inside, axis=1)
    faces = faces[pieces[faces[:, 0]] == np.bincount(pieces[used[np.argsort(around)[:200]]]).argmax()]
    edges, counts = np.unique(np.sort(_edges(faces)), axis=0, return_counts=True)
    pulls = np.vstack([edges, edges[:, ::-1]])
    pulls = pulls[~held[pulls[:, 0]].any(axis=1) | np.tile(counts == 1, 2)]  # a rim follows only itself
    surface = Trimesh(_relaxed(field, vertices, pulls, held, edge_mm), faces, process=False)
    surface.remove_unreferenced_vertices()
    return surface


def _surface_net(grid: Volume) -> tuple[np.ndarray, np.ndarray]:
    """A quadrilateral across each grid edge that the surface crosses, with its corners in the four cubes around it."""
    solid, corners = _without_diagonals(grid.array > LEVEL), []
    for axis in range(3):
        first, second = np.eye(3, dtype=int)[[(axis + 1) % 3, (axis + 2) % 3]]
        crossed = np.argwhere(np.diff(solid, axis=axis))
        around = crossed[:, None] - [first + second, second, 0 * first, first]
        corners.append(np.where(solid[tuple(crossed.T)][:, None, None], around, around[:, ::-1]))
    cubes, quads = np.unique(np.vstack(corners).reshape(-1, 3), axis=0, return_inverse=True)
    return apply_affine(grid.affine, cubes + 0.5), quads.reshape(-1, 4)


def _without_diagonals(solid: np.ndarray) -> np.ndarray:
    """Fill each square of cells that meet only along an edge, where four triangles would share one."""
    while True:
        count = np.count_nonzero(solid)
        for axis in range(3):
            planes = np.moveaxis(solid, axis, 0)
            a, b, c, d = planes[:, :-1, :-1], planes[:, 1:, :-1], planes[:, 1:, 1:], planes[:, :-1, 1:]
            chequered = (a == c) & (b == d) & (a != b)
            a |= chequered
            b |= chequered
        if np.count_nonzero(solid) == count:
            return solid


def _cut(vertices: np.ndarray, faces: np.ndarray, held: np.ndarray, end: End, edge_mm: float) -> np.ndarray:
    """The faces short of the end. The vertices of the new rim are moved into its plane, and marked in ``held``."""
    offsets = vertices - end.centre
    heights, edges = offsets @ end.outwards, _edges(faces)
    collar = (heights > edge_mm / 4) & (heights < 3 * edge_mm)
    pieces = _pieces(len(vertices), edges[collar[edges].all(axis=1)])
    candidates = np.intersect1d(np.flatnonzero(collar), faces)
    distances = np.linalg.norm(offsets[candidates], axis=1)
    if not candidates.size or distances.min() > end.radius + 2 * edge_mm:
        return faces
    removed = (pieces == pieces[candidates[distances.argmin()]])[faces].any(axis=1)
    rim = np.zeros(len(vertices), bool)
    rim[faces[removed]] = True
    rim &= heights <= edge_mm / 4
    vertices[rim] -= heights[rim, None] * end.outwards
    held[rim] = end.outwards
    return faces[~removed & ~rim[faces].all(axis=1)]


def _relaxed(field: Volume, vertices: np.ndarray, pulls: np.ndarray, held: np.ndarray, edge_mm: float) -> np.ndarray:
    """Move each vertex towards those that pull it, and back to the surface."""
    count, probes = len(vertices), np.vstack([np.eye(3), -np.eye(3), np.zeros(3)]) * edge_mm / 2
    neighbours = sparse.csr_array((np.ones(len(pulls)), tuple(pulls.T)), (count, count)) + sparse.eye_array(count)
    for _ in range(RELAXATIONS):
        vertices = neighbours @ vertices / neighbours.sum(axis=1)[:, None]
        values = sample(field, vertices[:, None] + probes)
        slope = (values[:, :3] - values[:, 3:6]) / edge_mm
        slope = slope - held * np.sum(slope * held, axis=1, keepdims=True)
        steepness = np.maximum(np.linalg.norm(slope, axis=1), 1e-6)
        miss = np.clip((values[:, 6] - LEVEL) / steepness, -edge_mm / 2, edge_mm / 2)
        vertices = vertices - slope * (miss / steepness)[:, None]
    return vertices


def _edges(polygons: np.ndarray) -> np.ndarray:
    return np.stack([polygons, np.roll(polygons, -1, axis=1)], axis=-1).reshape(-1, 2)


def _pieces(count: int, edges: np.ndarray) -> np.ndarray:
    return connected_components(sparse.coo_array((np.ones(len(edges)), tuple(edges.T)), (count, count)), False)[1]
