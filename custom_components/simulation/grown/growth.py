"""Putting a disease into the scan: the neighbours give way, and the sac gets the scan's own blur and noise."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...voxels import Box
from ..canvas import smooth_noise
from ..scanner import BLOOD_HU
from .disease import Disease, lumen_distance
from .patient import Patient, fetch, scanner_noise
from .vessel import Vessel, around

PUSH_REACH_MM = 12  # neighbours give way over a few times this, and further where the wall has moved far
BLEND_MM = (6, 30)  # beyond the disease the real vessel takes over gradually, so that no seam marks a sac's end
BRIGHT_RIM_MM = 2.2  # contrast blurs this far into the wall
EDGE_BLUR_VOXELS = (0.3, 0.75)
WALL_MM = (0.8, 1.6)
THROMBUS_HU = (22, 58)
THROMBUS_MOTTLE_HU = (1, 9)
WALL_UPTAKE = (0, 0.2)  # of the blood's enhancement, up to that of a portal phase
CALCIUM_HU = (250, 1100)
CALCIUM_RARITY = (0.0, 3.2)  # in spreads of the noise that places it
STRUT_HU = (700, 2600)
SWAY_MM = (5, 24)
SWAY_LENGTH_MM = (70, 170)
SWAY_REACH_MM = {"behind": 11, "in front": 24}


def bend(rng: np.random.Generator, patient: Patient, trunk: Vessel) -> None:
    """Make a stretch tortuous: it swings sideways and forwards, and takes its neighbours along."""
    heights = trunk.slices * patient.spacing[2]
    length = min(rng.uniform(*SWAY_LENGTH_MM), np.ptp(heights))
    along = np.clip((heights - rng.uniform(heights[0], heights[-1] - length)) / length, 0, 1)
    sway = min(rng.uniform(*SWAY_MM), length / 6) * np.sin(np.pi * along) ** 2
    turn = rng.uniform(0, np.pi) + rng.normal(0, 1.5) * (along - 0.5)
    shift_x, shift_y = sway * np.cos(turn), 0.8 * sway * np.abs(np.sin(turn))
    box = _box(patient, trunk, SWAY_MM[1] + 2 * SWAY_REACH_MM["in front"])
    x, y, _ = patient.coordinates(box)
    distance, angle = trunk.polar(x - shift_x, y - shift_y)
    reach = np.interp(np.sin(angle), [-1, 0], list(SWAY_REACH_MM.values()))
    share = np.exp(-(((distance - around(trunk.radii, angle) - 3).clip(0) / reach) ** 2))
    for array in (patient.hu, patient.outer, patient.lumen):
        array[box] = _moved(patient, array[box], share * shift_x, share * shift_y)


def grow(rng: np.random.Generator, patient: Patient, disease: Disease) -> None:
    step = patient.spacing[2]
    nearness = 1 - ndimage.distance_transform_edt(disease.extent < 1e-3, step) / max(rng.uniform(*BLEND_MM), step)
    if not (disease.extent >= 1e-3).any():
        return
    rows = slice(*np.flatnonzero(nearness > 0)[[0, -1]] + [0, 1])
    healthy, swollen = disease.healthy.part(rows), disease.swollen.part(rows)
    disease = replace(disease, healthy=healthy, swollen=swollen, extent=disease.extent[rows])
    growth = swollen.radii - healthy.radii
    box = _box(patient, swollen, 2.5 * (PUSH_REACH_MM + growth.max()))
    x, y, z = patient.coordinates(box)
    blood_hu, noise_hu = patient.blood_hu()[box[2]], patient.noise_hu()
    blur = rng.uniform(*EDGE_BLUR_VOXELS)

    def cover(distance: np.ndarray) -> np.ndarray:
        inside = np.clip(0.5 - distance / patient.spacing[0], 0, 1).astype(np.float32)
        return ndimage.gaussian_filter(inside, (blur, blur, 0.4), mode="nearest")

    old_wall = healthy.distance(x, y)
    emptied = _without_contrast(patient.hu[box], old_wall, cover(old_wall), blood_hu)
    distance, angle = swollen.polar(x, y)
    moved = around(growth, angle)
    gap = (distance - around(swollen.radii, angle)).clip(0)
    push = np.minimum(moved * (1 - gap / (2.5 * (PUSH_REACH_MM + np.abs(moved)))).clip(0) ** 2.5, distance)
    shift = push * np.cos(angle), push * np.sin(angle)
    hu = _moved(patient, emptied, *shift)

    size = np.array(hu.shape) * patient.spacing
    lumps, grain = (smooth_noise(rng, hu.shape, size / scale_mm) for scale_mm in (18, 5))
    wall, lumen = swollen.distance(x, y), lumen_distance(rng, disease, x, y, z, lumps)
    painted = _paint_sac(rng, hu, cover, disease, (wall, lumen), (lumps, grain), blood_hu)
    # Stretched tissue has lost some of its noise, and paint has none.
    stretched = 0.6 * np.clip(push / distance.clip(1) * 2, 0, 1)
    hu += noise_hu * np.sqrt(1 - (1 - np.maximum(painted, 0.3 * stretched)) ** 2) * scanner_noise(rng, hu.shape)

    share = np.clip(1.5 * nearness[rows], 0, 1).astype(np.float32)
    patient.hu[box] += share * (hu - patient.hu[box])
    for array, edge in ((patient.outer, wall), (patient.lumen, lumen)):
        others = _moved(patient, array[box] * (old_wall > BRIGHT_RIM_MM), *shift) * (wall > 0)
        array[box] = np.maximum(others, np.clip(0.5 - edge / (1.5 * patient.spacing[0]), 0, 1))


def _paint_sac(
    rng: np.random.Generator,
    hu: np.ndarray,
    cover: Callable[[np.ndarray], np.ndarray],
    disease: Disease,
    distances: tuple[np.ndarray, np.ndarray],
    textures: tuple[np.ndarray, np.ndarray],
    blood_hu: np.ndarray,
) -> np.ndarray:
    """Wall, thrombus, calcium, lumen and struts. Returns how much of each voxel is paint."""
    (wall, lumen), (lumps, grain) = distances, textures
    enhancement = blood_hu - BLOOD_HU
    wall_mm = rng.uniform(*WALL_MM)

    def paint(distance: np.ndarray, value: np.ndarray | float) -> np.ndarray:
        share = cover(distance)
        hu[:] += share * (value - hu)
        return share

    thrombus_hu = rng.uniform(*THROMBUS_HU)
    painted = paint(wall - wall_mm, thrombus_hu + rng.uniform(*WALL_UPTAKE) * enhancement.clip(0, 120))
    paint(wall, thrombus_hu + rng.uniform(*THROMBUS_MOTTLE_HU) * (0.8 * lumps + 0.6 * grain))
    mixing = np.minimum(rng.exponential(0.06), 0.2) * disease.extent * (np.roll(lumps, 7, 0) - 0.5)
    paint(lumen, BLOOD_HU + enhancement * (1 + mixing).clip(0.5, 1.2))
    patches = rng.uniform(*CALCIUM_RARITY) - grain - 0.5 * lumps + 2 * (1 - np.sqrt(disease.extent))
    shell = np.abs(wall - rng.uniform(0.2, 1)) - rng.uniform(0.5, 1.2)
    paint(np.maximum(shell, 2 * patches), rng.uniform(*CALCIUM_HU))
    if disease.content == "graft":
        paint(np.maximum(np.abs(lumen - 0.3) - 0.5, 3 * np.abs(grain) - rng.uniform(0.8, 2.5)), rng.uniform(*STRUT_HU))
    return painted


def _without_contrast(hu: np.ndarray, wall: np.ndarray, cover: np.ndarray, blood_hu: np.ndarray) -> np.ndarray:
    """Or the old lumen's blurred rim would be left around the thrombus as a bright line. Calcium stays."""
    rim = (wall < BRIGHT_RIM_MM) & (hu < blood_hu + 80)
    return np.where(rim, np.minimum(hu - cover * (blood_hu - BLOOD_HU), BLOOD_HU + 15), hu).astype(np.float32)


def _box(patient: Patient, vessel: Vessel, margin_mm: float) -> Box:
    outline = vessel.outline().reshape(-1, 2)
    low, high = (
        (bound / patient.spacing[:2]).astype(int) for bound in (outline.min(0) - margin_mm, outline.max(0) + margin_mm)
    )
    return (*map(slice, np.maximum(low, 0), high), slice(vessel.slices[0], vessel.slices[-1] + 1))


def _moved(patient: Patient, array: np.ndarray, shift_x: np.ndarray, shift_y: np.ndarray) -> np.ndarray:
    x, y, _ = np.ogrid[: array.shape[0], : array.shape[1], :1]
    return fetch(
        array, *(np.float32(at) - shift / float(patient.spacing[0]) for at, shift in ((x, shift_x), (y, shift_y)))
    )
