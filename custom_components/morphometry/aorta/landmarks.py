"""The levels that give a diameter its place: the diaphragm, the lowest renal artery and the bifurcation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage

from ...errors import UserError
from ...io.hounsfield import ENHANCED_BLOOD_HU
from ...io.points import Point
from ...io.volume import Volume
from ..curves import tangents
from ..grid import sample
from ..result import Unmeasurable
from ..surface import LEVEL
from .blood import blood_hu
from .branches import find_branches
from .renal import RenalLevel, renal_level
from .structure import NO_BIFURCATION
from .tracing.trunk import Trunk
from .vessels import Vessel

LANDMARKS = ("diaphragm", "lowest_renal", "bifurcation")
FOUND, GIVEN, ESTIMATED = "found", "given", "estimated"
POINT_REACH_MM = 15
# Along the centreline of an adult: the usual distance, and for a level that was seen, what is credible.
RENAL_TO_BIFURCATION_MM, CREDIBLE_RENAL_MM = 105, (55, 220)
DIAPHRAGM_TO_RENAL_MM, CREDIBLE_SUPRARENAL_MM = 60, (40, 75)
LUNG_ABOVE_BIFURCATION_MM = (90, 340)
LUNG_TO_RENAL_MM, RENAL_BELOW_LUNG_MM = 100, (0, 200)
ARTERIAL_HU = 175  # in fainter blood, veins and marrow are as bright as arteries
LONE_ARTERY_MM = 45  # a branch with no partner is believed only this near the estimate
ARCH_TO_DIAPHRAGM_MM = 215
LONGEST_ABDOMEN_MM = 240
SAC_MM, ESTIMATE_MOVES_MM = 30, 40
LUNG_HU, LUNG_SHARE = (-980, -500), 0.08
LUNG_REACH_MM = np.arange(5, 40, 5)


@dataclass(frozen=True)
class Level:
    """``position`` is down the trunk's centreline, and may lie beyond either end."""

    position: float
    source: str


@dataclass(frozen=True, eq=False)
class Landmarks:
    """None is a level about which nothing is known."""

    trunk: Trunk
    diaphragm: Level | None
    renal: Level | None
    bifurcation: Level | None

    def limits(self) -> dict[str, tuple[float, float]]:
        """Of the trunk's segments. An aorta with no landmark at all is taken to be abdominal."""
        top = self.diaphragm.position if self.diaphragm else -np.inf
        limits = {"thoracic": (-np.inf, top), "abdominal": (top, np.inf)}
        if self.renal:
            limits |= {"suprarenal": (top, self.renal.position), "infrarenal": (self.renal.position, np.inf)}
        return limits

    def segment_at(self, position: float) -> str:
        return [name for name, (start, end) in self.limits().items() if start <= position < end][-1]

    def measures(self) -> dict[str, Any]:
        levels = dict(zip(LANDMARKS, (self.diaphragm, self.renal, self.bifurcation), strict=True))
        unknown = Unmeasurable("Nothing shows where it is.")
        measures = {name: self._placed(level) if level else unknown for name, level in levels.items()}
        return measures | ({} if self.bifurcation else {"bifurcation": Unmeasurable(NO_BIFURCATION)})

    def _placed(self, level: Level) -> dict[str, Any] | Unmeasurable:
        if not 0 <= level.position <= self.trunk.positions[-1]:
            return Unmeasurable(f"It lies {'above' if level.position < 0 else 'below'} the mask.")
        place = self.trunk.point_at(np.array(level.position))
        return {"ras_mm": place, "position_mm": level.position, "source": level.source}


def given_point(points: Sequence[Point], kind: str, field: Volume, wall: np.ndarray) -> np.ndarray | None:
    """The lowest of a kind, as a person may mark both renal arteries."""
    places = np.reshape([point.ras_mm for point in points if point.kind == kind], (-1, 3))
    for place in places:
        if (
            sample(field, place[None])[0] < LEVEL
            and (miss := np.linalg.norm(wall - place, axis=1).min()) > POINT_REACH_MM
        ):
            raise UserError(
                f"The {kind} point at RAS {tuple(place.tolist())} lies {miss:.0f} mm from the aorta. Check that it is "
                "this scan's, and that its coordinates are RAS and not LPS."
            )
    return places[places[:, 2].argmin()] if len(places) else None


def find_landmarks(
    vessel: Vessel, scan: Volume | None, renal_point: np.ndarray | None, *, bifurcation_given: bool
) -> Landmarks:
    trunk = vessel.outer
    length = float(trunk.positions[-1])
    bifurcation = Level(length, GIVEN if bifurcation_given else FOUND) if trunk.ends_at_bifurcation else None
    lung = _lowest_lung(trunk, scan) if scan else None
    if (
        lung is not None
        and bifurcation
        and not LUNG_ABOVE_BIFURCATION_MM[0] < length - lung < LUNG_ABOVE_BIFURCATION_MM[1]
    ):
        lung = None
    if renal_point is not None:
        renal: Level | None = Level(_position_of(trunk, renal_point), GIVEN)
    else:
        seen, renal = _seen_renal(vessel, scan, lung), _estimated_renal(trunk, lung)
        if seen and (seen.is_pair or renal is None or abs(seen.position - renal.position) < LONE_ARTERY_MM):
            renal = Level(seen.position, FOUND if seen.is_certain else ESTIMATED)
    if renal is None:
        return Landmarks(trunk, Level(-1.0, ESTIMATED) if scan else None, None, bifurcation)  # the scan shows no lung
    above = DIAPHRAGM_TO_RENAL_MM if lung is None else np.clip(renal.position - lung, *CREDIBLE_SUPRARENAL_MM)
    return Landmarks(trunk, Level(renal.position - above, ESTIMATED), renal, bifurcation)


def _position_of(trunk: Trunk, point: np.ndarray) -> float:
    nearest = np.linalg.norm(trunk.points - point, axis=1).argmin()
    return float(trunk.positions[nearest] + (point - trunk.points[nearest]) @ tangents(trunk.points)[nearest])


def _seen_renal(vessel: Vessel, scan: Volume | None, lung: float | None) -> RenalLevel | None:
    trunk = vessel.outer
    first, last = 0.0, float(trunk.positions[-1])
    if trunk.ends_at_bifurcation:
        first, last = last - CREDIBLE_RENAL_MM[1], last - CREDIBLE_RENAL_MM[0]
    if lung is not None:
        first, last = max(first, lung + RENAL_BELOW_LUNG_MM[0]), min(last, lung + RENAL_BELOW_LUNG_MM[1])
    elif trunk.starts_at_arch:
        first = max(first, ARCH_TO_DIAPHRAGM_MM)
    if lung is not None and lung >= trunk.positions[-1]:
        return None
    seen = renal_level(find_branches(vessel, scan, first, last))
    is_venous = scan is not None and ENHANCED_BLOOD_HU < np.median(blood_hu(vessel, scan)[0]) < ARTERIAL_HU
    return replace(seen, is_certain=False) if seen and is_venous else seen


def _estimated_renal(trunk: Trunk, lung: float | None) -> Level | None:
    length = float(trunk.positions[-1])
    if trunk.ends_at_bifurcation:
        position = length - RENAL_TO_BIFURCATION_MM
    elif lung is not None:
        position = lung + LUNG_TO_RENAL_MM
    elif trunk.starts_at_arch:
        position = ARCH_TO_DIAPHRAGM_MM + DIAPHRAGM_TO_RENAL_MM
    elif length > LONGEST_ABDOMEN_MM:
        position = length - RENAL_TO_BIFURCATION_MM
    else:
        return None
    # The renal arteries seldom leave a sac, so an estimate that falls in one moves to its nearer end.
    misses = np.where(trunk.whole & (trunk.diameters < SAC_MM), np.abs(trunk.positions - position), np.inf)
    if 0 < position < length and misses.min() < ESTIMATE_MOVES_MM:
        position = float(trunk.positions[misses.argmin()])
    return Level(position, ESTIMATED)


def _lowest_lung(trunk: Trunk, scan: Volume) -> float | None:
    """Where the lung behind and beside the aorta ends. That is at the diaphragm, or above it on breathing out."""
    angles = np.linspace(np.pi, 2 * np.pi, 24)
    behind = np.c_[np.cos(angles), np.sin(angles), np.zeros_like(angles)]
    reach = np.nan_to_num(trunk.radii, nan=10)[:, None] + LUNG_REACH_MM
    hu = sample(scan, trunk.points[:, None, None] + reach[..., None, None] * behind)
    beside_lung = ((hu > LUNG_HU[0]) & (hu < LUNG_HU[1])).mean(axis=(1, 2)) > LUNG_SHARE
    # Gas in the bowel looks the same, but the lung reaches up to the top of the trunk.
    beside_lung = ndimage.median_filter(beside_lung, 5, mode="nearest")
    if not beside_lung[:5].any():
        return None
    ended = np.flatnonzero(~beside_lung & np.maximum.accumulate(beside_lung))
    return float(trunk.positions[ended[0]] if ended.size else trunk.positions[-1] + 1)
