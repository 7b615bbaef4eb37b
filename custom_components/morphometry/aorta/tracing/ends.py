"""The landmarks at a trunk's ends that a mask shows only part of: iliac stumps, and the underside of the arch."""

from dataclasses import replace

import numpy as np

from ....io.volume import Volume
from ...curves import tangents
from .faces import outward_normal
from .sections import BRANCH_RADIUS_MM, Section, cut
from .stack import DIAMETER_NOISE_MM
from .trunk import Trunk

STUMP_MM = 20.0  # longer iliac arteries are found in the vessel tree
STUMP_NARROWING, STUMP_ELONGATION = 0.92, 1.35
SQUARE_FACE = np.cos(np.radians(30))  # a face that slants more is elongated by its slant alone
MIN_THORACIC_DROP_MM, MIN_ARCH_TO_BIFURCATION_MM = 150.0, 260.0  # a shorter trunk is taken to start below the arch
LEVEL_START = np.sin(np.radians(30))
ARCH_UNDERSIDE_MM = 35.0
ARCH_ELONGATION = 1.2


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
    least_drop = MIN_ARCH_TO_BIFURCATION_MM if trunk.ends_at_bifurcation else MIN_THORACIC_DROP_MM
    if np.ptp(trunk.points[:, 2]) < least_drop or not below.any():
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
