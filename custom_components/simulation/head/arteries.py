"""The circle of Willis and its trees, with the variants that pass for aneurysms."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..canvas import unit
from .paths import across, heading_at, through, wandering

Row = tuple[float, ...]

# (x, y, z, radius) on the right side. Arteries meet where they share a point.
CAROTID_TIP, COMMUNICATING, BASILAR_TIP = (15, 5, 6, 1.7), (2.0, 13, 9, 1.15), (0, -10, 3, 1.55)
P1, M1, VERTEBRAL_TIP = (9, -10, 5, 1.1), (36, 8, 6, 1.3), (0, -17, -28, 1.7)
PETROUS = [(28, -12, -75, 2.5), (27, -12, -41, 2.5), (25, -7, -33, 2.5), (17, 0, -29, 2.4), (13, 0, -21, 2.4)]
SIPHON = [
    (13, 0, -13, 2.3),
    (13, 6, -12, 2.3),
    (13.5, 12, -12, 2.3),
    (13, 16, -8, 2.3),
    (12, 13, -3, 2.1),
    (13, 7, -1, 1.9),
]
SIPHON_HEIGHT, SIPHON_ARCH_MM = (0.45, 1.15), (-2, 7)  # its limbs touch when it is low, or its rear bend arches up
BASILAR = [VERTEBRAL_TIP, (1, -13, -12, 1.6), BASILAR_TIP]
VERTEBRAL = [(14, -34, -75, 1.7), (13, -31, -54, 1.7), (8, -24, -40, 1.5), VERTEBRAL_TIP]
MIDDLE = [CAROTID_TIP, (26, 9, 7, 1.45), M1]
ANTERIOR = [CAROTID_TIP, (8, 10, 8, 1.1), COMMUNICATING]
PERICALLOSAL = [COMMUNICATING, (1.6, 18, 15, 1.15), (1.6, 27, 24, 1.1), (1.8, 32, 36, 1.05), (2, 20, 48, 1)]
POSTERIOR = [BASILAR_TIP, P1, (18, -20, 5, 1.05), (16, -38, 8, 0.95)]
JITTER_MM, SIPHON_JITTER_MM, PERICALLOSAL_JITTER_MM = 1.8, 0.9, 0.9
CALIBRE, OWN_CALIBRE = (0.72, 1.3), (0.85, 1.15)
HYPOPLASTIC, HYPOPLASTIC_CALIBRE = 0.15, (0.3, 0.7)  # of the anterior and vertebral arteries

TREE_DEPTH, BRANCH_MM = 3, (10, 38)
DAUGHTER_CALIBRE, DAUGHTER_SPREAD = (0.6, 0.98), (0.3, 2.2)  # the spread is the tangent of the angle to the parent
TRIFURCATION, BLUNT_END = 0.15, 0.5  # a vessel that does not end bluntly fades out
TWIG_EVERY_MM, TWIG_RADIUS_MM, TWIG_MM = 22, (0.25, 0.75), (5, 28)
FUNNEL, FUNNEL_RADIUS_MM, FUNNEL_MM = 0.3, (0.7, 1.35), (1.5, 3.5)  # an infundibulum
FENESTRATION, STUMP = 0.08, 0.3
THINNEST_PARENT_MM = 0.75  # the radius below which an artery has no twigs and no aneurysms


class Site(NamedTuple):
    """Where an aneurysm may form: a row of an artery, and the way that it would grow."""

    row: np.ndarray
    outwards: np.ndarray


@dataclass(frozen=True)
class Arteries:
    """``forks`` are at the apex of a fork or the origin of a branch. ``trunks`` are the named arteries."""

    paths: list[np.ndarray] = field(default_factory=list)
    trunks: list[np.ndarray] = field(default_factory=list)
    forks: list[Site] = field(default_factory=list)


def draw_arteries(rng: np.random.Generator) -> Arteries:
    arteries, calibre, placed = Arteries(), rng.uniform(*CALIBRE), dict[Row, np.ndarray]()

    def place(point: Row, side: int, jitter_mm: float = JITTER_MM) -> np.ndarray:
        key = (point[0] * side, *point[1:])
        own = np.r_[key[:3] + rng.normal(0, jitter_mm, 3), point[3] * calibre * rng.uniform(*OWN_CALIBRE)]
        return placed.setdefault(key, own)

    def trunk(points: list[np.ndarray], *, may_be_thin: bool = False) -> np.ndarray:
        arteries.trunks.append(path := through(rng, points))
        if may_be_thin and rng.random() < HYPOPLASTIC:
            path[:, 3] *= rng.uniform(*HYPOPLASTIC_CALIBRE)
        return path

    def apex(path: np.ndarray) -> None:
        arteries.forks.append(Site(path[-1], heading_at(path, -1)))

    apex(basilar := trunk([place(point, 1) for point in BASILAR]))
    for side in (-1, 1):
        siphon = _siphon(rng, np.array([place(point, side, SIPHON_JITTER_MM) for point in SIPHON]))
        apex(trunk([*(place(point, side) for point in _filled(rng, PETROUS)), *siphon, place(CAROTID_TIP, side)]))
        apex(trunk([place(point, side) for point in ANTERIOR], may_be_thin=True))
        trunk([place(point, side) for point in _filled(rng, VERTEBRAL, least=2)], may_be_thin=True)
        for points, jitter in (
            (MIDDLE, 1.5 * JITTER_MM),
            (PERICALLOSAL, PERICALLOSAL_JITTER_MM),
            (POSTERIOR, JITTER_MM),
        ):
            _fork(rng, arteries, trunk([place(point, side, jitter) for point in points]), TREE_DEPTH)
        for index, heading in ((-4, [side, -0.2, -0.1]), (len(basilar) // 3, [side, -0.3, -0.4])):  # cerebellar
            radius = calibre * rng.uniform(0.4, 0.85)
            arteries.paths.append(wandering(rng, basilar[index], unit(np.array(heading)), 45, (radius, 0.6 * radius)))
        for ends in ((siphon[-1], place(P1, side)), (place(COMMUNICATING, side), place(COMMUNICATING, -side))):
            if rng.random() < 0.65:  # most circles are incomplete
                course = np.linspace(ends[0], ends[1], 3)[:, :3] + np.outer([0, 1, 0], rng.normal(size=3))
                arteries.paths.append(through(rng, np.c_[course, np.full(3, calibre * rng.uniform(0.3, 1.1))]))
                arteries.forks.append(Site(ends[0], unit(course[1] - course[0] + rng.normal(0, 3, 3))))
    arteries.paths[:0] = arteries.trunks
    return with_twigs(rng, arteries)


def _filled(rng: np.random.Generator, points: Sequence[Row], least: int = 0) -> Sequence[Row]:
    """An occluded artery fills from above, and ends in a stump."""
    return points[int(rng.integers(len(points) - least + 1)) :] if rng.random() < STUMP else points


def _siphon(rng: np.random.Generator, rows: np.ndarray) -> np.ndarray:
    rows[:, 2] = rows[-1, 2] + (rows[:, 2] - rows[-1, 2]) * rng.uniform(*SIPHON_HEIGHT)
    rows[0, 2] += rng.uniform(*SIPHON_ARCH_MM)
    return rows


def _fork(rng: np.random.Generator, arteries: Arteries, parent: np.ndarray, depth: int) -> None:
    heading = heading_at(parent, -1)
    sideways = across(rng, heading)
    ways = [sideways, -sideways, np.cross(sideways, heading)][: 2 + (rng.random() < TRIFURCATION)]
    arteries.forks.append(Site(parent[-1], heading))
    for way in ways:
        radius = parent[-1, 3] * rng.uniform(*DAUGHTER_CALIBRE)
        last = radius * (0.92 if depth > 1 or rng.random() < BLUNT_END else 0.2)
        direction = unit(heading + way * rng.uniform(*DAUGHTER_SPREAD))
        arteries.paths.append(
            daughter := wandering(rng, parent[-1], direction, rng.uniform(*BRANCH_MM), (radius, last))
        )
        if depth > 1:
            _fork(rng, arteries, daughter, depth - 1)


def with_twigs(rng: np.random.Generator, arteries: Arteries) -> Arteries:
    """Adds small side branches, some with a funnel at their origin, and now and then a second channel."""
    for path in [path for path in arteries.paths if path[:, 3].mean() > THINNEST_PARENT_MM]:
        for index in rng.integers(len(path), size=rng.poisson(len(path) / TWIG_EVERY_MM)):
            row, way = path[index], across(rng, heading_at(path, index))
            radius = min(rng.uniform(*TWIG_RADIUS_MM), 0.7 * row[3])
            twig = wandering(rng, row, way, row[3] + rng.uniform(*TWIG_MM), (radius, 0.5 * radius))
            if rng.random() < FUNNEL:
                mouth = min(rng.uniform(*FUNNEL_RADIUS_MM), 0.85 * row[3])
                funnel = np.interp(np.arange(len(twig)), [row[3], row[3] + rng.uniform(*FUNNEL_MM)], [mouth, 0])
                twig[:, 3] = np.maximum(twig[:, 3], funnel)
            arteries.paths.append(twig)
            arteries.forks.append(Site(row, unit(way + rng.choice([-0.6, 0.6]) * heading_at(path, index))))
        if len(path) > 14 and rng.random() < FENESTRATION:
            rows = path[rng.integers(len(path) - 10) + np.array([0, 5, 10])] * [1, 1, 1, 0.6]
            rows[1, :3] += across(rng, unit(rows[2, :3] - rows[0, :3])) * rows[1, 3] * rng.uniform(2, 3.5)
            arteries.paths.append(through(rng, rows))
    return arteries
