"""Ways to spoil a good mask of an aorta, for ``review.py``. Each takes a scan and its mask in RAS order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from custom_components.io import Volume

LUMEN, THROMBUS = 1, 2
SOFT_TISSUE_HU = (0, 130)
ORGAN_HU = 40  # an organ is what lies within this of its seed
LEAST_ORGAN_ML, LEAST_THROMBUS_ML = 8, 3
SAC_THROMBUS_ML = 20
TRIES = 200


class NotPossible(Exception):
    """This case has no place for that damage."""


@dataclass(frozen=True)
class Subject:
    scan: Volume
    mask: Volume
    rng: np.random.Generator

    @cached_property
    def heights(self) -> np.ndarray:
        """Of each slice, in mm."""
        return np.arange(self.mask.array.shape[2]) * self.mask.spacing[2]

    @cached_property
    def smooth_hu(self) -> np.ndarray:
        return ndimage.gaussian_filter(self.scan.array.astype(np.float32), 1.5 / self.scan.spacing)

    @cached_property
    def outside_mm(self) -> np.ndarray:
        return ndimage.distance_transform_edt(self.mask.array == 0, self.mask.spacing)

    def level(self, low: float = 0.3, high: float = 0.85) -> float:
        """A height between these shares of the mask's extent."""
        return float(np.quantile(self.heights[self.mask.array.any((0, 1))], self.rng.uniform(low, high)))

    def slab(self, length_mm: float) -> np.ndarray:
        return np.abs(self.heights - self.level()) <= length_mm / 2

    def voxel_of(self, allowed: np.ndarray) -> np.ndarray:
        if not allowed.any():
            raise NotPossible
        return np.array(np.unravel_index(self.rng.choice(np.flatnonzero(allowed)), allowed.shape))

    def ellipsoid(self, centre: np.ndarray, radii_mm: np.ndarray) -> np.ndarray:
        axes = np.ogrid[tuple(map(slice, self.mask.array.shape))]
        steps = self.mask.spacing / radii_mm
        return np.asarray(sum(((axes[n] - centre[n]) * steps[n]) ** 2 for n in range(3)) <= 1)

    def piece_at(self, seed: np.ndarray, region: np.ndarray, least_ml: float) -> np.ndarray | None:
        pieces, _ = ndimage.label(ndimage.binary_opening(region))
        piece = (pieces == pieces[tuple(seed)]) & (pieces > 0)
        return piece if piece.sum() * self.mask.voxel_mm3 >= 1000 * least_ml else None


def another_organ(case: Subject) -> np.ndarray:
    """Part of whatever lies within 25 mm, such as bowel, vein, liver or muscle, as lumen or as thrombus."""
    near = (case.outside_mm > 4) & (case.outside_mm < 25) & (case.smooth_hu > SOFT_TISSUE_HU[0])
    for _ in range(TRIES):
        seed = case.voxel_of(near & case.slab(20))
        alike = np.abs(case.smooth_hu - case.smooth_hu[tuple(seed)]) < ORGAN_HU
        region = alike & case.ellipsoid(seed, case.rng.uniform(18, 40, 3)) & (case.mask.array == 0)
        if (organ := case.piece_at(seed, region, LEAST_ORGAN_ML)) is not None:
            return np.where(organ, case.rng.choice([LUMEN, THROMBUS]), case.mask.array)
    raise NotPossible


def lost_stretch(case: Subject) -> np.ndarray:
    """15 to 70 mm from the middle, or everything above or below a level."""
    above, below = case.heights > case.level(0.55, 0.8), case.heights < case.level(0.4, 0.6)
    middle = case.slab(case.rng.uniform(15, 70))
    return case.mask.array * ~(middle, middle, above, below)[case.rng.integers(4)]


def false_thrombus(case: Subject) -> np.ndarray:
    """Soft tissue against one side of the wall, as a crus or a vein is: 6 to 14 mm thick and 30 to 80 mm long."""
    soft = (case.smooth_hu > SOFT_TISSUE_HU[0]) & (case.smooth_hu < SOFT_TISSUE_HU[1])
    for _ in range(TRIES):
        seed = case.voxel_of(soft & (case.outside_mm > 2) & (case.outside_mm < 5) & case.slab(20))
        radii = np.array([*case.rng.uniform(12, 22, 2), case.rng.uniform(15, 40)])
        region = (soft | (case.outside_mm < 2.5)) & (case.outside_mm < case.rng.uniform(6, 14))
        region &= case.ellipsoid(seed, radii) & (case.mask.array == 0)
        if (clot := case.piece_at(seed, region, LEAST_THROMBUS_ML)) is not None:
            return np.where(clot, THROMBUS, case.mask.array)
    raise NotPossible


def missed_thrombus(case: Subject) -> np.ndarray:
    return _with_thrombus(case) == LUMEN


def thrombus_as_lumen(case: Subject) -> np.ndarray:
    return _with_thrombus(case) > 0


def swollen(case: Subject) -> np.ndarray:
    """By 3 mm all round."""
    distances, nearest = ndimage.distance_transform_edt(case.mask.array == 0, case.mask.spacing, return_indices=True)
    return case.mask.array[tuple(nearest)] * (distances <= 3)


def shrunken(case: Subject) -> np.ndarray:
    """By 3 mm all round."""
    return case.mask.array * (ndimage.distance_transform_edt(case.mask.array > 0, case.mask.spacing) > 3)


def shifted(case: Subject) -> np.ndarray:
    """By 5 to 9 mm within the slices, as a mask drawn on another phase may be."""
    angle = case.rng.uniform(0, 2 * np.pi)
    offset_mm = case.rng.uniform(5, 9) * np.array([np.cos(angle), np.sin(angle), 0])
    return ndimage.shift(case.mask.array, np.rint(offset_mm / case.mask.spacing), order=0)


def mirrored(case: Subject) -> np.ndarray:
    return case.mask.array[::-1]


def lost_iliac(case: Subject) -> np.ndarray:
    """One of the two pieces below the crotch, where both are at least 20 mm long."""
    levels = np.flatnonzero(case.mask.array.any((0, 1)))
    for top in [z + 1 for z in levels[::-1] if ndimage.label(case.mask.array[..., z])[1] > 1]:
        pieces, _ = ndimage.label(case.mask.array[..., :top] > 0)
        lengths = np.array([box[2].stop - box[2].start for box in ndimage.find_objects(pieces)]) * case.mask.spacing[2]
        if len(limbs := np.flatnonzero(lengths >= 20) + 1) > 1:
            spoiled = case.mask.array.copy()
            spoiled[..., :top][pieces == case.rng.choice(limbs)] = 0
            return spoiled
    raise NotPossible


def lost_side(case: Subject) -> np.ndarray:
    """The back half of the aorta over 60 to 120 mm, as where one lumen of a dissection is missed."""
    spoiled = case.mask.array.copy()
    for z in np.flatnonzero(case.slab(case.rng.uniform(60, 120)) & spoiled.any((0, 1))):
        spoiled[:, : round(ndimage.center_of_mass(spoiled[..., z] > 0)[1]), z] = 0
    return spoiled


def speckled(case: Subject) -> np.ndarray:
    """Forty false specks of 4 to 8 mm within the body."""
    spoiled, places = case.mask.array.copy(), np.argwhere(case.scan.array[::3, ::3, ::3] > SOFT_TISSUE_HU[0]) * 3
    for centre in case.rng.choice(places, 40):
        spoiled[case.ellipsoid(centre, case.rng.uniform(2, 4, 3)) & (spoiled == 0)] = LUMEN
    return spoiled


def _with_thrombus(case: Subject) -> np.ndarray:
    if np.count_nonzero(case.mask.array == THROMBUS) * case.mask.voxel_mm3 < 1000 * SAC_THROMBUS_ML:
        raise NotPossible
    return case.mask.array


Damage = Callable[[Subject], np.ndarray]
DESIGNED_FOR: tuple[Damage, ...] = (another_organ, lost_stretch, false_thrombus)
# These were written after the score was fixed, and it must not be tuned on them. Only the first has a sign of its own.
OTHERS: tuple[Damage, ...] = (
    *(missed_thrombus, thrombus_as_lumen, swollen, shrunken, shifted),
    *(mirrored, lost_iliac, lost_side, speckled),
)
