"""Which lesions were found. A lesion is a 26-connected piece, and is found if any predicted piece overlaps it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..voxels import ALL_NEIGHBOURS


@dataclass(frozen=True, eq=False)
class LesionMatches:
    true_pieces: np.ndarray  # numbered from 1
    predicted_pieces: np.ndarray
    partners: dict[int, list[int]]  # for each lesion, the predicted pieces on it, the greatest overlap first
    false_positives: int

    @property
    def found(self) -> int:
        return sum(map(bool, self.partners.values()))


def match_lesions(predicted: np.ndarray, true: np.ndarray) -> LesionMatches:
    true_pieces, lesions = ndimage.label(true, ALL_NEIGHBOURS)
    predicted_pieces, predictions = ndimage.label(predicted, ALL_NEIGHBOURS)
    both = predicted & true
    pairs, overlaps = np.unique(np.c_[true_pieces[both], predicted_pieces[both]], axis=0, return_counts=True)
    partners: dict[int, list[int]] = {lesion: [] for lesion in range(1, lesions + 1)}
    for lesion, piece in pairs[np.argsort(-overlaps, kind="stable")].tolist():
        partners[lesion].append(piece)
    return LesionMatches(true_pieces, predicted_pieces, partners, predictions - len(set(pairs[:, 1])))
