"""Which lesions were found. A lesion is a 26-connected piece, and is found if any predicted piece overlaps it."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..io.volume import Volume
from ..lesions.pieces import box_of, lesions_of, places, values_at
from ..voxels import bounding_box, crop, to_ras_order


@dataclass(frozen=True, eq=False)
class LesionMatches:
    """The lesions of a prediction and of its label, by the numbers that their measures have."""

    predicted: dict[int, Volume]
    true: dict[int, Volume]
    true_numbers: Volume  # of each voxel around the true lesions
    partners: dict[int, list[int]]  # for each true lesion, the predicted ones on it; the first shares most voxels

    @property
    def found(self) -> int:
        return sum(map(bool, self.partners.values()))

    @property
    def false_positives(self) -> list[int]:
        return sorted(self.predicted.keys() - {number for partners in self.partners.values() for number in partners})


def match_lesions(predicted: Volume, true: Volume) -> LesionMatches:
    """Both masks lie on one grid."""
    ours, theirs = (dict(enumerate(lesions_of(mask), start=1)) for mask in (predicted, true))
    around = to_ras_order(crop(true, bounding_box(true.array) or (slice(0, 1),) * 3))
    numbers = Volume(np.zeros(around.array.shape, np.int32), around.affine)
    for number, lesion in theirs.items():
        numbers.array[box_of(lesion, numbers)][lesion.array] = number
    shared = {number: Counter(values_at(numbers, places(piece)).tolist()) for number, piece in ours.items()}
    partners = {sac: sorted((n for n in ours if shared[n][sac]), key=lambda n: -shared[n][sac]) for sac in theirs}
    return LesionMatches(ours, theirs, numbers, partners)
