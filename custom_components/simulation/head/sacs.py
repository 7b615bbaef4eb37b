"""Saccular aneurysms: their shapes, and where they sit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..canvas import Canvas, unit
from .arteries import THINNEST_PARENT_MM, Arteries, Site
from .paths import across, heading_at

SAC_COUNTS = (0.1, 0.35, 0.3, 0.15, 0.1)
MEDIAN_MM, LOG_SPREAD, SIZES_MM = 6.8, 0.48, (2.6, 25)
AXIS_SHARE, FLATNESS = (0.42, 1), (0.75, 1)  # of the longest axis, and of the second
BEND, TAPER = 0.25, 0.18  # standard deviations, over its radius
LOBE_COUNTS, LOBE_SHARE = (0.4, 0.3, 0.2, 0.1), (0.22, 0.55)
LOBE_OUT = (0.55, 1.05)  # of the way to the wall
AT_A_FORK = 0.55
# How far its centre stands off the wall, as a share of its depth: from a hemisphere to a narrow neck.
STAND_OFF, LEAST_HEIGHT_MM = (0.0, 0.85, 1.0), 2.0
TILT, UPRIGHT, UPRIGHT_TILT = 0.35, 0.6, 0.4  # most sacs are longest from neck to dome
DENSEST_ROOM_HU = 200  # a sac does not grow into bone, or air
ATTEMPTS = 40


@dataclass(frozen=True)
class Sac:
    """The signed distance of an aneurysm at points (..., 3) around its centre, and a radius that holds it."""

    distance: Callable[[np.ndarray], np.ndarray]
    reach_mm: float

    def along(self, rng: np.random.Generator, direction: np.ndarray) -> "Sac":
        """With its first axis turned that way."""
        sideways = across(rng, direction)
        turn = np.c_[direction, sideways, np.cross(direction, sideways)]
        return Sac(lambda points: self.distance(points @ turn), self.reach_mm)


@dataclass(frozen=True)
class Attached:
    sac: Sac
    centre: np.ndarray
    site: Site


def draw_sacs(rng: np.random.Generator, count: int | None = None) -> list[Sac]:
    count = rng.choice(len(SAC_COUNTS), p=SAC_COUNTS) if count is None else count
    return [_lobed_sac(rng, size / 2) for size in rng.lognormal(np.log(MEDIAN_MM), LOG_SPREAD, count).clip(*SIZES_MM)]


def _lobed_sac(rng: np.random.Generator, radius: float) -> Sac:
    radii = radius * np.cumprod([1, rng.uniform(*AXIS_SHARE), rng.uniform(*FLATNESS)])
    bend, taper = rng.normal(0, [BEND, TAPER])
    sizes = radius * rng.uniform(*LOBE_SHARE, rng.choice(len(LOBE_COUNTS), p=LOBE_COUNTS))
    lobes = [(unit(rng.normal(size=3)) * radii * rng.uniform(*LOBE_OUT), size) for size in sizes]

    def distance(points: np.ndarray) -> np.ndarray:
        along = (points[..., :1] / radius).clip(-1, 1)
        local = (points - bend * radius * along**2 * [0, 1, 0]) * np.exp(taper * along * [0, 1, 1])
        dome = (np.linalg.norm(local / radii, axis=-1) - 1) * radii.min()
        for at, size in lobes:
            dome = smooth_minimum(dome, np.linalg.norm(local - at, axis=-1) - size, size / 2)
        return dome

    return Sac(distance, (1.5 if lobes else 1.15) * radius)


def smooth_minimum(first: np.ndarray, second: np.ndarray, fillet_mm: float) -> np.ndarray:
    """The union of two signed distances, with the crease between them filled."""
    return np.minimum(first, second) - np.maximum(fillet_mm - np.abs(first - second), 0) ** 2 / (4 * fillet_mm)


def attach(canvas: Canvas, arteries: Arteries, sacs: list[Sac]) -> list[Attached]:
    """Each on an artery in view, away from other vessels, bone and the other sacs. One with no room is left out."""
    rng, rows, attached = canvas.rng, np.concatenate(arteries.paths), list[Attached]()
    vessels, kinds = KDTree(rows[:, :3]), (arteries.forks, _walls(rng, arteries))
    for shape in sacs:
        sites = [site for site in kinds[rng.random() > AT_A_FORK] if site.row[3] > THINNEST_PARENT_MM]
        sites = [site for site, seen in zip(sites, canvas.shows([site.row[:3] for site in sites]), strict=True) if seen]
        weights = np.array([min(site.row[3], 1.6) ** 4 for site in sites])
        for index in rng.choice(len(sites), ATTEMPTS, p=weights / weights.sum()) if sites else ():
            site = Site(sites[index].row, unit(sites[index].outwards + rng.normal(0, TILT, 3)))
            is_upright = rng.random() < UPRIGHT
            sac = shape.along(rng, unit(is_upright * site.outwards + rng.normal(0, UPRIGHT_TILT, 3)))
            steps = np.linspace(0, sac.reach_mm, 30)
            below, above = (
                steps[sac.distance(way * steps[:, None] * site.outwards) < 0].max(initial=0) for way in (-1, 1)
            )
            stand_off = max(below * rng.triangular(*STAND_OFF), LEAST_HEIGHT_MM - above)
            centre = site.row[:3] + site.outwards * (site.row[3] + min(stand_off, 0.92 * below))
            dome = centre + site.outwards * above / 2
            clearance, nearest = vessels.query(dome)
            is_free = clearance - rows[nearest, 3] > 0.3 * above and canvas.shows([dome])[0]
            is_apart = all(np.linalg.norm(centre - o.centre) > sac.reach_mm + o.sac.reach_mm + 1 for o in attached)
            if is_free and is_apart and abs(canvas.hu_at(dome)) < DENSEST_ROOM_HU:
                attached.append(Attached(sac, centre, site))
                break
    return attached


def _walls(rng: np.random.Generator, arteries: Arteries) -> list[Site]:
    """Along the trunks, mostly on the outside of their bends."""
    sites = []
    for path in arteries.trunks:
        for index in range(2, len(path) - 2, 3):
            bend = 2 * path[index, :3] - path[index - 2, :3] - path[index + 2, :3]
            sites.append(Site(path[index], unit(bend + 0.7 * across(rng, heading_at(path, index)))))
    return sites
