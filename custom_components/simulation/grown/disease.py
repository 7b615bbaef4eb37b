"""The shape of what grows: where it lies, how the wall swells, and what is left as lumen."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..draws import Range, choose
from .patient import Patient
from .vessel import ANGLES, Vessel


@dataclass(frozen=True)
class Site:
    diameter_mm: tuple[float, float, float]  # least, most likely and greatest
    length_over_diameter: Range


SITES = {
    "infrarenal": Site((26, 42, 85), (1.4, 2.6)),
    "juxtarenal": Site((28, 42, 75), (1.6, 3.0)),
    "thoracic": Site((36, 48, 80), (1.5, 3.5)),
    "iliac": Site((15, 22, 48), (1.4, 2.4)),
}
SHAPES = {"fusiform": 0.74, "saccular": 0.16, "unswollen": 0.10}
CONTENTS = {"thrombus": 0.66, "open": 0.20, "graft": 0.10, "occluded": 0.04}
UNSWOLLEN_CONTENTS = {"thrombus": 0.65, "occluded": 0.35}
RENALS_ABOVE_BIFURCATION_MM = 105
RENALS_BELOW_LUNGS_MM = 75
LUNG_HU = -500
TAPER = (1.0, 2.2)  # the power of a sine along the sac
BARREL_SHARE = 0.5
LUMEN_OVER_HEALTHY = (0.75, 1.5)  # thrombus tends to leave a channel of the vessel's old width
THINNEST_LUMEN = 0.3  # of the sac's width
FLAT_FACED_SHARE = 0.35
GRAFT_LIMB_RADIUS_MM = (5, 7.5)


@dataclass(frozen=True)
class Disease:
    """A stretch of ``healthy`` vessel as it becomes. ``extent`` rises from 0 at its ends to 1 where it is worst."""

    healthy: Vessel
    swollen: Vessel
    extent: np.ndarray
    content: str


def draw_disease(rng: np.random.Generator, patient: Patient, vessel: Vessel, site: str, ends_in_fork: bool) -> Disease:
    heights = vessel.slices * patient.spacing[2]
    towards_lung = _towards_lung(patient, vessel)
    diameter = rng.triangular(*SITES[site].diameter_mm)
    length = diameter * rng.uniform(*SITES[site].length_over_diameter)
    low, high = _stretch(rng, heights, np.linalg.norm(towards_lung, axis=1) > 0.15, site, length, ends_in_fork)
    if vessel.slices[-1] < patient.hu.shape[2] - 1:
        high = min(high, heights[-1])
    if vessel.slices[0] > 0:
        low = max(low, heights[0])
    along = np.clip((heights - low) / max(high - low, 1), 0, 1)
    extent = np.sin(np.pi * along ** rng.uniform(0.75, 1.3)).clip(0) ** rng.uniform(*TAPER)
    extent = np.sin(np.pi / 2 * extent) if rng.random() < BARREL_SHARE else extent

    # The spine holds the wall behind, so a sac grows forwards, or in the chest into the lung.
    free = ndimage.gaussian_filter1d(3 * towards_lung + [0, 0.6], 25 / patient.spacing[2], axis=0, mode="nearest")
    direction = np.arctan2(free[:, 1], free[:, 0]) + rng.normal(0, 0.4)
    shape = choose(rng, SHAPES)
    radius = vessel.radii.mean(1)
    growth = max(diameter / 2 - np.average(radius, weights=extent + 1e-9), 2.5) * min(1, 1.4 * (high - low) / length)
    if shape == "fusiform":
        radii = _fusiform(rng, vessel, growth * extent, direction, heights)
    elif shape == "saccular":
        radii = _saccular(rng, vessel, min(growth + 6, (high - low) / 2), direction, heights - (low + high) / 2)
        extent = np.clip((radii - vessel.radii).max(1) / max((radii - vessel.radii).max(), 1), 0, 1)
    else:
        radii = vessel.radii
    content = choose(rng, UNSWOLLEN_CONTENTS if shape == "unswollen" else CONTENTS)
    if content == "graft" and (shape, site) not in (("fusiform", "infrarenal"), ("fusiform", "juxtarenal")):
        content = "thrombus"
    return Disease(vessel, Vessel(vessel.slices, vessel.centres, radii), extent.astype(np.float32), content)


def _towards_lung(patient: Patient, vessel: Vessel) -> np.ndarray:
    """For each section, the mean direction (N, 2) of the air just outside it. It is 0 where there is none."""
    ring = Vessel(vessel.slices, vessel.centres, vessel.radii + 10).outline() / patient.spacing[0]
    index = [ring[..., 0], ring[..., 1], np.broadcast_to(vessel.slices[:, None], ring.shape[:2])]
    lung = ndimage.map_coordinates(patient.hu, index, order=0) < LUNG_HU
    return lung @ np.c_[np.cos(ANGLES), np.sin(ANGLES)] / len(ANGLES)


def _stretch(
    rng: np.random.Generator, heights: np.ndarray, in_chest: np.ndarray, site: str, length: float, ends_in_fork: bool
) -> tuple[float, float]:
    """The heights between which the disease lies. They may be beyond the scan, whose edge then cuts the sac."""
    if site == "iliac":
        top = heights[-1] - rng.uniform(0, 12)
        return top - length, top
    lungs_end = np.percentile(heights[in_chest], 5) if in_chest.sum() > 3 else heights[-1]
    renals = heights[0] + RENALS_ABOVE_BIFURCATION_MM if ends_in_fork else lungs_end - RENALS_BELOW_LUNGS_MM
    middle = {
        "infrarenal": renals - rng.uniform(0, 25) - length / 2,
        "juxtarenal": renals + rng.uniform(-0.3, 0.5) * length,
        "thoracic": rng.uniform(min(lungs_end - 20, heights[-1]), heights[-1]),
    }[site]
    middle = max(middle, heights[0] + rng.uniform(0.1, 0.5) * length * (not ends_in_fork) + ends_in_fork * length / 2.5)
    return middle - length / 2, middle + length / 2


def _ball_along_rays(offset: np.ndarray, radius: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Where rays (N, angles) from the vessel's centre leave a circle that lies ``offset`` away; 0 if they miss it."""
    turn = ANGLES - direction[:, None]
    half_chord = radius[:, None] ** 2 - (offset[:, None] * np.sin(turn)) ** 2
    return np.where(half_chord > 0, offset[:, None] * np.cos(turn) + np.sqrt(half_chord.clip(0)), 0).clip(0)


def _fusiform(
    rng: np.random.Generator, vessel: Vessel, growth: np.ndarray, direction: np.ndarray, heights: np.ndarray
) -> np.ndarray:
    radius = vessel.radii.mean(1)
    added = _ball_along_rays(growth * rng.uniform(0.55, 1), radius + growth, direction) - radius[:, None]
    for lobes in (2, 3):
        phase = rng.uniform(0, 2 * np.pi) + heights[:, None] * rng.normal(0, 0.03)
        added *= 1 + rng.uniform(0, 0.25 / lobes) * np.cos(lobes * ANGLES + phase)
    return vessel.radii + added


def _saccular(
    rng: np.random.Generator, vessel: Vessel, ball_mm: float, direction: np.ndarray, from_middle: np.ndarray
) -> np.ndarray:
    offset = vessel.radii.mean(1) * rng.uniform(0.5, 0.9) + ball_mm * rng.uniform(0, 0.3)
    section = np.sqrt(np.clip(ball_mm**2 - (from_middle / rng.uniform(0.9, 1.3)) ** 2, 0, None))
    added = (_ball_along_rays(offset, section, direction + rng.normal(0, 0.5)) - vessel.radii).clip(0)
    return vessel.radii + ndimage.gaussian_filter(added, (0.7, 1), mode=("nearest", "wrap"))


def lumen_distance(
    rng: np.random.Generator, disease: Disease, x: np.ndarray, y: np.ndarray, z: np.ndarray, lumps: np.ndarray
) -> np.ndarray:
    """The signed distance to the lumen's edge at the points (X, Y, N)."""
    outline, extent = disease.swollen.outline(), disease.extent
    middle = (outline.max(1) + outline.min(1)) / 2
    radius, healthy = np.ptp(outline, axis=1).mean(1) / 2, disease.healthy.radii.mean(1)
    wall = disease.swollen.distance(x, y)
    angle = rng.uniform(0, 2 * np.pi) + z.ravel() * rng.normal(0, 0.015)
    aside = np.c_[np.cos(angle), np.sin(angle)]
    if disease.content == "open":
        return wall
    if disease.content == "occluded":
        return wall + 3 * radius * np.clip(4 * extent - 0.4, 0, 1) * (1 + 0.15 * lumps)
    if disease.content == "graft":
        legs = np.clip(3 * extent - 0.3, 0, 1) * np.clip((z.ravel()[extent.argmax()] + 15 - z.ravel()) / 12, 0, 1)
        limb = rng.uniform(*GRAFT_LIMB_RADIUS_MM)
        width = (1 - legs) * (healthy + 4 * np.clip(1 - 6 * extent, 0, 1)) + legs * limb
        axis, apart = (middle + disease.healthy.centres) / 2, (legs * limb * rng.uniform(1, 1.4))[:, None] * aside
        limbs = [np.hypot(x - centre[:, 0], y - centre[:, 1]) - width for centre in (axis + apart, axis - apart)]
        return np.maximum(wall, np.minimum(*limbs))

    # A smaller copy of the wall, drawn towards one side of it, leaves a crescent or a ring.
    worst = extent.argmax()
    smallest = np.clip(healthy[worst] * rng.uniform(*LUMEN_OVER_HEALTHY) / radius[worst], THINNEST_LUMEN, 0.75)
    scale = 1 - (1 - smallest) * rng.uniform(0.45, 1) * extent ** rng.uniform(0.5, 1.1)
    anchor = middle + (radius * rng.uniform(0.2, 1) ** 0.5)[:, None] * aside
    lumen = scale * disease.swollen.distance(
        anchor[:, 0] + (x - anchor[:, 0]) / scale, anchor[:, 1] + (y - anchor[:, 1]) / scale
    )
    if rng.random() < FLAT_FACED_SHARE:
        centre = anchor + scale[:, None] * (middle - anchor)
        behind = -(x - centre[:, 0]) * aside[:, 0] - (y - centre[:, 1]) * aside[:, 1]
        lumen = np.maximum(lumen, behind - scale * radius * (1.4 - rng.uniform(0.7, 1.3) * extent))
    return np.maximum(wall, lumen + rng.uniform(0, 1.2) * extent * lumps)
