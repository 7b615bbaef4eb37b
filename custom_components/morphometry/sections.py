"""Cross-sections of a vessel, without the branches that leave it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from skimage.measure import find_contours

from ..io.volume import Volume
from .grid import plane_axes, sample, unit
from .surface import LEVEL, longest_chord

PIXEL_MM = 1.0  # the outline is interpolated, so it is much finer than this
MAX_HALF_WIDTH_MM = 110.0
BRANCH_RADIUS_MM = 5.5  # anything thinner that sticks out of the section is a side branch
BRANCH_SHARE = 0.6  # of the section's own inscribed radius, which lowers that limit in a thin vessel
STICKS_OUT_MM = 1.5  # less than this is the roughness of the wall
OSTIUM_MM = 3.5  # the wall flares this far around a branch
TIGHT_BEND = 0.25  # the vessel's radius over the bend's, from which its inner wall may fold
FOLD_PROBE_MM = (1.2, 4.0)  # outwards and along: a wall that leans by over 17° is a fold, not the dome of a sac


@dataclass(frozen=True, eq=False)
class Section:
    """``outline`` (N, 3) and ``centroid`` are in RAS millimetres; ``radius`` is that of the circle of equal area."""

    outline: np.ndarray
    centroid: np.ndarray
    normal: np.ndarray
    radius: float
    chord: np.ndarray
    folded: bool = False

    @property
    def diameter(self) -> float:
        return float(np.linalg.norm(self.chord[1] - self.chord[0]))


def cut(field: Volume, point: np.ndarray, normal: np.ndarray, radius: float, branch_radius: float) -> Section | None:
    """The section of the vessel at ``point``, or None where there is none. ``radius`` is a guess at its size."""
    axes = plane_axes(normal)
    half_width = 1.5 * radius + 2 * branch_radius
    while True:
        offsets = np.arange(-np.ceil(half_width / PIXEL_MM), np.ceil(half_width / PIXEL_MM) + 1) * PIXEL_MM
        values = sample(field, point + offsets[:, None, None] * axes[0] + offsets[None, :, None] * axes[1])
        region = _nearest_region(values > LEVEL, radius)
        if region is None:
            return None
        body, branches = _split_off_branches(region, branch_radius)
        if half_width >= MAX_HALF_WIDTH_MM or body.sum() == body[3:-3, 3:-3].sum():
            break
        half_width = min(1.6 * half_width, MAX_HALF_WIDTH_MM)
    outline = _outline(values, region, branches) * PIXEL_MM + offsets[0]
    following = np.roll(outline, -1, axis=0)
    area = abs(np.sum(outline[:, 0] * following[:, 1] - outline[:, 1] * following[:, 0])) / 2
    centroid = np.argwhere(body).mean(axis=0) * PIXEL_MM + offsets[0]
    outline = point + outline @ axes
    return Section(outline, point + centroid @ axes, normal, float(np.sqrt(area / np.pi)), longest_chord(outline))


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
    chord = section.outline[[across.argmin(), across.argmax()]]
    return replace(section, chord=chord, radius=min(section.radius, np.ptp(across) / 2), folded=True)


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
    disc = min(branch_radius, BRANCH_SHARE * depth.max())
    beyond = ndimage.distance_transform_edt(depth <= disc, PIXEL_MM) - disc
    branches = region & (beyond > STICKS_OUT_MM)
    return region & ~branches, branches


def _outline(values: np.ndarray, region: np.ndarray, branches: np.ndarray) -> np.ndarray:
    """The region's boundary in pixels, passing straight over the mouth of each branch."""
    alone = np.where(region == (values > LEVEL), values, region)
    outline = max(find_contours(np.pad(alone, 1), LEVEL), key=len) - 1
    if not branches.any():
        return outline
    clearance = ndimage.distance_transform_edt(~branches, PIXEL_MM)
    wall = ndimage.map_coordinates(clearance, outline.T, order=1, mode="nearest") > OSTIUM_MM
    return outline[wall] if np.count_nonzero(wall) >= 3 else outline
