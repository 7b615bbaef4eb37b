"""The trunk and the iliac arteries of an aorta's mask, as stacks of axial sections."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...errors import UserError
from .patient import NO_AORTA, Patient

ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
RAY_MM = np.arange(0, 60, 0.25)
SMALLEST_SECTION_MM2 = 20
MOST_ELONGATED = 1.7  # a longer section cuts the arch or a kink lengthwise, where a slice is no cross-section
SHORTEST_MM = 40


@dataclass(frozen=True)
class Vessel:
    """For each of the ``slices``, a centre (N, 2) and the distances (N, angles) from it to the wall, in mm."""

    slices: np.ndarray
    centres: np.ndarray
    radii: np.ndarray

    def distance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """About how far points (X, Y, N) lie outside the wall."""
        slope = (np.roll(self.radii, -1, 1) - np.roll(self.radii, 1, 1)) / (2 * ANGLES[1] * self.radii)
        reach, angle = self.polar(x, y)
        return (reach - around(self.radii, angle)) * around(1 / np.hypot(1, slope), angle)

    def polar(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        dx, dy = x - self.centres[:, 0], y - self.centres[:, 1]
        return np.hypot(dx, dy), np.arctan2(dy, dx)

    def outline(self) -> np.ndarray:
        """The wall's points (N, angles, 2)."""
        return self.centres[:, None] + self.radii[..., None] * np.c_[np.cos(ANGLES), np.sin(ANGLES)]

    def part(self, rows: slice) -> "Vessel":
        return Vessel(self.slices[rows], self.centres[rows], self.radii[rows])


def around(values: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Interpolate ``values`` (N, angles) at the angles (..., N)."""
    turns = np.tile(values.astype(np.float32), 3)  # so that no angle needs wrapping
    share, before = np.modf(angle.astype(np.float32) / float(ANGLES[1]) + len(ANGLES))
    index = before.astype(np.int32) + turns.shape[1] * np.arange(len(values), dtype=np.int32)
    return turns.take(index) * (1 - share) + turns.take(index + 1) * share


def find_vessels(patient: Patient) -> tuple[Vessel, list[Vessel]]:
    """The trunk below the arch, and the iliac arteries if the scan has them. Each is listed from below."""
    sections = [_sections(patient, z) for z in range(patient.hu.shape[2])]
    runs, count = ndimage.label([len(found) == 1 and _is_round(found[0]) for found in sections])
    if not count:
        raise UserError(NO_AORTA)
    seed = round(np.flatnonzero(runs == np.bincount(runs)[1:].argmax() + 1).mean())
    above, below = (_follow(sections, seed, sections[seed][0], step) for step in (1, -1))
    trunk = above | below
    if len(trunk) * patient.spacing[2] < SHORTEST_MM:
        raise UserError(NO_AORTA)
    fork = next((z for z in range(min(trunk) - 1, -1, -1) if len(sections[z]) == 2), None)
    iliacs = [] if fork is None else [_follow(sections, fork, start, -1) for start in sections[fork]]
    return _vessel(patient, trunk), [_vessel(patient, one) for one in iliacs if len(one) * patient.spacing[2] > 15]


def _sections(patient: Patient, z: int) -> list[np.ndarray]:
    pieces, count = ndimage.label(patient.outer[..., z] > 0.5)
    found = [pieces == number for number in range(1, count + 1)]
    return [piece for piece in found if piece.sum() * patient.spacing[:2].prod() >= SMALLEST_SECTION_MM2]


def _is_round(section: np.ndarray) -> bool:
    narrow, wide = np.linalg.eigvalsh(np.cov(np.nonzero(section)))
    return bool(wide < MOST_ELONGATED**2 * narrow)


def _follow(sections: list[list[np.ndarray]], z: int, section: np.ndarray, step: int) -> dict[int, np.ndarray]:
    """Slice by slice, until the vessel ends, divides or turns into the plane."""
    followed = {z: section}
    while 0 <= z + step < len(sections):
        touching = [other for other in sections[z + step] if (other & followed[z]).any()]
        if len(touching) != 1 or (step > 0 and not _is_round(touching[0])):
            break
        z += step
        followed[z] = touching[0]
    return followed


def _vessel(patient: Patient, sections: dict[int, np.ndarray]) -> Vessel:
    slices, pixel = np.array(sorted(sections)), patient.spacing[0]
    centres = np.array([ndimage.center_of_mass(sections[z]) for z in slices]) * pixel
    rays = np.array([np.outer(np.cos(ANGLES), RAY_MM), np.outer(np.sin(ANGLES), RAY_MM)])
    radii = []
    for z, centre in zip(slices, centres, strict=True):
        own = patient.outer[..., z] * ndimage.binary_dilation(sections[z], iterations=2)
        inside = ndimage.map_coordinates(own, (centre[:, None, None] + rays) / pixel, order=1) > 0.5
        radii.append(np.maximum(inside.sum(1) - 0.5, 4) * RAY_MM[1])
    return Vessel(slices, centres.astype(np.float32), ndimage.gaussian_filter1d(radii, 1, mode="wrap"))
