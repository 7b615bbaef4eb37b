"""The bright tubes that leave the aorta, in the scan or in a mask that includes them."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from ...io.volume import Volume
from ..curves import tangents
from ..grid import cell_graph, resample, sample, unit
from .blood import blood_hu
from .vessels import Vessel

STEP_MM = 1.25
SURROUNDINGS_HU, LEAST_ENHANCEMENT_HU = 20, 70
FAINTEST, BONE = 0.25, 1.45  # of the aorta's enhancement
OSTIUM_MM, REACH_MM = 3, 20  # from the wall: a branch starts within the first, and is followed to the second
TUBE_SCALE_MM, RING_MM = 1.8, 5.0  # both suit a tube about 5 mm wide
WIDEST_MM = 9
SAME_ORIGIN_MM = 6
MAX_PATHS = 600


@dataclass(frozen=True, eq=False)
class Branch:
    """``position`` is of its origin down the trunk. ``leaves`` and ``heads`` point from the axis to its two ends.

    ``strength`` is how much brighter it is than what surrounds it, as a share of the aorta's enhancement.
    """

    position: float
    leaves: np.ndarray
    heads: np.ndarray
    strength: float
    path: np.ndarray


@dataclass(frozen=True, eq=False)
class Shell:
    """The bright cells just outside the wall, each with its place along the trunk and its way out from the axis."""

    cells: np.ndarray
    from_wall: np.ndarray
    positions: np.ndarray
    outwards: np.ndarray


def find_branches(vessel: Vessel, scan: Volume | None, first: float, last: float) -> list[Branch]:
    """Those that start between two positions, each by its brightest way out."""
    trunk = vessel.outer
    stations = np.flatnonzero(
        (np.abs(trunk.positions - np.clip(trunk.positions, first, last)) < 10) & (trunk.radii > 0)
    )
    if len(stations) < 5:
        return []
    bright = _enhancement(vessel, scan, stations)
    shell = _shell(bright, vessel, stations)
    at_wall, ends = shell.from_wall < OSTIUM_MM, np.flatnonzero(shell.from_wall > REACH_MM)
    if not (at_wall.any() and ends.size):
        return []
    where, region = tuple(shell.cells.T), np.zeros(bright.array.shape, bool)
    region[where] = True
    tubes = _tube_contrast(np.minimum(bright.array, 1), shell.cells)
    tubes *= ndimage.maximum_filter(bright.array, 3)[where] < BONE
    ease = np.maximum(np.where(at_wall, np.minimum(bright.array[where], 1) / 2, tubes), 0.03)
    graph = cell_graph(region, ease**-2)
    costs, parents, origins = dijkstra(graph, False, np.flatnonzero(at_wall), return_predecessors=True, min_only=True)
    points, branches = apply_affine(bright.affine, shell.cells), list[Branch]()
    for end in ends[np.argsort(costs[ends])][: min(MAX_PATHS, np.isfinite(costs[ends]).sum())]:
        if all(np.linalg.norm(points[origins[end]] - branch.path[0]) > SAME_ORIGIN_MM for branch in branches):
            path = [end]
            while parents[path[0]] >= 0:
                path.insert(0, parents[path[0]])
            strength = float(np.quantile(tubes[path[1:]], 0.3))
            leaves, heads = shell.outwards[[path[0], end]]
            branches.append(Branch(shell.positions[path[0]], leaves, heads, strength, points[path]))
    return [branch for branch in branches if first <= branch.position <= last]


def _enhancement(vessel: Vessel, scan: Volume | None, stations: np.ndarray) -> Volume:
    """1 for blood like the aorta's. Some masks include the branches, which serves where the scan does not."""
    points = vessel.outer.points[stations]
    margin = vessel.outer.diameters[stations].max() / 2 + REACH_MM + 2 * RING_MM
    bounds = np.array([points.min(axis=0), points.max(axis=0)]) + np.outer([-1, 1], [margin, margin, REACH_MM])
    enhancement = np.median(blood_hu(vessel, scan)[0][stations]) - SURROUNDINGS_HU if scan else 0
    if scan is None or enhancement < LEAST_ENHANCEMENT_HU:
        return resample(vessel.field, bounds, STEP_MM)
    hu = resample(scan, bounds, STEP_MM, outside=SURROUNDINGS_HU)
    return Volume(np.maximum((hu.array - SURROUNDINGS_HU) / enhancement, 0), hu.affine)


def _shell(bright: Volume, vessel: Vessel, stations: np.ndarray) -> Shell:
    """Also darkens the aorta itself in ``bright``, or a branch that winds around it would not stand out."""
    trunk = vessel.outer
    sections = [section for index in stations if (section := trunk.sections[index])]
    wall = np.vstack([section.outline[::2] for section in sections])
    section_of = np.repeat(np.arange(len(sections)), [len(section.outline[::2]) for section in sections])
    # Organs and marrow are bright but broad. Leaving them out saves most of the time.
    is_narrow = bright.array - ndimage.grey_opening(bright.array, round(WIDEST_MM / STEP_MM)) > FAINTEST / 2
    cells = np.argwhere(bright.array > FAINTEST)
    cells = cells[
        is_narrow[tuple(cells.T)] | (sample(vessel.field, apply_affine(bright.affine, cells), order=0) > 0.02)
    ]
    points = apply_affine(bright.affine, cells)
    from_wall, nearest = KDTree(wall).query(points, distance_upper_bound=REACH_MM + 2)
    cells, points, from_wall, nearest = (one[np.isfinite(from_wall)] for one in (cells, points, from_wall, nearest))
    centres = np.array([section.centroid for section in sections])[section_of[nearest]]
    station = stations[section_of[nearest]]
    axes = tangents(trunk.points)[station]
    along = np.sum((points - centres) * axes, axis=1)
    outwards = points - centres - along[:, None] * axes
    outside = np.linalg.norm(outwards, axis=1) > np.linalg.norm(wall[nearest] - centres, axis=1) + STEP_MM / 2
    bright.array[tuple(cells[~outside].T)] = 0
    return Shell(
        cells[outside], from_wall[outside], (trunk.positions[station] + along)[outside], unit(outwards[outside])
    )


def _tube_contrast(bright: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Each cell's brightness over that of a ring across its tube. The rim of a vertebra has bone on one side."""
    blurred = np.pad(ndimage.gaussian_filter(bright, TUBE_SCALE_MM / STEP_MM), 1, "edge")

    def at(offset: np.ndarray) -> np.ndarray:
        return blurred[tuple((cells + 1 + offset).T)]

    hessian, steps = np.empty((len(cells), 3, 3)), np.eye(3, dtype=int)
    for i, first in enumerate(steps):
        for j, second in enumerate(steps[:i]):
            mixed = at(first + second) + at(-first - second) - at(first - second) - at(second - first)
            hessian[:, i, j] = hessian[:, j, i] = mixed / 4
        hessian[:, i, i] = at(first) + at(-first) - 2 * at(0 * first)
    across = np.linalg.eigh(hessian)[1][..., :2]  # where the brightness falls fastest
    angles = np.linspace(0, 2 * np.pi, 10, endpoint=False)
    ring = cells[..., None] + across @ [np.cos(angles), np.sin(angles)] * RING_MM / STEP_MM
    around = ndimage.map_coordinates(bright, ring.transpose(1, 0, 2), order=1, mode="nearest")
    return bright[tuple(cells.T)] - np.sort(around, axis=1)[:, -3]  # it may lie against a vein
