"""Cross-sections of a vessel, without the branches that leave it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.measure import find_contours

from ....io.volume import Volume
from ...grid import plane_axes, sample, unit
from ...surface import LEVEL, longest_chord

PIXEL_MM = 1.0  # the outline is interpolated, so it is much finer than this
MAX_HALF_WIDTH_MM = 110.0
BRANCH_RADIUS_MM = 5.5  # anything thinner that sticks out of the section is a side branch
BRANCH_SHARE = 0.6  # of the section's own inscribed radius, which lowers that limit in a thin vessel
FUNNEL = 1.4  # how much wider than those limits the root of a branch may be
FLARE = 0.8  # the wall flares around a branch for this share of the greatest branch radius
STICKS_OUT_MM = 1.5  # less than this is the roughness of the wall
MIN_WALL_POINTS = 16
TIGHT_BEND = 0.25  # the vessel's radius over the bend's, from which its inner wall may fold
FOLD_PROBE_MM = (1.2, 4.0)  # outwards and along: a wall that leans by over 17° is a fold, not the dome of a sac


@dataclass(frozen=True, eq=False)
class Section:
    """``outline`` (N, 3), ``centroid`` and the points of ``branches`` that lie in the plane are in RAS millimetres."""

    outline: np.ndarray
    centroid: np.ndarray
    normal: np.ndarray
    branches: np.ndarray
    chord_across_fold: np.ndarray | None = None

    @cached_property
    def chord(self) -> np.ndarray:
        return longest_chord(self.outline) if self.chord_across_fold is None else self.chord_across_fold

    @cached_property
    def diameter(self) -> float:
        return float(np.linalg.norm(self.chord[1] - self.chord[0]))

    @cached_property
    def width(self) -> float:
        """The extent perpendicular to the chord. In a fold it runs on into the other limb, so the chord is used."""
        extent = float(np.ptp(self.outline @ np.cross(self.normal, unit(self.chord[1] - self.chord[0]))))
        return min(extent, self.diameter)

    def wall_without_branches(self, flare_mm: float = FLARE * BRANCH_RADIUS_MM) -> np.ndarray:
        clear = KDTree(self.branches).query(self.outline)[0] > flare_mm
        return keep_wall(self, clear).outline

    @cached_property
    def radius(self) -> float:
        """Of the circle of equal area."""
        spokes = self.outline - self.centroid
        area = abs(np.cross(spokes, np.roll(spokes, -1, axis=0)).sum(axis=0) @ self.normal) / 2
        return min(float(np.sqrt(area / np.pi)), self.diameter / 2)


def cut(field: Volume, point: np.ndarray, normal: np.ndarray, radius: float, branch_radius: float) -> Section | None:
    """The section of the vessel at ``point``, or None where there is none. ``radius`` is a guess at its size."""
    axes = plane_axes(normal)
    half_width = 1.3 * radius + 1.5 * branch_radius
    while True:
        offsets = np.arange(-np.ceil(half_width / PIXEL_MM), np.ceil(half_width / PIXEL_MM) + 1) * PIXEL_MM
        values = sample(field, point + offsets[:, None, None] * axes[0] + offsets[None, :, None] * axes[1])
        # Closing seals a slit of a voxel, such as the flap of a dissection.
        region = _nearest_region((values > LEVEL) | ndimage.binary_closing(values > LEVEL, np.ones((2, 2))), radius)
        if region is None:
            return None
        body, branches = _split_off_branches(region, branch_radius)
        if half_width >= MAX_HALF_WIDTH_MM or body.sum() == body[3:-3, 3:-3].sum():
            break
        half_width = min(1.6 * half_width, MAX_HALF_WIDTH_MM)
    alone = np.where(region == (values > LEVEL), values, region)
    outline = max(find_contours(np.pad(alone, 1), LEVEL), key=len) - 1
    outline, centroid, branch_points = (
        point + (pixels * PIXEL_MM + offsets[0]) @ axes
        for pixels in (outline, np.argwhere(body).mean(axis=0), np.argwhere(branches))
    )
    return Section(outline, centroid, normal, branch_points)


def keep_wall(section: Section, wall: np.ndarray) -> Section:
    """Keep these points of the outline, so that it passes straight over the rest."""
    return replace(section, outline=section.outline[wall]) if np.count_nonzero(wall) >= MIN_WALL_POINTS else section


def unfold(section: Section, field: Volume, curvature: np.ndarray) -> Section:
    """At a kink the plane runs on into the other limb. There, take the chord across the bend, which stays true."""
    inwards = unit(curvature)
    across = section.outline @ np.cross(section.normal, inwards)
    if np.linalg.norm(curvature) * np.ptp(across) / 2 < TIGHT_BEND:
        return section
    outwards, along = FOLD_PROBE_MM
    innermost = section.outline[np.argmax(section.outline @ inwards)]
    probes = innermost + outwards * inwards + np.outer([-along, along], section.normal)
    if sample(field, probes).max() <= LEVEL:
        return section
    return replace(section, chord_across_fold=section.outline[[across.argmin(), across.argmax()]])


def _nearest_region(inside: np.ndarray, reach_mm: float) -> np.ndarray | None:
    """The connected region nearest the centre, with its holes filled."""
    pixels = np.argwhere(inside)
    distances = np.linalg.norm(pixels - len(inside) // 2, axis=1) * PIXEL_MM
    if not pixels.size or distances.min() > reach_mm:
        return None
    labels, _ = ndimage.label(inside)
    outside, _ = ndimage.label(np.pad(labels != labels[tuple(pixels[distances.argmin()])], 1, constant_values=True))
    return outside[1:-1, 1:-1] != outside[0, 0]


def _split_off_branches(region: np.ndarray, branch_radius: float) -> tuple[np.ndarray, np.ndarray]:
    """What a disc wider than any branch can reach, and what sticks out beyond that."""
    depth = ndimage.distance_transform_edt(region, PIXEL_MM)

    def beyond(disc: float) -> np.ndarray:
        return region & (ndimage.distance_transform_edt(depth <= disc, PIXEL_MM) > disc + STICKS_OUT_MM)

    branches = beyond(min(branch_radius, BRANCH_SHARE * depth.max()))
    if branches.any():  # a branch may leave through a funnel that is wider than itself
        funnels = beyond(min(FUNNEL * branch_radius, FUNNEL * BRANCH_SHARE * depth.max()))
        branches = ndimage.binary_propagation(branches, mask=funnels | branches)
    return region & ~branches, branches
