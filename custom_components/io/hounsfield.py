"""Whether values are Hounsfield units. A network given anything else finds nothing, and that must not pass as healthy.

No header says so reliably, so the test is where the values pile up: air at -1000, soft tissue just above 0.
"""

import math
from pathlib import Path

import numpy as np

from ..errors import UserError

AIR_HU = -1024
ENHANCED_BLOOD_HU = 70  # plain blood stays under 60; below this, nobody can tell lumen from thrombus
NO_VALUE = np.iinfo(np.int16).min
PADDING_BELOW_HU = -1100
STORAGE_OFFSET = 1024
STORAGE_OFFSETS = (1000, STORAGE_OFFSET)
SAMPLE_VOXELS = 2_000_000


def to_int16(values: np.ndarray, offset: float) -> np.ndarray:
    """Rounded and saturated; what is not finite becomes ``NO_VALUE``."""
    if offset == 0 and np.can_cast(values.dtype, np.int16):
        return values
    shifted = np.rint(values + np.float64(offset))
    shifted[~np.isfinite(shifted)] = NO_VALUE
    return shifted.clip(NO_VALUE, np.iinfo(np.int16).max).astype(np.int16)


def needs_offset(path: Path, array: np.ndarray, *, hu_offset: float) -> bool:
    """False if the scan was right as stored, as in a cohort of which only some need ``hu_offset``.

    ``array`` has had ``hu_offset`` added, and still holds its padding. It is refused if it is wrong either way.
    """
    step = math.ceil((array.size / SAMPLE_VOXELS) ** (1 / 3))
    sample = array[::step, ::step, ::step].astype(np.float32)
    fault = _fault(sample)
    lost_its_tissue = abs(hu_offset) >= STORAGE_OFFSET / 2 and not _has_tissue_peak(sample)
    if not (fault or lost_its_tissue):
        return True
    stored_fault = _fault(np.where(sample == NO_VALUE, sample, sample - hu_offset))
    if not stored_fault and abs(hu_offset) in STORAGE_OFFSETS:
        return False
    if not stored_fault:
        raise UserError(
            f"{path} is in Hounsfield units as stored, and --hu_offset {hu_offset:g} would spoil it. "
            "Run this scan without --hu_offset."
        )
    if not fault:
        return True
    for offset in (-STORAGE_OFFSET, STORAGE_OFFSET):
        if stored_fault == _stored_off_by(-offset) and hu_offset != offset:
            raise UserError(f"{path} is not in Hounsfield units: {stored_fault}. Pass --hu_offset {offset}.")
    raise UserError(
        f"{path} is not in Hounsfield units: {fault}. Give the original CT, not windowed or normalised; "
        f"a CT stored {STORAGE_OFFSET} too high needs --hu_offset -{STORAGE_OFFSET}."
    )


def _fault(sample: np.ndarray) -> str | None:
    values = sample[sample >= PADDING_BELOW_HU]
    if not values.size or values.min() == values.max():
        return "it is blank"
    # Air, moved down. The band leaves out the padding values -2048 and -2000.
    if _share(sample, -2044, -2004) > 0.02:
        return _stored_off_by(-STORAGE_OFFSET)
    if _is_stored_too_high(sample):
        return _stored_off_by(STORAGE_OFFSET)
    low, high = values.min(), values.max()
    span = f"its values run from {low:g} to {high:g}"
    if high < 0 or (low >= 0 and high <= 255) or (low > -50 and np.percentile(values, 99) < 15):
        return span
    has_air_or_fat = _share(values, PADDING_BELOW_HU, -50) > 0.001
    if has_air_or_fat and _share(values, PADDING_BELOW_HU, 200) > 0.05 and np.median(values) < 2000:
        return None
    # A crop with neither must be soft tissue whose noise is not cut off at zero, as a magnitude image's is.
    near_zero = _share(values, 0, 5)
    cut_off_at_zero = near_zero > 0.001 and np.mean(values < 0) < near_zero / 1000
    if cut_off_at_zero or _share(values, 10, 90) < max(0.1, 2 * _share(values, 100, 180)):
        return f"{span} with no air or soft tissue where CT has them, as in MR"
    return None


def _stored_off_by(offset: int) -> str:
    return f"it looks like CT stored {abs(offset)} too {'high' if offset > 0 else 'low'}"


def _is_stored_too_high(sample: np.ndarray) -> bool:
    """Soft tissue lies where bone should, and air (if any) where soft tissue should."""
    lowered = sample - STORAGE_OFFSET
    if _share(sample, -1020, -980) > 0.005 or not _has_tissue_peak(lowered):
        return False
    air = lowered[(lowered > -1150) & (lowered < -900)]
    if _tissue_share(lowered) > air.size / lowered.size:
        return True
    # Mostly air around a body, or a crop of brain with some skull? A body is in the middle, a skull at the rim.
    middle = lowered[tuple(slice(size // 4, size - size // 4) for size in lowered.shape)]
    return bool(np.median(air) < -992 and _tissue_share(middle) > _tissue_share(lowered))


def _has_tissue_peak(values: np.ndarray) -> bool:
    # Only edges lie between lung and fat. Bone is a broad slope, with no such gap below it.
    return _tissue_share(values) > max(0.01, 4 * _share(values, -410, -180))


def _tissue_share(values: np.ndarray) -> float:
    return _share(values, -125, 105)


def _share(values: np.ndarray, low: float, high: float) -> float:
    return float(np.mean((values >= low) & (values <= high)))
