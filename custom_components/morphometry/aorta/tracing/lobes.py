"""Two ways to divide a mask into lobes: at its waists, and where it is thinner than the aorta."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet
from skimage.segmentation import watershed

WAIST = 0.88  # of the thinner lobe's radius
LEAST_RADIUS_MM = 4.5  # sections deal with anything thinner, as a side branch
THIN_SHARE, THIN_RADIUS_MM = 0.88, 9.0  # of the aorta's usual radius, and at most


@dataclass(frozen=True, eq=False)
class Lobes:
    """``numbers`` is 0 outside every lobe, and ``depth`` is the distance to the mask's wall."""

    numbers: np.ndarray
    depth: np.ndarray

    @cached_property
    def radii(self) -> dict[int, float]:
        inside = self.numbers > 0
        radii = np.zeros(self.numbers.max() + 1)
        np.maximum.at(radii, self.numbers[inside], self.depth[inside])
        return {int(number): float(radii[number]) for number in np.unique(self.numbers[inside])}

    @cached_property
    def contacts(self) -> dict[tuple[int, int], np.ndarray]:
        """For two lobes, the lower number first, the cells (N, 3) on both sides of their border."""
        cells, padded, rows = np.argwhere(self.numbers), np.pad(self.numbers, (0, 1)), []
        for step in np.eye(3, dtype=int):
            pairs = np.sort(np.c_[padded[tuple(cells.T)], padded[tuple((cells + step).T)]])
            meet = (pairs[:, 0] > 0) & (pairs[:, 0] != pairs[:, 1])
            rows += [np.c_[pairs, cells][meet], np.c_[pairs, cells + step][meet]]
        table = np.vstack(rows)
        table = table[np.lexsort(table[:, 1::-1].T)]
        pairs, starts = np.unique(table[:, :2], axis=0, return_index=True)
        borders = np.split(table[:, 2:], starts[1:])
        return {(int(low), int(high)): border for (low, high), border in zip(pairs, borders, strict=False)}


def at_waists(depth: np.ndarray) -> Lobes:
    peaks, count = ndimage.label((depth >= LEAST_RADIUS_MM) & (depth == ndimage.maximum_filter(depth, 3)))
    basins = Lobes(watershed(-depth, peaks, mask=depth > 0) if count else peaks, depth)
    saddles = {pair: depth[tuple(cells.T)].max() for pair, cells in basins.contacts.items()}
    joined, radii = DisjointSet(range(count + 1)), dict(basins.radii)
    for pair in sorted(saddles, key=lambda pair: -saddles[pair]):
        first, second = (joined[basin] for basin in pair)
        if saddles[pair] > WAIST * min(radii[first], radii[second]):
            joined.merge(first, second)
            radii[joined[first]] = max(radii[first], radii[second])
    return Lobes(np.array([joined[basin] for basin in range(count + 1)])[basins.numbers], depth)


def by_calibre(depth: np.ndarray, spacing: np.ndarray) -> Lobes:
    """What a ball nearly as wide as the aorta cannot reach, apart from what it can."""
    widest = depth.max(axis=(0, 1))
    ball = min(THIN_SHARE * np.quantile(widest[widest > 0], 0.7), THIN_RADIUS_MM)
    thin = (depth > 0) & (ndimage.distance_transform_edt(depth <= ball, spacing) > ball + spacing.max())
    pieces, count = ndimage.label(thin)
    pieces[~np.isin(pieces, pieces[depth >= LEAST_RADIUS_MM])] = 0
    body = ndimage.label((depth > 0) & (pieces == 0))[0]
    return Lobes(np.where(body > 0, body + count, pieces), depth)
