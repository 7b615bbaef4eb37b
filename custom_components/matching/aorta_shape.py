"""Sliding one aorta along another, to where their courses, their widths and their landmarks agree."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from .profile import Profile

SLIDE_STEP_MM = 1.0
LEAST_SHARED_MM = 40
# A straight tube does not show how it has turned about itself. Patients lie alike, so no turn is slightly preferred.
UPRIGHT_WEIGHT_MM2 = 4.0
# How far each kind of evidence usually differs between two visits of one patient.
COURSE_MM, WIDTH_MM = 1.5, 0.8
LANDMARK_MM = {"given": 2.0, "found": 5.0, "estimated": 25.0}
ARCH_MM = 10.0
SHAPE_WEIGHT = 6  # about how many independent stretches an aorta has, against one for each landmark
HEALTHY_MM, SAC_STRETCH = 20, (0.6, 1.8)  # growth scales the bulge beyond a healthy width, by no more than this
SHORT_OVERLAP_WEIGHT = 4  # a short stretch fits anywhere, so it must fit better


@dataclass(frozen=True)
class Slide:
    """One way to lay the aortas side by side. The differences are root mean squares, and ``cost`` weighs them all."""

    offset_mm: float
    pose: np.ndarray
    course_mm: float
    width_mm: float
    share: float  # of the shorter aorta that lies beside the other
    cost: float


def slides(earlier: Profile, later: Profile, marks: list[tuple[float, float]]) -> list[Slide]:
    """Every offset at which the two share a stretch, best first. ``marks`` are from ``landmark_offsets``."""
    ours, theirs = earlier.positions[earlier.measured], later.positions[later.measured]
    found = []
    for offset in np.arange(theirs[0] - ours[-1], theirs[-1] - ours[0], SLIDE_STEP_MM):
        shared = ours[np.isfinite(later.diameter_at(ours + offset))]
        if len(shared) * np.diff(earlier.positions).mean() < LEAST_SHARED_MM:
            continue
        points, targets = earlier.point_at(shared), later.point_at(shared + offset)
        pose = rigid_fit(points, targets)
        apart = np.linalg.norm(apply_affine(pose, points) - targets, axis=1)
        wider = _beyond_growth(earlier.diameter_at(shared), later.diameter_at(shared + offset))
        cost = SHAPE_WEIGHT * (_surprise(apart / COURSE_MM).mean() + _surprise(wider / WIDTH_MM).mean())
        cost += sum(2 * _surprise((offset - expected) / spread) for expected, spread in marks)
        share = len(shared) / min(len(ours), len(theirs))
        cost -= SHORT_OVERLAP_WEIGHT * np.log(share)
        found.append(Slide(float(offset), pose, _rms(apart), _rms(wider), share, float(cost)))
    return sorted(found, key=lambda slide: slide.cost)


def landmark_offsets(earlier: dict[str, Any], later: dict[str, Any]) -> list[tuple[float, float]]:
    """For each landmark that both measurements have, the offset that it implies and how far that may be out."""
    marks = [(0.0, ARCH_MM)] * all(values["aneurysm"]["includes_arch"] for values in (earlier, later))
    for name in ("diaphragm", "lowest_renal", "bifurcation"):
        if (ours := earlier["landmarks"][name]) and (theirs := later["landmarks"][name]):
            spread = max(LANDMARK_MM[mark["source"]] for mark in (ours, theirs))
            marks.append((theirs["position_mm"] - ours["position_mm"], spread))
    return marks


def rigid_fit(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The pose that takes ``points`` (N, 3) nearest to ``targets``."""
    centre, target_centre = points.mean(axis=0), targets.mean(axis=0)
    upright = np.sqrt(UPRIGHT_WEIGHT_MM2 * len(points)) * np.eye(3)
    turn = Rotation.align_vectors(np.r_[targets - target_centre, upright], np.r_[points - centre, upright])[0]
    return from_matvec(turn.as_matrix(), target_centre - turn.apply(centre))


def _beyond_growth(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The differences in diameter that remain if the bulge has only swollen or shrunk."""
    healthy = min(np.quantile(before, 0.1), HEALTHY_MM)
    bulge = before - healthy
    scale = bulge @ (after - healthy) / max(bulge @ bulge, 1e-6)
    return after - healthy - np.clip(scale, *SAC_STRETCH) * bulge


def _surprise(spreads: Any) -> Any:
    """Cauchy's loss, under which one wrong landmark or one faulty stretch cannot outweigh the rest."""
    return np.log1p(np.square(spreads))


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
