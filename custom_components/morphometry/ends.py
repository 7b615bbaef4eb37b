"""The ends of a trunk: its end faces, and the landmarks that a mask shows only part of."""

from dataclasses import replace

import numpy as np

from ..io.volume import Volume
from .curves import tangents
from .grid import sample, unit
from .landmarks import TOO_SHORT
from .result import Unmeasurable
from .sections import BRANCH_RADIUS_MM, Section, cut
from .stack import DIAMETER_NOISE_MM
from .surface import LEVEL
from .trunk import Trunk

MAX_RUN_TO_FACE_MM = 80.0
STUMP_MM = 20.0  # longer iliac arteries are found in the vessel tree
STUMP_NARROWING, STUMP_ELONGATION = 0.92, 1.35
SQUARE_FACE = np.cos(np.radians(30))  # a face that slants more is elongated by its slant alone
MIN_THORACIC_DROP_MM = 150.0  # a shorter trunk is taken to start below the arch
LEVEL_START = np.sin(np.radians(30))
ARCH_UNDERSIDE_MM = 35.0
ARCH_ELONGATION = 1.2


def run_to_face(field: Volume, points: np.ndarray) -> np.ndarray:
    """Lengthen or shorten the line's far end, so that it stops where it leaves the mask."""
    inside = np.flatnonzero(sample(field, points) > LEVEL)
    if not inside.size:
        raise Unmeasurable(TOO_SHORT)
    last = inside[-1]
    ray = points[last] + np.arange(0, MAX_RUN_TO_FACE_MM, 0.1)[:, None] * tangents(points)[last]
    return np.vstack([points[: last + 1], ray[np.argmax(sample(field, ray) <= LEVEL)]])


def outward_normal(field: Volume, point: np.ndarray) -> np.ndarray:
    """The way out of the mask, averaged over a few voxels around a point on its surface."""
    offsets = np.mgrid[-4:5, -4:5, -4:5].reshape(3, -1).T
    offsets = offsets[np.linalg.norm(offsets, axis=1) <= 4] * max(1.0, field.spacing.max() / 2)
    return -unit(sample(field, point + offsets) @ offsets)


def meets(section: Section, face_point: np.ndarray, face_normal: np.ndarray, margin_mm: float) -> bool:
    nearby = np.linalg.norm(section.centroid - face_point) < section.diameter
    return bool(nearby and ((section.outline - face_point) @ face_normal).max() > -margin_mm)


def above_stumps(field: Volume, trunk: Trunk) -> np.ndarray | None:
    """The line down to the bifurcation, if the mask ends in iliac stumps that are too short to trace.

    Stumps make an end face that is longer than the aorta is wide, yet narrower across. No aneurysm is narrower.
    """
    to_end = trunk.positions[-1] - trunk.positions
    above = trunk.whole & (to_end > STUMP_MM) & (to_end < 2 * STUMP_MM)
    normal = outward_normal(field, trunk.points[-1])
    if not above.any() or normal @ tangents(trunk.points)[-1] < SQUARE_FACE:
        return None
    calibre = np.median(trunk.diameters[above])
    face = cut(field, trunk.points[-1] - field.spacing.max() * normal, normal, calibre / 2, BRANCH_RADIUS_MM)
    if face is None:
        return None
    across = face.width
    if across > STUMP_NARROWING * calibre or face.diameter < max(calibre, STUMP_ELONGATION * across):
        return None
    single = trunk.whole & (to_end >= across / 2) & (trunk.diameters <= calibre + DIAMETER_NOISE_MM)
    return trunk.points[: np.flatnonzero(single)[-1] + 1] if single.any() else None


def with_part_of_arch(trunk: Trunk) -> Trunk:
    """Mark a long trunk that starts in the arch, and drop the sections that run along the arch instead of across it.

    A scan that ends in the arch leaves its underside. Sections there grow longer but, unlike a sac's, no wider.
    """
    below = trunk.whole & (trunk.positions > ARCH_UNDERSIDE_MM) & (trunk.positions < 2 * ARCH_UNDERSIDE_MM)
    if np.ptp(trunk.points[:, 2]) < MIN_THORACIC_DROP_MM or not below.any():
        return trunk
    calibre = trunk.diameters[below].max()
    top = [section for section in trunk.sections[: np.argmax(below)] if section]
    limit = ARCH_ELONGATION * calibre
    if any(section.diameter > limit for section in top) and all(section.width < 1.1 * calibre for section in top):
        first = np.flatnonzero(trunk.diameters[: np.argmax(below)] > calibre + DIAMETER_NOISE_MM)[-1] + 1
        sections: list[Section | None] = [None] * first + trunk.sections[first:]
        whole = trunk.whole & (np.arange(len(sections)) >= first)
        return replace(trunk, sections=sections, whole=whole, starts_at_arch=True)
    return replace(trunk, starts_at_arch=True) if -tangents(trunk.points)[0, 2] < LEVEL_START else trunk
