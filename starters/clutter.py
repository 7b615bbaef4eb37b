"""What the few real patients show too rarely: neighbours that lie on the wall, and calcium inside thrombus."""

import numpy as np
from scipy import ndimage

from custom_components.io.hounsfield import AIR_HU
from custom_components.simulation.canvas import smooth_noise
from custom_components.voxels import bounding_box

CROWDED, CALCIFIED = 0.45, 0.16  # shares of the scans
REACH_MM, WALL_MM = (8, 30), (0.8, 3.0)
CONTACT_MM, CONTACT_RARITY = 35, (-0.3, 0.9)  # the size of a contact, and its rarity in spreads of the noise
DONOR_OFFSET_MM = ((-70, -15, -40), (70, 80, 40))
FAT_HU, DENSEST_DONOR_HU = (-35, 5), 450
FLECK_MM, FLECK_RARITY, CALCIUM_HU = 6, (0.6, 2.2), (150, 800)
LAYER_SHARE, LAYER_DEPTH_MM = 0.6, (1, 8)  # calcium forms in layers more often than in lumps


def add_clutter(rng: np.random.Generator, hu: np.ndarray, label: np.ndarray, spacing: np.ndarray) -> None:
    """In place. The label holds as it is."""
    if not (box := bounding_box(label, REACH_MM[1] / spacing)):
        return
    if rng.random() < CROWDED:
        donor = np.where(ndimage.maximum_filter(label, (7, 7, 3)) > 0, AIR_HU, hu)
        donor = np.roll(donor, np.rint(-rng.uniform(*DONOR_OFFSET_MM) / spacing).astype(int), (0, 1, 2))
        _crowd(rng, hu[box], donor[box], label[box], spacing)
    if rng.random() < CALCIFIED and (box := bounding_box(label == 2, 4)):
        _calcify(rng, hu[box], label[box], spacing)


def _crowd(rng: np.random.Generator, hu: np.ndarray, donor: np.ndarray, label: np.ndarray, spacing: np.ndarray) -> None:
    """Tissue from elsewhere in the scan takes the place of fat or lung, so that it has real texture and noise."""
    outside = ndimage.distance_transform_edt(label == 0, spacing) - spacing[0] / 2
    field = smooth_noise(rng, hu.shape, hu.shape * spacing / CONTACT_MM) - rng.uniform(*CONTACT_RARITY)
    contact = np.clip(8 * (field - (outside / rng.uniform(*REACH_MM)) ** 2), 0, 1)
    clear_of_wall = np.clip((outside - rng.uniform(*WALL_MM)) / spacing[0] + 1, 0, 1) * (label == 0)
    smooth, smooth_donor = (ndimage.gaussian_filter(array, (0.7, 0.7, 0)) for array in (hu, donor))
    gives_way = np.interp(smooth, FAT_HU, [1, 0]) * np.clip((smooth_donor - smooth) / 30, 0, 1)
    hu += contact * clear_of_wall * gives_way * (donor.clip(max=DENSEST_DONOR_HU) - hu)


def _calcify(rng: np.random.Generator, hu: np.ndarray, label: np.ndarray, spacing: np.ndarray) -> None:
    flecks = smooth_noise(rng, hu.shape, hu.shape * spacing / FLECK_MM) - rng.uniform(*FLECK_RARITY)
    if rng.random() < LAYER_SHARE:
        depth = ndimage.distance_transform_edt(label != 1, spacing) - rng.uniform(*LAYER_DEPTH_MM)
        flecks = np.minimum(flecks + 1, 1 - np.abs(depth) / spacing[0])
    share = ndimage.gaussian_filter(flecks.clip(0, 1) * (label == 2), (0.5, 0.5, 0.3))
    hu += share * rng.uniform(*CALCIUM_HU)
