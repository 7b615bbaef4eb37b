"""Real artery trees (BraVa) as the simulator's arteries."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

from custom_components.morphometry.curves import arc_length, interpolate
from custom_components.simulation.head.arteries import Arteries, Site, with_twigs
from custom_components.simulation.head.paths import STEP_MM, heading_at, with_radii

ROOT_MM = np.array([0, -14, -12])  # a tree starts on the basilar artery
CALIBRE = (0.8, 1.35)
FEEDS_MM, ITS_RADIUS_MM = 1000, 1.35  # an artery that feeds this length of tree is about this wide
TRUNK_RADIUS_MM = 1.0


def read_tree(path: Path) -> list[np.ndarray]:
    """The stretches between forks. The file's radii are coarse, so each is averaged with one from what it feeds."""
    table = np.loadtxt(path)
    parents = table[:, 6].astype(int) - 1
    points = (table[:, [2, 4, 3]] - table[0, [2, 4, 3]]) * [1, -1, 1] + ROOT_MM
    fed, children = np.ones(len(table)), defaultdict(list)
    for index in range(len(table) - 1, 0, -1):
        fed[parents[index]] += fed[index] + np.linalg.norm(points[index] - points[parents[index]])
        children[parents[index]].append(index)
    radii = (table[:, 5] + ITS_RADIUS_MM * (fed / FEEDS_MM) ** 0.2) / 2
    stretches = []
    for start in [index for index, below in children.items() if len(below) > 1 or index == 0]:
        for child in children[start]:
            run = [start, child]
            while len(children.get(run[-1], ())) == 1:
                run += children[run[-1]]
            along = arc_length(points[run])
            steps = np.linspace(0, along[-1], int(along[-1] / STEP_MM) + 3)
            rows = interpolate(steps, along, np.c_[points[run], radii[[child, *run[1:]]]])
            rows[1:-1, :3] = gaussian_filter1d(rows[:, :3], 0.8, axis=0, mode="nearest")[1:-1]
            stretches.append(np.c_[rows[:, :3], gaussian_filter1d(rows[:, 3], 5, mode="nearest")])
    return stretches


def as_arteries(rng: np.random.Generator, tree: list[np.ndarray]) -> Arteries:
    calibre = rng.uniform(*CALIBRE)
    paths = [with_radii(rng, rows[:, :3], calibre * rows[:, 3]) for rows in tree]
    starts = {tuple(path[0, :3].round(3)) for path in paths}
    forks = [Site(path[-1], heading_at(path, -1)) for path in paths if tuple(path[-1, :3].round(3)) in starts]
    return with_twigs(rng, Arteries(paths, [path for path in paths if path[:, 3].mean() > TRUNK_RADIUS_MM], forks))
