"""Veins and sinuses, which may be as bright as the arteries and as round as an aneurysm."""

import numpy as np

from ..canvas import Canvas, unit
from .blood import UNENHANCED_HU
from .paths import BRAIN_CENTRE, BRAIN_RADII, across, through, wandering

ENHANCEMENT, CAVERNOUS_SHARE = (0.1, 1.0, 1.15), (0.1, 0.7)  # of the arteries'; and of the other veins'
CALIBRE, LUMPS_MM, JITTER_MM = (0.7, 1.3), (0.05, 0.45), 1.8
SAGITTAL_RADIUS_MM, TRANSVERSE_RADIUS_MM = 3.7, 3.8
GALEN = [(0, -34, 23, 1.9), (0, -41, 20, 2.7), (0, -48, 23, 2.6), (0, -53, 27, 1.9)]
STRAIGHT = [GALEN[-1], (0, -70, 17, 2.0), (0, -90, 2, 2.5)]
INTERNAL = [(3, 0, 24, 0.9), (2, -12, 29, 1.1), (1.5, -25, 27, 1.25), GALEN[0]]
BASAL = [(20, 2, 9, 0.7), (21, -12, 7, 0.9), (20, -25, 11, 1.1), (9, -38, 17, 1.1), GALEN[1]]
CAVERNOUS = [(13, 12, -12, 3.2), (13, 0, -14, 3.8), (10, -6, -20, 1.8)]
CORTICAL_VEINS, DEEP_VEINS, VEIN_RADIUS_MM, VEIN_MM = 14, 16, (0.5, 1.7), (20, 70)


def paint_veins(canvas: Canvas, artery_hu: float) -> None:
    rng, calibre = canvas.rng, canvas.rng.uniform(*CALIBRE)
    placed: dict[tuple[float, ...], np.ndarray] = {}

    def named(points: list, side: int = 1) -> np.ndarray:
        keys = [(point[0] * side, *point[1:]) for point in points]
        rows = [placed.setdefault(key, np.r_[key[:3] + rng.normal(0, JITTER_MM, 3), key[3] * calibre]) for key in keys]
        return through(rng, rows)

    def on_vault(directions: np.ndarray, radius: float) -> np.ndarray:
        points = BRAIN_CENTRE + np.array([unit(direction) for direction in directions]) * (BRAIN_RADII - radius)
        return through(rng, np.c_[points, calibre * radius * rng.uniform(0.7, 1.25, len(points))])

    sweep, turn = np.linspace(rng.uniform(0.4, 2.2), 3.4, 12), np.linspace(0, rng.uniform(0.1, 1.4), 6)
    sagittal = on_vault(np.c_[0 * sweep, np.cos(sweep), np.sin(sweep)], SAGITTAL_RADIUS_MM)
    paths = [sagittal, named(GALEN), named(STRAIGHT)]
    for side in (-1, 1):
        paths += [named(INTERNAL, side), named(BASAL, side)]
        paths.append(on_vault(np.c_[side * np.sin(turn), -np.cos(turn), -0.27 - 0.2 * turn**2], TRANSVERSE_RADIUS_MM))
    starts = [*rng.choice(sagittal, CORTICAL_VEINS), *(BRAIN_CENTRE + rng.normal(0, 25, (DEEP_VEINS, 3)))]
    for start in starts:
        radius = rng.uniform(*VEIN_RADIUS_MM)
        heading = across(rng, unit(start[:3] - BRAIN_CENTRE))
        paths.append(wandering(rng, start, heading, rng.uniform(*VEIN_MM), (radius, radius / 2)))
    enhancement = (artery_hu - UNENHANCED_HU) * rng.triangular(*ENHANCEMENT)
    cavernous = canvas.tubes(*(named(CAVERNOUS, side) for side in (-1, 1)))
    canvas.paint(cavernous, UNENHANCED_HU + enhancement * rng.uniform(*CAVERNOUS_SHARE), mottle=15)
    veins = canvas.tubes(*paths)
    canvas.paint(veins.grown(rng.uniform(*LUMPS_MM) * canvas.grain[veins.box]), UNENHANCED_HU + enhancement, mottle=8)
