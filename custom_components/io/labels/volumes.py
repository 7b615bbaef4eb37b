"""Labels that are stored as voxels: numbered, or with a name for each value."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ...errors import UserError
from ..dicom.pixels import read_slices
from ..dicom.stack import read_stack
from ..grids import SliceStream
from ..hounsfield import AIR_HU
from ..scans import open_file
from ..source import Source
from ..volume import Volume
from .label_map import Numbering, describe_labels
from .monai_label import Names, names_by_value
from .names import UNDECIDED, Role
from .slicer import Segment
from .structures import Drawing, Structure

WHOLE_NUMBER_TOLERANCE = 0.01  # a label scaled into 8 bits comes back up to 0.004 off
MAX_DISTINCT_VALUES = 200  # more than any atlas, fewer than the noise in a scan
LISTED_VALUES = 6


class Values:
    """A label file's distinct ``values``, and for each voxel its place among them, which fits in a byte."""

    def __init__(self, path: Path, stream: SliceStream) -> None:
        self.affine, self.values, self.layers = stream.affine, [0], list[np.ndarray]()
        has_shape = False
        for index, planes in enumerate(stream.slices):
            for layer, plane in enumerate(planes if planes.ndim == 3 else [planes]):
                if layer == len(self.layers):
                    self.layers.append(np.zeros(stream.shape, np.uint8, order="F"))
                if plane.any():
                    whole, has_shape = _whole_numbers(path, plane), has_shape or plane.min() < plane.max()
                    for value in self._admitted(path, np.unique(whole[whole != 0])):
                        self.layers[layer][:, :, index][whole == value] = self.values.index(value)
        if has_shape and self.values == [0]:
            raise UserError(f"{path} holds only fractions near 0, so it would be empty. Save it with whole numbers.")

    @classmethod
    def of_file(cls, path: Path, *, layered: bool = False) -> "Values":
        return cls(path, open_file(path, layered=layered, least=1))

    @classmethod
    def of_series(cls, source: Source) -> "Values":
        stack = read_stack(source)
        values = cls(source.path, SliceStream(stack.stored_shape, stack.affine, read_slices(source, stack)))
        values.layers = [stack.mask_to_grid(values.layers[0])]
        return values

    def where(self, value: int, layer: int = 0) -> np.ndarray:
        if value not in self.values or layer >= len(self.layers):
            return np.zeros(self.layers[0].shape, bool)
        return self.layers[layer] == self.values.index(value)

    def drawing(self, structures: Sequence[Structure]) -> Drawing:
        return Drawing(structures, self.layers[0].shape, self.affine)

    def _admitted(self, path: Path, found: np.ndarray) -> list[int]:
        self.values += [int(value) for value in found if value not in self.values]
        if len(self.values) > MAX_DISTINCT_VALUES or (len(self.values) > 3 and min(self.values) < AIR_HU / 2):
            raise UserError(
                f"{path} holds values from {min(self.values)} to {max(self.values)}, so it is a scan and not a mask. "
                "Give the label file."
            )
        return [int(value) for value in found]


def renumbered(path: Path, stored: Values, numbering: Numbering) -> Volume:
    """A file with numbers and no names."""
    by_name = {value: numbering.meaning_of(name) for value, name in numbering.labels.items()}
    targets = {0: 0, **by_name, **numbering.by_value}
    if strays := sorted(set(stored.values) - targets.keys()):
        listed = ", ".join(map(str, strays[:LISTED_VALUES])) + (", …" if len(strays) > LISTED_VALUES else "")
        # No example: only the person who drew it knows which value is which, and a wrong map swaps labels unseen.
        raise UserError(
            f"{path} holds {listed}, but the labels are {describe_labels(numbering.labels)}. See in a viewer what each "
            f"value in it marks, and convert them with {numbering.flag} VALUE:LABEL,VALUE:LABEL (the label 0 drops a "
            "value)."
        )
    labels = [targets[value] for value in stored.values]
    if Role.OUTER in labels:
        raise UserError(f"{path} has no names, so {numbering.flag} must convert its values to labels.")
    array, table = stored.layers[0], np.array(labels, np.uint8)
    for index in range(array.shape[2]):  # indexing makes a wide copy
        array[:, :, index] = table[array[:, :, index]]
    return Volume(array, stored.affine)


def slicer_drawing(stored: Values, segments: Sequence[Segment]) -> Drawing:
    numbers = [segment.value for segment in segments]
    structures = [
        Structure(
            f"segment {segment.number}",
            segment.name,
            partial(stored.where, segment.value, segment.layer),
            segment.value if numbers.count(segment.value) == 1 else None,
        )
        for segment in segments
    ]
    unlisted = sorted(set(stored.values) - {0, *numbers})
    return stored.drawing(structures + [Structure(f"value {n}", "", partial(stored.where, n), n) for n in unlisted])


def submitted_drawing(path: Path, stored: Values, names: Names, numbering: Numbering) -> Drawing:
    """A label from MONAI Label, whose segments are those of every bundle that is served."""
    named = names_by_value(path, names, set(stored.values) - {0})
    for value, name in named.items():
        if numbering.meaning_of(name) in UNDECIDED and value not in numbering.by_value:
            raise UserError(
                f"{path} has something drawn in the segment {name!r}, but the labels are "
                f"{describe_labels(numbering.labels)}. Empty or rename that segment, or give each bundle its own "
                "folder of studies."
            )
    return stored.drawing([Structure(f"value {n}", name, partial(stored.where, n), n) for n, name in named.items()])


def _whole_numbers(path: Path, plane: np.ndarray) -> np.ndarray:
    if plane.dtype.kind != "f":
        return plane
    whole = np.rint(plane)
    if not np.isfinite(plane).all() or np.abs(plane - whole).max() > WHOLE_NUMBER_TOLERANCE:
        raise UserError(
            f"{path} holds values that are not whole numbers, so it is a scan, a probability map or an interpolated "
            "mask. Give the label file; resample labels by nearest neighbour."
        )
    return whole
