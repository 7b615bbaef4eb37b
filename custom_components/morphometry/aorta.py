"""The morphometry of an aorta from its lumen and thrombus labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..errors import UserError
from ..io.volume import Volume
from ..voxels import ALL_NEIGHBOURS, bounding_box, crop, to_ras_order
from .grid import every, sample, to_index
from .limits import aorta_limits
from .result import Morphometry, Unmeasurable, entry, missing
from .sac import SAC_KEYS, THROMBUS, measure_sac, sac_limits
from .structure import Structure, absent, measure_structure
from .surface import MAX_VOXELS, MIN_VOXELS, level_surface, smooth_field, within_budget

LUMEN = 1
SURVEY_STEP_MM = 2.5
SPECK_SHARE = 0.02  # of the largest piece: a smaller one may not widen an already huge box
THICKNESS_SAMPLES = 8000  # about one every 1.5 mm on a large sac


def measure_aorta(
    mask: np.ndarray, affine: np.ndarray, *, z_range_mm: tuple[float, float] | None = None
) -> Morphometry:
    """Measure ``mask`` (1 = lumen, 2 = thrombus), whose ``affine`` maps an index to RAS millimetres.

    ``z_range_mm`` is the lowest and highest RAS z to measure. The values have the entries ``lumen``, ``aneurysm``
    (lumen and thrombus together), ``thrombus`` and ``sac``; docs/measurements.md defines their keys.
    """
    z_range = z_range_mm or (-np.inf, np.inf)
    if not z_range[0] < z_range[1]:
        raise UserError(f"The z range must be LOW,HIGH in millimetres with LOW below HIGH, but it is {z_range_mm}.")
    scan_grid = to_ras_order(Volume(mask, affine))
    cropped = crop(scan_grid, bounding_box(scan_grid.array) or (slice(0, 1),) * 3)
    lumen_mm3, thrombus_mm3 = _volumes(cropped, z_range)
    whole, coarsened = _working_labels(cropped)
    part = Volume(np.stack(list(_slices_within(whole, z_range)), axis=2), whole.affine)

    def measure(labels: tuple[int, ...], volume_mm3: float, name: str) -> Structure:
        if not volume_mm3:
            return absent(f"The mask has no {name}{' in the measured range' if z_range_mm else ''}.")
        return measure_structure(_only(whole, labels), _only(part, labels), volume_mm3, z_range)

    lumen = measure((LUMEN,), lumen_mm3, "lumen")
    same = lumen_mm3 and not (thrombus_mm3 or (whole.array == THROMBUS).any())
    aneurysm = lumen if same else measure((LUMEN, THROMBUS), lumen_mm3 + thrombus_mm3, "lumen or thrombus")
    sac = _sac(part, aneurysm)
    flags, warnings = aorta_limits(scan_grid, aneurysm, lumen, sac, z_range_mm, coarsened=coarsened)
    values = {
        "lumen": entry(lumen.measures),
        "aneurysm": entry({**aneurysm.measures, **flags}),
        "thrombus": entry(_thrombus(part, lumen, aneurysm, lumen_mm3, thrombus_mm3)),
        "sac": entry(sac),
    }
    surfaces = {"lumen": lumen.surface, "aneurysm": aneurysm.surface}
    thrombus = _only(part, (THROMBUS,))
    if np.count_nonzero(thrombus.array) >= MIN_VOXELS:
        surfaces["thrombus"] = level_surface(smooth_field(thrombus))
    return Morphometry(values, warnings, {name: mesh for name, mesh in surfaces.items() if mesh is not None})


def _only(labels: Volume, wanted: tuple[int, ...]) -> Volume:
    mask = Volume(np.logical_or.reduce([labels.array == label for label in wanted]), labels.affine)
    return crop(mask, bounding_box(mask.array) or (slice(0, 1),) * 3)


def _slices_within(labels: Volume, z_range: tuple[float, float]) -> Iterator[np.ndarray]:
    """Each slice, cleared outside ``z_range``; one at a time, as the box around scattered specks can be huge."""
    x, y = np.ogrid[: labels.array.shape[0], : labels.array.shape[1]]
    per_x, per_y, per_slice, origin = labels.affine[2]
    heights = origin + per_x * x + per_y * y
    for index in range(labels.array.shape[2]):
        low, high = np.subtract(z_range, index * per_slice)
        yield labels.array[:, :, index] * ((heights >= low) & (heights <= high))


def _volumes(labels: Volume, z_range: tuple[float, float]) -> tuple[float, float]:
    # Without a range, any axis will do, and the one that is slowest in memory is much the quickest to walk.
    slowest = int(np.argmax(np.abs(labels.array.strides)))
    slices = _slices_within(labels, z_range) if np.isfinite(z_range).any() else np.moveaxis(labels.array, slowest, 0)
    counts = np.sum([[np.count_nonzero(plane == label) for label in (LUMEN, THROMBUS)] for plane in slices], axis=0)
    return float(counts[0] * labels.voxel_mm3), float(counts[1] * labels.voxel_mm3)


def _working_labels(labels: Volume) -> tuple[Volume, bool]:
    """A copy small enough to mesh, and whether that made it coarser than both the scan and a millimetre."""
    if labels.array.size > MAX_VOXELS:
        labels = _without_far_specks(labels)
    thinned = within_budget(labels)
    array = np.where((thinned.array == LUMEN) | (thinned.array == THROMBUS), thinned.array, 0).astype(np.uint8)
    return Volume(array, thinned.affine), bool((thinned.spacing > np.maximum(labels.spacing, 1.5) + 1e-6).any())


def _without_far_specks(labels: Volume) -> Volume:
    steps = np.maximum(SURVEY_STEP_MM // labels.spacing, 1).astype(int)
    survey = every(labels, steps).array > 0
    pieces, count = ndimage.label(ndimage.maximum_filter(survey, 5), ALL_NEIGHBOURS)
    sizes = np.bincount(pieces[survey], minlength=count + 1)
    box = bounding_box((sizes > SPECK_SHARE * sizes.max())[pieces])
    if box is None:
        return labels
    return crop(labels, tuple(slice(s.start * step, s.stop * step) for s, step in zip(box, steps, strict=True)))


def _sac(labels: Volume, aneurysm: Structure) -> dict[str, Any]:
    if aneurysm.trunk is None:
        return missing(SAC_KEYS, aneurysm.measures["max_diameter_mm"])
    try:
        return measure_sac(labels, aneurysm.trunk, sac_limits(aneurysm.trunk, aneurysm.span, aneurysm.widest))
    except Unmeasurable as reason:
        return missing(SAC_KEYS, reason)


def _thrombus(
    labels: Volume, lumen: Structure, aneurysm: Structure, lumen_mm3: float, thrombus_mm3: float
) -> dict[str, Any]:
    if not lumen_mm3 + thrombus_mm3:
        return missing(("volume_mm3", "fraction", "max_thickness_mm"), aneurysm.measures["volume_mm3"])
    thickness = _thickness(labels, lumen, aneurysm) if thrombus_mm3 else Unmeasurable("The mask has no thrombus.")
    fraction = thrombus_mm3 / (lumen_mm3 + thrombus_mm3)
    return {"volume_mm3": thrombus_mm3, "fraction": fraction, "max_thickness_mm": thickness}


def _thickness(labels: Volume, lumen: Structure, aneurysm: Structure) -> float | Unmeasurable:
    """The greatest distance from the thrombus's outer surface to the lumen."""
    if lumen.surface is None or aneurysm.surface is None:
        return Unmeasurable("There is no lumen to measure it from.")
    outer = np.asarray(aneurysm.surface.vertices)
    outer = outer[sample(Volume(labels.array == THROMBUS, labels.affine), outer) > 0]
    if aneurysm.tree is not None:
        outer = outer[aneurysm.tree.touches(outer)]
    if not outer.size:
        return Unmeasurable("No thrombus lies on the outer surface of the aorta.")
    inner = np.asarray(lumen.surface.vertices)
    distances, nearest = KDTree(inner, compact_nodes=False).query(outer[:: len(outer) // THICKNESS_SAMPLES + 1])
    # Beside a slanted end face the nearest lumen may have been cut away, which would overstate the distance.
    heights = np.c_[to_index(labels, inner)[:, 2], inner[:, 2] / labels.spacing[2]]  # in slices, and in the world
    clear = ((heights > heights.min(axis=0) + 2) & (heights < heights.max(axis=0) - 2)).all(axis=1)[nearest]
    return float(distances[clear].max() if clear.any() else distances.max())
