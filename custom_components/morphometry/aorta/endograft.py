"""The neck in which an endograft would seal: the aorta between the lowest renal artery and the sac."""

from typing import Any

import numpy as np

from ..curves import interpolate
from ..grid import unit
from ..result import missing
from .landmarks import ESTIMATED, Landmarks
from .sacs import Sac
from .structure import Stretch
from .vessels import TRUNK

NECK_KEYS = ("length_mm", "diameter_mm", "angle_degrees")
WIDENING = 1.1
SHORTEST_AXIS_MM = 15  # the direction of a shorter neck is taken from this much aorta
LEVEL_MM = 3  # the diameter at the renal level is the median this far either side of it


def measure_neck(measured: Stretch, landmarks: Landmarks, sacs: list[Sac]) -> dict[str, Any]:
    renal, trunk = landmarks.renal, measured.trunk
    if renal is None or renal.source == ESTIMATED:
        return missing(NECK_KEYS, "The renal arteries were not found. Point at the lowest with --points.")
    below = [sac.stretch for sac in sacs if sac.vessel == TRUNK and sac.stretch.end > renal.position]
    if not below:
        return missing(NECK_KEYS, "There is no sac below the renal arteries.")
    known = measured.measured & trunk.whole
    positions, at_level = trunk.positions[known], np.abs(trunk.positions[known] - renal.position) <= LEVEL_MM
    if not at_level.any():
        return missing(NECK_KEYS, "No whole section lies at the renal level.")
    sac = max(below, key=lambda one: one.widest_section.diameter)
    # By area, because a lump on the wall or a slanted cut lengthens a chord by a tenth well before the sac begins.
    radii = trunk.radii[known]
    limit = WIDENING * np.median(radii[at_level])
    wider = np.flatnonzero((positions > renal.position) & (radii > limit))
    if sac.start <= renal.position and limit >= sac.widest_section.radius:
        end = renal.position  # the sac is at its widest here already
    elif wider.size and wider[0]:
        pair = [wider[0] - 1, wider[0]]
        end = max(np.interp(limit, radii[pair], positions[pair]), renal.position)
    else:
        return missing(NECK_KEYS, "The aorta is nowhere a tenth wider than at the renal level.")
    # Centroids, because the centreline rounds the bend.
    centroids = np.array(
        [section.centroid for section, kept in zip(trunk.sections, known, strict=True) if section and kept]
    )
    along = interpolate(np.linspace(min(renal.position, end - SHORTEST_AXIS_MM), end, 8), positions, centroids)
    axis = np.median(unit(np.diff(along, axis=0)), axis=0)  # the last millimetres may already lie beyond the bend
    into_sac = interpolate(np.array(max(sac.end, end + SHORTEST_AXIS_MM)), positions, centroids) - along[-1]
    return {
        "length_mm": end - renal.position,
        "diameter_mm": np.median(trunk.diameters[known][at_level]),
        "angle_degrees": np.degrees(np.arccos(np.clip(unit(axis) @ unit(into_sac), -1, 1))),
    }
