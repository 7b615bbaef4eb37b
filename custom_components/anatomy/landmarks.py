"""Finding the body, the brain and contrast-filled arteries in a scan, without a network."""

import numpy as np
from scipy import ndimage

from ..io.volume import Volume
from ..resample import Grid, ras_grid, resample_scan
from ..voxels import ALL_NEIGHBOURS, Box, bounding_box, crop

BODY_ABOVE_HU = -500  # halfway from air to soft tissue
ENHANCED_HU = 110  # above clotted blood and every soft tissue without contrast
BRAIN_SECTION_MM2 = 5000
HEAD_BELOW_BRAIN_TOP_MM = 180  # the foramen magnum lies about 130 mm below the highest such section
BODY_MARGIN_MM = 6
AORTA_SECTION_MM2 = 1000  # beside any sac the aorta is this narrow, and a stomach full of oral contrast is not
LONG_VESSEL_MM = 28  # longer than the calcium of a pineal gland or choroid plexus
AORTA_FROM_MIDLINE_MM = 60  # the marrow of the hips is evenly bright too, but further out


def coarse(scan: Volume, spacing_mm: float | tuple[float, float, float]) -> Volume:
    return resample_scan(scan, ras_grid(scan, spacing_mm))


def body_box(scan: Volume) -> Box:
    """The box around everything but air, or the whole scan if there is nothing else."""
    box = bounding_box(scan.array > BODY_ABOVE_HU, margin=np.ceil(BODY_MARGIN_MM / scan.spacing))
    return box or tuple(slice(0, size) for size in scan.array.shape)


def brain_sections(scan: Volume) -> np.ndarray:
    """In each axial slice of a scan in RAS order, the soft tissue inside a ring of bone, if it is brain-sized."""
    bone = scan.array > 200
    brain = np.zeros_like(bone)
    for z in range(bone.shape[2]):
        enclosed = ndimage.binary_fill_holes(bone[..., z]) & (np.abs(scan.array[..., z] - 40) < 50)
        if enclosed.sum() * scan.spacing[:2].prod() > BRAIN_SECTION_MM2:
            brain[..., z] = enclosed
    return brain


def without_neck_and_chest(scan: Volume) -> Volume:
    """Cut a scan in RAS order well below the skull base. If it shows no closed skull, nothing is cut."""
    if scan.array.shape[2] * scan.spacing[2] <= HEAD_BELOW_BRAIN_TOP_MM:
        return scan
    sample = coarse(scan, (2, 2, 5))
    levels = np.flatnonzero(brain_sections(sample).any(axis=(0, 1)))
    if not len(levels):
        return scan
    lowest = levels[-1] - HEAD_BELOW_BRAIN_TOP_MM // 5
    kept = Grid.of(sample).part((*(slice(0, size) for size in sample.array.shape[:2]), slice(lowest, lowest + 10**4)))
    return crop(scan, Grid.of(scan).box_around(kept))


def cerebral_vessels(scan: Volume) -> np.ndarray:
    """Bright voxels amid brain, on a grid of about 1 mm. The rim of a bone is bright too, but has bone beside it."""
    hu = scan.array
    window = 2 * np.round(4 / scan.spacing).astype(int) + 1
    brain = ndimage.uniform_filter(((hu > -20) & (hu < ENHANCED_HU)).astype(np.float32), window) > 0.68
    hard = ndimage.maximum_filter((hu > 800) | (hu < -200), window)
    return (hu > ENHANCED_HU) & brain & ~hard


def has_cerebral_contrast(scan: Volume) -> bool:
    """Whether the brain holds long bright vessels. Calcium and noise make only short ones."""
    sample = resample_scan(scan, ras_grid(scan, 1.0))
    pieces, _ = ndimage.label(cerebral_vessels(sample), ALL_NEIGHBOURS)
    lengths = [np.linalg.norm([side.stop - side.start for side in box]) for box in ndimage.find_objects(pieces)]
    return bool(max(lengths, default=0) >= min(LONG_VESSEL_MM, 0.5 * min(sample.array.shape)))


def enhanced_columns(sample: Volume) -> np.ndarray:
    """Cores of tall, evenly bright columns, on a grid of about 2 mm. Discs and cortex break up the spine's."""
    hu = ndimage.uniform_filter(sample.array.astype(np.float32), (2, 2, 3))
    low, high = ndimage.minimum_filter(hu, (3, 3, 1)), ndimage.maximum_filter(hu, (3, 3, 1))
    pieces, _ = ndimage.label((low > ENHANCED_HU) & (high < 1.35 * low) & (high < 1100))
    tall = min(45 / sample.spacing[2], 0.8 * hu.shape[2])
    found = np.zeros(hu.shape, bool)
    midline = np.average(np.arange(len(hu)), weights=(hu > BODY_ABOVE_HU).sum((1, 2)) + 1e-6)
    for index, box in enumerate(ndimage.find_objects(pieces), start=1):
        piece = pieces[box] == index
        central = abs((box[0].start + box[0].stop) / 2 - midline) * sample.spacing[0] < AORTA_FROM_MIDLINE_MM
        narrow = piece.sum((0, 1)) * sample.spacing[:2].prod() < AORTA_SECTION_MM2
        if central and narrow.sum() >= tall and _brighter_than_its_rim(hu, box, piece):
            found[box] |= piece
    return found


def _brighter_than_its_rim(hu: np.ndarray, box: Box, piece: np.ndarray) -> bool:
    """True of an artery, and false of marrow, which has its cortex around it."""
    padded = np.pad(piece, ((3, 3), (3, 3), (0, 0)))
    ring = np.argwhere(ndimage.binary_dilation(padded, np.ones((3, 3, 1)), iterations=3) & ~padded)
    around = np.clip(ring + np.array([side.start for side in box]) - [3, 3, 0], 0, np.array(hu.shape) - 1)
    return bool(np.percentile(hu[tuple(around.T)], 70) < 1.05 * np.median(hu[box][piece]))


def has_aortic_contrast(scan: Volume) -> bool:
    return bool(enhanced_columns(coarse(scan, 2.0)).any())
