"""The labels of an aorta, made ready to measure: their volumes, their envelopes and their surfaces."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import ndimage
from trimesh import Trimesh

from ...io.volume import Volume
from ...voxels import ALL_NEIGHBOURS, bounding_box, crop
from ..grid import every
from ..result import Unmeasurable
from ..surface import MAX_VOXELS, MIN_VOXELS, TOO_SMALL, level_surface, smooth_field, within_budget
from .tracing.envelope import envelope, with_skipped_slices
from .tracing.neighbours import without_other_vessels

LUMEN, THROMBUS = 1, 2
SURVEY_STEP_MM = 2.5
SPECK_SHARE = 0.02  # of the largest piece: a smaller one may not widen an already huge box
EVERYWHERE = (-np.inf, np.inf)


class Shape:
    """A binary mask. Its ``field`` is of all of it, as landmarks are sought everywhere; its surface is in range."""

    def __init__(self, mask: Volume, z_range: tuple[float, float], volume_mm3: float, name: str) -> None:
        self.mask, self.z_range, self.volume_mm3, self.name = _tight(mask), z_range, volume_mm3, name

    @cached_property
    def field(self) -> Volume | None:
        return smooth_field(self.mask) if np.count_nonzero(self.mask.array) >= MIN_VOXELS else None

    @cached_property
    def whole_surface(self) -> Trimesh | None:
        return level_surface(self.field) if self.field else None

    @cached_property
    def surface(self) -> Trimesh | Unmeasurable:
        if not self.volume_mm3:
            return Unmeasurable(
                f"The mask has no {self.name}{' in the measured range' * (self.z_range != EVERYWHERE)}."
            )
        part = in_range(self.mask, self.z_range)
        if self.whole_surface is None or np.count_nonzero(part.array) < MIN_VOXELS:
            return Unmeasurable(TOO_SMALL)
        return self.whole_surface if part is self.mask else level_surface(smooth_field(_tight(part)))


class Labels:
    """Volumes count the labelled voxels. Shapes are those of the envelope, less any other vessel."""

    def __init__(self, scan_grid: Volume, z_range: tuple[float, float]) -> None:
        cropped, self.skipped_slices = with_skipped_slices(_tight(scan_grid))
        lumen_mm3, thrombus_mm3 = _volumes(cropped, z_range)
        whole, self.coarsened = _working_labels(cropped)
        self.voxels = in_range(whole, z_range)
        drawn, thrombus = whole.array > 0, whole.array == THROMBUS
        sealed = envelope(Volume(drawn, whole.affine), thrombus)
        outer = without_other_vessels(sealed, thrombus)
        self.other_vessels_mm3 = np.count_nonzero(drawn & ~outer.array) * whole.voxel_mm3
        self.unlabelled_share = np.count_nonzero(outer.array & ~drawn) / max(int(outer.array.sum()), 1)
        self.outer = self.lumen = Shape(outer, z_range, lumen_mm3 + thrombus_mm3, "lumen or thrombus")
        if thrombus.any() or not lumen_mm3:
            lumen = envelope(Volume(whole.array == LUMEN, whole.affine)).array & outer.array & ~thrombus
            self.lumen = Shape(Volume(lumen, whole.affine), z_range, lumen_mm3, "lumen")
        self.thrombus = Shape(Volume(thrombus, whole.affine), z_range, thrombus_mm3, "thrombus")


def in_range(labels: Volume, z_range: tuple[float, float]) -> Volume:
    if z_range == EVERYWHERE:
        return labels
    return Volume(np.stack(list(_slices_within(labels, z_range)), axis=2), labels.affine)


def _tight(mask: Volume) -> Volume:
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
