"""The same patient as another: in another phase, size and pose, and on another scanner."""

import math

import numpy as np
from scipy import ndimage

from ...io.hounsfield import AIR_HU, ENHANCED_BLOOD_HU
from ...io.volume import Volume
from ...voxels import bounding_box
from ..canvas import smooth_noise
from ..draws import choose
from ..scanner import BLOOD_HU
from .patient import Patient, fetch, scanner_noise

PHASES = {"own": 0.5, "dimmer": 0.25, "plain": 0.25}
DIMMER_BLOOD_HU = (85, 220)
PLAIN_BLOOD_HU = (32, 52)
BONE_ABOVE_BLOOD_HU = 110
MOST_THINNING_HU = 210  # any more would take the spine along
SCALE = (0.84, 1.16)
TURN_DEGREES = 9  # this and the next two are standard deviations
LEAN = 0.07
WARP_MM, WARP_LENGTH_MM = 2.2, 60
THICK_SLICE_SHARE, THICKEST_SLICE_MM = 0.3, 6.1
ADDED_NOISE_HU = 9  # the mean of an exponential distribution
SHIFT_HU = 5


def change_phase(rng: np.random.Generator, patient: Patient) -> None:
    """Thin the contrast in the aorta and in all that is about as bright. What lies beside denser bone is bone."""
    phase, blood_hu = choose(rng, PHASES), float(np.median(patient.blood_hu()))
    wanted_hu = rng.uniform(*(PLAIN_BLOOD_HU if phase == "plain" else DIMMER_BLOOD_HU))
    if phase == "own" or not max(wanted_hu, ENHANCED_BLOOD_HU) < blood_hu < wanted_hu + MOST_THINNING_HU:
        return
    noise_hu = patient.noise_hu()
    smooth = ndimage.gaussian_filter(patient.hu, (0.6, 0.6, 0))
    dense = smooth > blood_hu + BONE_ABOVE_BLOOD_HU
    bone = dense | (ndimage.maximum_filter(dense, (5, 5, 1)) & (patient.outer < 0.05))
    lost = (1 - (wanted_hu - BLOOD_HU) / (blood_hu - BLOOD_HU)) * (patient.hu - BLOOD_HU).clip(0) * ~bone
    patient.hu -= lost
    patient.hu += noise_hu * np.clip(lost / (blood_hu - BLOOD_HU), 0, 1) * scanner_noise(rng, lost.shape)


def rescan(rng: np.random.Generator, patient: Patient) -> tuple[Volume, Volume]:
    """The scan and its label. Without contrast the whole aorta is labelled lumen, as no one could draw its thrombus."""
    is_plain = np.median(patient.blood_hu()) < ENHANCED_BLOOD_HU
    arrays, spacing = [patient.hu, patient.outer, patient.lumen], patient.spacing.copy()
    if rng.random() < THICK_SLICE_SHARE and 2 * spacing[2] < THICKEST_SLICE_MM:
        arrays, spacing[2] = [(array[..., :-1:2] + array[..., 1::2]) / 2 for array in arrays], 2 * spacing[2]

    aorta = bounding_box(arrays[1] > 0.5) or tuple(map(slice, patient.hu.shape))
    centre = [(side.start + side.stop) / 2 for side in aorta[:2]]
    shape = arrays[0].shape
    x, y, z = np.ix_(*(np.arange(size, dtype=np.float32) for size in shape))
    turn, pixel = math.radians(rng.normal(0, TURN_DEGREES)), float(spacing[0])
    heights = (z - z.mean()) * float(spacing[2])
    warp_x, warp_y = (
        (
            WARP_MM * smooth_noise(rng, shape, np.multiply(shape, spacing) / WARP_LENGTH_MM)
            + rng.normal(0, LEAN) * heights
        )
        / pixel
        for _ in range(2)
    )
    x, y = x - centre[0], y - centre[1]
    from_x = centre[0] + math.cos(turn) * x - math.sin(turn) * y + warp_x
    from_y = centre[1] + math.sin(turn) * x + math.cos(turn) * y + warp_y
    hu = fetch(arrays[0], from_x, from_y)
    outer, lumen = (fetch(array, from_x, from_y, "bilinear") for array in arrays[1:])

    hu = hu + rng.normal(0, SHIFT_HU) + min(rng.exponential(ADDED_NOISE_HU), 40) * scanner_noise(rng, shape)
    label = (outer > 0.5) * np.where(is_plain | (lumen > 0.5), 1, 2)
    affine = np.diag([*(spacing * rng.uniform(*SCALE) * rng.uniform(0.95, 1.05, 3)).round(3), 1])
    return Volume(np.rint(hu).clip(AIR_HU, 3071).astype(np.int16), affine), Volume(label.astype(np.uint8), affine)
