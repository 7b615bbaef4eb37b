"""Labels that leave something open. Three values beyond any task's labels say what is known of a voxel."""

from dataclasses import dataclass

import numpy as np

from ...errors import Fault, UserError
from ..volume import Volume, slice_counts, upward_axis

NOT_FIRST, ANY_LABEL, UNKNOWN = 253, 254, 255  # not label 1; some label, but which is open; nothing is known
# What a label with one value outlines. The last is no partial label: it says that the aorta has no thrombus.
KINDS = OUTER_WALL, LUMEN_ONLY, THROMBUS_FREE = "outer_wall", "lumen", "thrombus_free"
ALONE = {OUTER_WALL: "the outer wall alone", LUMEN_ONLY: "the lumen alone"}
STRETCH, SOME_SLICES = "one stretch", "some slices"
LEAST_GAPS, FEW_SLICES = 3, 3
END_MM = 5  # a label that ends this near the scan's end reaches it
BLUNT_MM2, BLUNT_SHARE = 100, 0.5  # a last slice this large, and this share of one a little further in, was cut


@dataclass(frozen=True, eq=False)
class Label(Volume):
    drawn: tuple[str, ...] = ()
    """The ways in which it is partial."""


def checked_kind(kind: object, may_be_partial: bool) -> str | None:
    if kind and not may_be_partial:
        raise UserError("--partial_labels is for aortas.", Fault.SETTING)
    if kind and kind not in KINDS:
        raise UserError(f"--partial_labels must be one of {', '.join(KINDS)}, not {kind!r}.", Fault.SETTING)
    return str(kind) if kind else None


def partly_known(mask: Volume, kind: str | None) -> Label:
    """A mask that does have a second value is of no ``kind``, so a data set may mix them."""
    array, drawn = mask.array, []
    if kind in ALONE and array.max() == 1:
        array = array * np.uint8(ANY_LABEL) if kind == OUTER_WALL else np.where(array, array, np.uint8(NOT_FIRST))
        drawn.append(ALONE[kind])
    if undrawn := _undrawn_slices(mask):
        array = array.copy(order="F")
        array[undrawn[1]] = UNKNOWN
        drawn.append(undrawn[0])
    return Label(array, mask.affine, tuple(drawn))


def _undrawn_slices(label: Volume) -> tuple[str, tuple[slice | np.ndarray, ...]] | None:
    """How a label of a vessel that runs from head to foot is partial, and an index of the slices that it leaves out."""
    upwards = upward_axis(label.affine)
    for axis in (upwards, *({0, 1, 2} - {upwards})):
        drawn = np.asarray(label.array.any(tuple({0, 1, 2} - {axis})))
        starts, ends = np.flatnonzero(np.diff(drawn, prepend=False, append=False)).reshape(-1, 2).T
        is_sparse = len(starts) > (1 if axis == upwards else LEAST_GAPS) and np.median(ends - starts) <= FEW_SLICES
        if is_sparse:
            return SOME_SLICES, (*[slice(None)] * axis, ~drawn)
    areas = slice_counts(label.array, upwards) * label.voxel_mm3 / label.spacing[upwards]
    reach = int(np.ceil(END_MM / label.spacing[upwards]))
    beyond = (areas == 0) & (areas.cumsum() > 0) & (areas[::-1].cumsum()[::-1] > 0)  # an aorta has no gaps
    for own, left_out in ((areas, beyond), (areas[::-1], beyond[::-1])):
        first = int(np.argmax(own > 0))
        if first > reach and own[first] >= max(BLUNT_MM2, BLUNT_SHARE * own[first : first + reach + 1].max()):
            left_out[:first] = True
    return (STRETCH, (*[slice(None)] * upwards, beyond)) if beyond.any() else None


def as_drawn(label: np.ndarray) -> np.ndarray:
    """The mask that the person made."""
    if label.max(initial=0) < NOT_FIRST:
        return label
    return np.where(label < NOT_FIRST, label, label == ANY_LABEL).astype(np.uint8)


def comparable(predicted: np.ndarray, label: np.ndarray) -> np.ndarray:
    """A prediction as that person would have drawn it."""
    if label.max(initial=0) < NOT_FIRST:
        return predicted
    shown = predicted * (label != UNKNOWN)
    if (label == NOT_FIRST).any():
        return (shown == 1).view(np.uint8)
    return np.minimum(shown, 1) if (label == ANY_LABEL).any() else shown


def is_told(label: np.ndarray, values: tuple[int, ...]) -> bool:
    """Whether the label says where these values, taken together, are."""
    if (label == NOT_FIRST).any():
        return values == (1,)
    return len(values) > 1 or not (label == ANY_LABEL).any()
