"""Whether a mask marks the background, as one does that is inverted or counted from 1."""

import numpy as np

from ..io.volume import Volume
from ..voxels import bounding_box

FILLED_EDGES = 0.9  # a rounded object touches few edges of its box, however tightly it is cropped
LEAST_BACKGROUND_ML = 8  # a cube of 20 mm; a lesion of a few voxels may fill its box
GAS_HU = -500  # halfway from air to tissue
MOST_IN_GAS = 0.25  # of a vessel's mask; a wide outline beside a lung or a sinus has far less


def why_background(mask: Volume) -> str | None:
    """What shows it in any anatomy, with no scan, or None."""
    if (box := bounding_box(mask.array)) is None or _volume_ml(mask) < LEAST_BACKGROUND_ML:
        return None
    part, ends = mask.array[box], [0, -1]
    edges = np.concatenate([part[ends][:, ends], part[ends][:, :, ends], part[:, ends][:, :, ends]], axis=None)
    # A solid block within the image is a phantom. One with a hole is the inverted label of a crop.
    surrounds = part.shape == mask.array.shape or not part.all()
    return "it fills a box out to its corners" if surrounds and np.mean(edges > 0) > FILLED_EDGES else None


def why_no_vessel(mask: Volume, scan: Volume | None, largest_ml: float) -> str | None:
    """What shows that a mask is not of blood or clot, or None."""
    if (volume_ml := _volume_ml(mask)) > largest_ml:
        return f"it covers {volume_ml / 1000:.1f} litres"
    if scan is not None and volume_ml and (share := np.mean(scan.array[mask.array > 0] < GAS_HU)) > MOST_IN_GAS:
        return f"{share:.0%} of it lies in air"
    return None


def _volume_ml(mask: Volume) -> float:
    return np.count_nonzero(mask.array) * mask.voxel_mm3 / 1000
