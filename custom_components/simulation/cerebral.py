"""Cerebral arteries and their aneurysms. The origin is the middle of the circle of Willis."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from .canvas import Canvas, Shape, spline, unit

BRAIN_CENTRE, BRAIN_RADII = np.array([0, -12, 20]), np.array([66, 84, 64])

# (x, y, z, radius) on the right side. Arteries meet where they share a point.
CAROTID_TIP, COMMUNICATING, BASILAR_TIP = (15, 5, 6, 1.7), (2.5, 13, 9, 1.15), (0, -10, 3, 1.6)
SIPHON, P1, M1, VERTEBRAL_TIP = (13, 7, -1, 1.9), (9, -10, 5, 1.1), (36, 8, 6, 1.35), (0, -17, -28, 1.7)
NECK = [(28, -12, -75, 2.5), (27, -10, -37, 2.5), (16, 0, -28, 2.4), (13, 2, -15, 2.3)]
PAIRED_ARTERIES: list[list[tuple[float, ...]]] = [
    [*NECK, (13, 14, -11, 2.2), (12, 15, -4, 2.0), SIPHON, CAROTID_TIP],
    [CAROTID_TIP, (26, 9, 7, 1.45), M1],
    [CAROTID_TIP, (8, 10, 8, 1.1), COMMUNICATING, (3, 22, 20, 1.1), (3, 32, 35, 1), (3, 15, 50, 0.9)],
    [BASILAR_TIP, P1, (18, -20, 5, 1.05), (16, -38, 8, 0.9)],
    [(14, -34, -75, 1.7), (10, -27, -44, 1.6), VERTEBRAL_TIP],
]
BRANCHING_TIPS = (1, 2, 3)  # the middle, anterior and posterior cerebral arteries go on as trees
USUAL_SITES = [CAROTID_TIP, SIPHON, SIPHON, COMMUNICATING, COMMUNICATING, M1, M1, BASILAR_TIP, (12, 15, -4, 2.0)]


@dataclass(frozen=True)
class Arteries:
    paths: list[np.ndarray]  # rows of (x, y, z, radius)
    sites: np.ndarray  # the rows at which aneurysms usually form


@dataclass(frozen=True)
class Sac:
    """The signed distance of an aneurysm at points (..., 3) around its centre, and a radius that holds it."""

    distance: Callable[[np.ndarray], np.ndarray]
    reach_mm: float


def draw_arteries(rng: np.random.Generator) -> Arteries:
    calibre = rng.uniform(0.85, 1.25)
    placed: dict[tuple[float, ...], np.ndarray] = {}

    def place(point: tuple[float, ...], side: int) -> np.ndarray:
        key = (point[0] * side, *point[1:])
        if key not in placed:
            placed[key] = np.r_[key[:3] + rng.normal(0, 1.7, 3), point[3] * calibre * rng.uniform(0.88, 1.12)]
        return placed[key]

    paths = [spline([place(point, 1) for point in (VERTEBRAL_TIP, (1, -13, -12, 1.7), BASILAR_TIP)], 1.5)]
    for side in (-1, 1):
        trunks = [spline([place(point, side) for point in artery], 1.5) for artery in PAIRED_ARTERIES]
        paths += trunks
        for index in BRANCHING_TIPS:
            paths += _tree(rng, trunks[index][-1], unit(trunks[index][-1, :3] - trunks[index][-4, :3]), depth=4)
        paths += _tree(rng, np.r_[paths[0][-3, :3], 0.9], np.array([side, -0.4, -0.2]), depth=2)  # cerebellar
        for ends in ((place(SIPHON, side), place(P1, side)), (place(COMMUNICATING, side), place(COMMUNICATING, -side))):
            if rng.random() < 0.7:  # most circles are incomplete
                paths.append(np.c_[np.array(ends)[:, :3], np.full(2, rng.uniform(0.4, 1))])
    return Arteries(paths, np.array([place(site, side) for site in USUAL_SITES for side in (-1, 1)]))


def _tree(rng: np.random.Generator, start: np.ndarray, heading: np.ndarray, depth: int) -> list[np.ndarray]:
    """Two winding daughters, with the tight bends that pass for aneurysms, and their own daughters."""
    paths = []
    sideways = unit(np.cross(heading, rng.normal(size=3)))
    for sign in (-1, 1):
        direction = unit(heading + sign * sideways * rng.uniform(0.5, 1.4))
        route = [start[:3]]
        for _ in range(rng.integers(4, 8)):
            route.append(route[-1] + 4 * direction)
            outward = (route[-1] - BRAIN_CENTRE) / BRAIN_RADII
            steer = np.array([0, 0, 0.15]) - 3 * outward * (np.linalg.norm(outward) > 0.85)
            direction = unit(direction + steer + rng.normal(0, 1.5 if rng.random() < 0.15 else 0.35, 3))
        radius = start[3] * rng.uniform(0.72, 0.92)
        paths.append(spline(np.c_[route, np.linspace(radius, radius * 0.92, len(route))], 1.5))
        if depth > 1:
            paths += _tree(rng, paths[-1][-1], direction, depth - 1)
    return paths


def draw_sacs(rng: np.random.Generator) -> list[Sac]:
    """None to four lobed aneurysms, 2 to 25 mm across and most near 6."""
    count = rng.choice(5, p=[0.1, 0.35, 0.3, 0.15, 0.1])
    return [_lobed_sac(rng, float(np.clip(rng.lognormal(np.log(6), 0.5), 2, 25)) / 2) for _ in range(count)]


def _lobed_sac(rng: np.random.Generator, radius: float) -> Sac:
    turn = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    radii = radius * np.r_[1, rng.uniform(0.62, 1, 2)]
    lobes = [(unit(rng.normal(size=3)) * radii * 0.7, radius * rng.uniform(0.3, 0.5)) for _ in range(rng.integers(3))]

    def distance(points: np.ndarray) -> np.ndarray:
        local = points @ turn
        dome = (np.linalg.norm(local / radii, axis=-1) - 1) * radii.min()
        return np.minimum.reduce([dome, *(np.linalg.norm(local - at, axis=-1) - size for at, size in lobes)])

    return Sac(distance, 1.2 * radius)


def paint_arteries(canvas: Canvas, arteries: Arteries, sacs: list[Sac], artery_hu: float) -> np.ndarray:
    """Paint arteries and aneurysms at one density, and return the label: what the sacs add to the arteries."""
    vessels = canvas.tubes(*arteries.paths, box=canvas.everywhere)
    filled = vessels.distance.copy()
    label = np.zeros(canvas.hu.shape, np.uint8)
    taken: list[tuple[np.ndarray, float]] = []
    for sac in sacs:
        centre = _attach(canvas, arteries, sac, taken)
        taken.append((centre, sac.reach_mm))
        box = canvas.box(centre - sac.reach_mm - 2, centre + sac.reach_mm + 2)
        distance = sac.distance(np.stack(np.broadcast_arrays(*canvas.coordinates(box)), -1) - centre)
        pieces, count = ndimage.label((distance < 0) & (vessels.distance[box] > 0))
        if count:
            dome = pieces == np.bincount(pieces.ravel())[1:].argmax() + 1
            label[box][dome] = 1
            filled[box] = np.minimum(filled[box], np.where((pieces > 0) & ~dome, np.inf, distance))
    canvas.paint(Shape(canvas.everywhere, filled), artery_hu, mottle=artery_hu * 0.03)
    return label


def _attach(canvas: Canvas, arteries: Arteries, sac: Sac, taken: list[tuple[np.ndarray, float]]) -> np.ndarray:
    """A centre for the sac: on an artery's wall, apart from other sacs, and pointing away from vessels and bone."""
    rng = canvas.rng
    rows = np.concatenate(arteries.paths)
    walls = rows[(rows[:, 3] > 0.95) & (rows[:, 2] > arteries.sites[:, 2].min() - 12)]
    choices = arteries.sites if rng.random() < 0.7 else walls
    tree = KDTree(rows[:, :3])
    steps = np.linspace(0, sac.reach_mm, 40)
    best_room, best_centre = -np.inf, choices[0, :3]
    for attempt in range(240):
        if attempt % 8 == 0:
            if best_room > 0:
                break
            site = choices[rng.integers(len(choices))]
        outward = unit(rng.normal(size=3))
        depth = steps[sac.distance(-steps[:, None] * outward) < 0].max(initial=0)
        centre = site[:3] + outward * (site[3] + depth * rng.uniform(0.45, 0.85) - 0.2)
        index = np.round((centre - canvas.affine[:3, 3]) / canvas.spacing).astype(int)
        in_view = (index > 2).all() and (index < np.array(canvas.hu.shape) - 3).all()
        room = tree.query(centre)[0] / (site[3] + depth)
        room -= 2 * (not in_view or abs(canvas.hu[tuple(index)]) > 150)
        room -= 4 * any(np.linalg.norm(centre - other) < sac.reach_mm + reach + 1 for other, reach in taken)
        if room > best_room:
            best_room, best_centre = room, centre
    return best_centre
