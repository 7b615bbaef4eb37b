"""Telling a head from a trunk, without a network. A scan that shows neither, such as a tight crop, may be either."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from ..io.volume import Volume
from .landmarks import BODY_ABOVE_HU, coarse

STEP_MM = 3.0
FAT_HU, LUNG_HU, BRAIN_HU, BONE_HU = (-190, -35), (-950, BODY_ABOVE_HU), (-5, 75), 200
TRUNK_SHARE, TRUNK_ML = 0.08, 15  # of fat and lung among the tissue; a brain has none
BRAIN_DEPTH_MM = 12  # from anything else; the spinal canal, also ringed by bone, is not so deep
BRAIN_SEEDS = 300
RAY_MM = 150
DIRECTIONS = np.array(list(product(range(-2, 3), repeat=3))[:62])  # one of each opposite pair
SKULL_SHARE = 0.72  # of the rays from a point in the brain; a large craniectomy still leaves this many
BRAIN_CORE_ML = 5
HEAD_ABOVE_BRAIN_MM = 150  # a bladder lies in a ring of bone too, but with a body above it
HEAD_SECTION_MM2 = 40_000  # a head's is under 30,000, and most adults' trunks are over 50,000
BRAIN_RADIUS_MM, BRAIN_SECTIONS = 35, 4  # a neck's muscles hold no such disc without fat
SPECK_MM2 = 300  # such as the hole that a calcified pineal gland leaves when it is removed with the bone
BONELESS_SHARE = 0.015  # of a section: the brain's vessels fill less, and a spine fills more


@dataclass(frozen=True)
class BodyPart:
    has_brain: bool
    has_fat_or_lung: bool
    """As a trunk has them. The face and scalp of a head whose bone was removed do not count."""
    below_brain_mm: float = 0


def body_part(scan: Volume) -> BodyPart:
    hu = coarse(scan, STEP_MM).array
    # Eroded, as the blurred edge between skin and air passes through both ranges.
    fat, lung = (ndimage.binary_erosion((hu > low) & (hu < high)) for low, high in (FAT_HU, LUNG_HU))
    count = np.count_nonzero(fat | lung)
    has_fat_or_lung = count > max(TRUNK_SHARE * np.count_nonzero(hu > BODY_ABOVE_HU), 1000 * TRUNK_ML / STEP_MM**3)
    brain = _brain_points(hu)
    if len(brain):
        return BodyPart(True, bool(has_fat_or_lung), STEP_MM * np.median(brain[:, 2]))
    return BodyPart(False, bool(has_fat_or_lung) and not _is_boneless_head(hu))


def _is_boneless_head(hu: np.ndarray) -> bool:
    """Whether sections of a head's size hold a wide disc of soft tissue and no bone, whatever value replaced it."""
    bright_shares = []
    for section in np.moveaxis(hu, 2, 0):
        area = np.count_nonzero(ndimage.binary_fill_holes(section > BODY_ABOVE_HU))
        if 0 < area * STEP_MM**2 < HEAD_SECTION_MM2 and _widest_disc_mm(section > FAT_HU[1]) > BRAIN_RADIUS_MM:
            bright_shares.append(np.count_nonzero(section > BONE_HU) / area)
    return len(bright_shares) >= BRAIN_SECTIONS and bool(np.median(bright_shares) < BONELESS_SHARE)


def _widest_disc_mm(region: np.ndarray) -> float:
    """The radius of the largest disc that fits into the region, once its small holes are filled."""
    holes, _ = ndimage.label(~np.pad(region, 1), np.ones((3, 3)))
    filled = (holes == 0) | (np.bincount(holes.ravel())[holes] * STEP_MM**2 < SPECK_MM2)
    return float(ndimage.distance_transform_edt(filled, STEP_MM).max())


def _brain_points(hu: np.ndarray) -> np.ndarray:
    """Points deep in soft tissue from which nearly every way out leads through bone. From a liver, most meet fat."""
    soft = (hu > BRAIN_HU[0]) & (hu < BRAIN_HU[1])
    soft = ndimage.uniform_filter(soft.astype(np.float32), 3) > 0.6  # which passes over vessels and noise
    deep = np.argwhere(ndimage.distance_transform_edt(soft & (hu > FAT_HU[1]), STEP_MM) > BRAIN_DEPTH_MM)
    top = np.flatnonzero((hu > BODY_ABOVE_HU).any((0, 1))).max(initial=0)
    deep = deep[(top - deep[:, 2]) * STEP_MM < HEAD_ABOVE_BRAIN_MM]
    if not len(deep):
        return deep
    seeds = np.random.default_rng(0).choice(deep, BRAIN_SEEDS)
    directions = np.r_[DIRECTIONS, -DIRECTIONS] / np.linalg.norm(np.r_[DIRECTIONS, DIRECTIONS], axis=1)[:, None]
    rays = seeds[:, None, None] + directions[:, None] * np.arange(RAY_MM / STEP_MM)[:, None]
    seen = ndimage.map_coordinates(hu, np.moveaxis(rays, -1, 0), np.float32, order=0, cval=np.nan)
    leaves = seen < FAT_HU[1]
    through_bone = ((seen > BONE_HU) & (leaves.cumsum(2) == 0)).any(2)
    decided = through_bone | leaves.any(2)  # the others run off the scan
    enclosed = through_bone.sum(1) > SKULL_SHARE * decided.sum(1)
    return seeds[enclosed] if enclosed.mean() * len(deep) * STEP_MM**3 > 1000 * BRAIN_CORE_ML else seeds[:0]
