"""The aorta with its sac, thrombus, wall and branches. Heights are in mm above the bifurcation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..io.hounsfield import ENHANCED_BLOOD_HU
from .canvas import Canvas, Shape, spline
from .draws import FULL_TURN
from .scanner import BLOOD_HU
from .torso_tables import ARCH_Z, DIAPHRAGM_Z, RENAL_Z

# A pair is a range from which each patient draws, and a triple adds the most likely value between them.
NECK_RADIUS_MM, ILIAC_RADIUS_MM = (8, 11, 15.5), (4.2, 6.3, 10.5)
WIDTH_OVER_NECK = {0: (0.85, 0.85), RENAL_Z: (1, 1), DIAPHRAGM_Z: (1.15, 1.15), ARCH_Z: (1.2, 1.5)}
SAC_SHARE, SAC_MEDIAN_RADIUS_MM, SAC_LOG_SPREAD, SAC_GREATEST_RADIUS_MM = 0.88, 26, 0.24, 45
NECK_LENGTH_MM, SAC_LEAST_LENGTH_OVER_RADIUS = (5, 45), 2.1
SAC_SKEW, SAC_TAPER = (0.8, 1.3), (0.6, 1.2)  # powers that shape its profile
THORACIC_SAC_SHARE, THORACIC_SAC_ADDS_MM = 0.25, (5, 15)
THORACIC_SAC_BOTTOM_Z, THORACIC_SAC_TOP_Z = (RENAL_Z + 20, DIAPHRAGM_Z + 40), (ARCH_Z - 70, ARCH_Z)
WANDER_MM, WANDER_WAVE_MM, LEFT_OF_SPINE_MM, OFF_SPINE_MM = (1, 11), (22, 60), (0, 12), (1, 5)
ENTERS_CHEST_Z, CHEST_ASIDE_MM, CHEST_SINKS = (DIAPHRAGM_Z - 40, DIAPHRAGM_Z + 90), (2, 12), (0.8, 1.7)
BOW_MM, BOW_Z, BOW_LENGTH_MM = (0, 14), (50, 110), 35
THROMBUS_SHARE, THROMBUS_FILLS, THROMBUS_ECCENTRICITY, THROMBUS_TWIST = 0.78, (0.3, 1.05), (0.4, 1), 0.012
THROMBUS_HU, THROMBUS_MOTTLE_HU, WALL_MM, UNEVEN_MM = (25, 60), (1, 7), (0.4, 1.4), (0.1, 0.7)
CALCIUM_HU, CALCIUM_HALF_THICKNESS_MM, CALCIUM_RARITY = (400, 1300), (0.6, 1.2), (0.5, 3.2)
STENT_SHARE, STENT_Z, STENT_HALF_LENGTH_MM, STRUT_HU = 0.1, (0, 300), (40, 90), (900, 2500)
ILIAC_ROUTE_MM = ((20, 8, -28), (36, -6, -60), (52, 4, -105), (62, 34, -150), (66, 38, -230))
EXTERNAL_ILIAC_RADII_MM = (4.6, 4.4, 4)
ILIAC_SAC_ADDS_MM, ILIAC_SAC_TOP_Z, ILIAC_SAC_BOTTOM_Z = (2, 5, 16), (-22, 2), (-75, -45)
BRANCHES: dict[str, tuple[Any, ...]] = {  # the height of the origin, the radius, and the course from there
    "right renal": (RENAL_Z, 3, (25, 0, 0), (45, -15, -6), (70, -28, -8)),
    "left renal": (RENAL_Z + 4, 3, (-24, -3, 0), (-55, -25, -3)),
    "superior mesenteric": (RENAL_Z + 16, 4, (0, 26, -4), (3, 48, -40), (8, 70, -100)),
    "splenic": (RENAL_Z + 34, 3.8, (0, 28, 0), (-30, 25, 12), (-55, 5, 0), (-85, -15, 20)),
    "hepatic": (RENAL_Z + 34, 3, (0, 28, 0), (25, 35, 3), (55, 25, 20)),
}

Spine = Callable[[float | np.ndarray], np.ndarray]  # height -> (x, y) of the front of the vertebral bodies


@dataclass(frozen=True)
class Aorta:
    """Tubes as rows of (x, y, z, radius). ``outer`` and ``lumen`` are labelled; ``branches`` are not."""

    outer: list[np.ndarray]
    lumen: list[np.ndarray]
    branches: list[np.ndarray]

    def at(self, z: float) -> np.ndarray:
        trunk = self.outer[0]
        return trunk[np.abs(trunk[:, 2] - z).argmin()]


def draw_aorta(rng: np.random.Generator, spine: Spine, iliac_sac_share: float = 0) -> Aorta:
    z = np.arange(0, ARCH_Z - 30, 4.0)
    neck = rng.triangular(*NECK_RADIUS_MM)
    healthy = neck * np.interp(z, list(WIDTH_OVER_NECK), [rng.uniform(*span) for span in WIDTH_OVER_NECK.values()])
    radius = healthy.copy()
    if rng.random() < SAC_SHARE:
        widest = float(
            np.clip(rng.lognormal(np.log(SAC_MEDIAN_RADIUS_MM), SAC_LOG_SPREAD), neck + 4, SAC_GREATEST_RADIUS_MM)
        )
        top = max(RENAL_Z - rng.uniform(*NECK_LENGTH_MM), SAC_LEAST_LENGTH_OVER_RADIUS * widest)
        bulge = np.sin(np.pi * np.clip(z / top, 0, 1) ** rng.uniform(*SAC_SKEW)) ** 2
        radius += (widest - healthy) * bulge ** rng.uniform(*SAC_TAPER)
    radius = np.maximum(radius, healthy + _thoracic_sac(rng.spawn(1)[0], z))
    # Below the diaphragm the aorta rests on the spine; above it, it slips to the left side of the vertebrae.
    in_chest = np.interp(z, ENTERS_CHEST_Z, [0, 1])
    wander = rng.uniform(*WANDER_MM) * np.sin(z / rng.uniform(*WANDER_WAVE_MM) + rng.uniform(*FULL_TURN))
    centre = spine(z)
    centre[:, 0] += wander - rng.uniform(*LEFT_OF_SPINE_MM) - in_chest * (radius + rng.uniform(*CHEST_ASIDE_MM))
    centre[:, 1] += (radius + rng.uniform(*OFF_SPINE_MM)) * (1 - in_chest * rng.uniform(*CHEST_SINKS))
    centre[:, 1] += rng.uniform(*BOW_MM) * np.exp(-(((z - rng.uniform(*BOW_Z)) / BOW_LENGTH_MM) ** 2))
    outer = np.c_[centre, z, radius]
    lumen = _around_thrombus(rng, outer, healthy)
    arch, ascending = _arch(rng, outer[-1], spine)
    iliacs = [_iliac(rng, outer[0], side, spine) for side in (-1, 1)]
    branches = [*ascending, *_branches(rng, lumen, iliacs)]
    walls, channels = zip(*(_iliac_sac(rng, iliac, iliac_sac_share) for iliac in iliacs), strict=True)
    return Aorta([outer, arch, *walls], [lumen, arch, *channels], branches)


def _iliac_sac(rng: np.random.Generator, healthy: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The artery's wall and its lumen."""
    if not share or rng.random() > share:
        return healthy, healthy
    along = np.interp(healthy[:, 2], [rng.uniform(*ILIAC_SAC_BOTTOM_Z), rng.uniform(*ILIAC_SAC_TOP_Z)], [0, 1])
    added = rng.triangular(*ILIAC_SAC_ADDS_MM) * np.sin(np.pi * along)
    outer = healthy + np.outer(added, [0, 0.6, 0, 1])  # the pelvis holds its back wall
    return outer, _around_thrombus(rng, outer, healthy[:, 3])


def _thoracic_sac(rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
    """What a second aneurysm, above the renal arteries, adds to the radius."""
    if rng.random() > THORACIC_SAC_SHARE:
        return np.zeros_like(z)
    bottom, top = rng.uniform(*THORACIC_SAC_BOTTOM_Z), rng.uniform(*THORACIC_SAC_TOP_Z)
    return rng.uniform(*THORACIC_SAC_ADDS_MM) * np.sin(np.pi * np.clip((z - bottom) / (top - bottom), 0, 1))


def _around_thrombus(rng: np.random.Generator, outer: np.ndarray, healthy: np.ndarray) -> np.ndarray:
    """The lumen: narrower than the sac, and pushed to one side of it."""
    lumen = outer.copy()
    if rng.random() < THROMBUS_SHARE:
        thickness = rng.uniform(*THROMBUS_FILLS) * (outer[:, 3] - healthy)
        angle = rng.uniform(*FULL_TURN) + outer[:, 2] * rng.normal(0, THROMBUS_TWIST)
        lumen[:, :2] += rng.uniform(*THROMBUS_ECCENTRICITY) * thickness[:, None] * np.c_[np.cos(angle), np.sin(angle)]
        lumen[:, 3] -= thickness
    return lumen


def _arch(rng: np.random.Generator, start: np.ndarray, spine: Spine) -> tuple[np.ndarray, list[np.ndarray]]:
    """The arch up to its top, and the unlabelled rest: the ascending aorta and the arteries of the neck."""
    x, y = spine(ARCH_Z)
    radius = start[3]
    top = np.array([x - rng.uniform(8, 22), y + rng.uniform(22, 36), ARCH_Z, radius])
    shoulder = [start[0] + 2, start[1] + 0.3 * (top[1] - start[1]), ARCH_Z - 10, radius]
    front = [x + rng.uniform(3, 18), top[1] + rng.uniform(25, 40), ARCH_Z - 35, radius * 1.15]
    turn = [(top[0] + front[0]) / 2, front[1] - 10, ARCH_Z - 9, radius * 1.1]
    ascending = spline([top, turn, front, [x - 5, front[1] - 5, ARCH_Z - 100, radius * 1.15]])
    neck = [spline([[*row[:3], 5], [row[0] + 12 * n - 12, row[1], 470, 4]]) for n, row in enumerate(ascending[:9:3])]
    return spline([start, shoulder, top]), [ascending, *neck]


def _iliac(rng: np.random.Generator, start: np.ndarray, side: int, spine: Spine) -> np.ndarray:
    radius = rng.triangular(*ILIAC_RADIUS_MM)
    x, y = spine(0)
    route = np.array(ILIAC_ROUTE_MM) * [side, 1, 1] + [x, y, 0] + rng.normal(0, [5, 5, 2], (5, 3))
    origin = [start[0] + side * 3, start[1], 0, min(radius, start[3])]
    return spline([origin, *np.c_[route, [radius, radius * 0.9, *EXTERNAL_ILIAC_RADII_MM]]])


def _branches(rng: np.random.Generator, lumen: np.ndarray, iliacs: list[np.ndarray]) -> list[np.ndarray]:
    def branch(origin: np.ndarray, radius: float, *offsets: tuple[float, float, float]) -> np.ndarray:
        route = origin[:3] + np.r_[np.zeros((1, 3)), offsets + rng.normal(0, 3.5, (len(offsets), 3))]
        return spline(np.c_[route, np.linspace(1, 0.6, len(route)) * radius * rng.uniform(0.75, 1.2)])

    def at(z: float) -> np.ndarray:
        return lumen[np.abs(lumen[:, 2] - z).argmin()]

    return [
        *(branch(at(z), *course) for z, *course in BRANCHES.values()),
        *(branch(iliac[20], 3.5, (0, -20, -22), (side, -38, -50)) for iliac, side in zip(iliacs, (-9, 9), strict=True)),
    ]


def _flattened(canvas: Canvas, lumen: Shape, trunk: np.ndarray) -> Shape:
    """Thrombus with a flat face, along a stretch or two, leaves a lumen like a D or a crescent."""
    rng = canvas.rng
    x, y, z = canvas.coordinates(lumen.box)
    centre_x, centre_y, radius = (np.interp(z, trunk[:, 2], trunk[:, column]) for column in (0, 1, 3))
    distance = lumen.distance
    for _ in range(rng.integers(1, 3)):
        middle = rng.uniform(50, min(z.max(), trunk[-1, 2] - 50))
        reach = min(rng.uniform(50, 130), middle, trunk[-1, 2] - middle)
        share = np.clip(1.5 * (1 - ((z - middle) / reach) ** 2), 0, 1) * rng.uniform(0.25, 0.7)
        angle = rng.uniform(*FULL_TURN) + z * rng.normal(0, 0.008)
        beyond = (x - centre_x) * np.cos(angle) + (y - centre_y) * np.sin(angle) - radius * (1 - 2 * share)
        cut = np.maximum(lumen.distance, beyond + rng.uniform(0, 1.2) * canvas.lumps[lumen.box])
        distance = np.where(share > 0, cut, distance).astype(np.float32)
    return Shape(lumen.box, distance)


def paint_aorta(canvas: Canvas, aorta: Aorta, artery_hu: float, *, flat_thrombus: bool = False) -> np.ndarray:
    """Paint the aorta over the organs, and return its label: 1 for lumen, and 2 for thrombus if contrast shows it."""
    rng = canvas.rng
    outer = canvas.tubes(*aorta.outer)
    box = outer.box
    uneven = rng.uniform(*UNEVEN_MM) * np.roll(canvas.lumps[box], 17, axis=2)
    lumen = canvas.tubes(*aorta.lumen, box=box).grown(uneven)
    outer = Shape(box, np.minimum(outer.distance - uneven, lumen.distance))
    if flat_thrombus:
        lumen = _flattened(canvas, lumen, aorta.lumen[0])
    wall_mm = rng.uniform(*WALL_MM)
    canvas.paint(outer.grown(wall_mm), rng.uniform(*THROMBUS_HU), mottle=rng.uniform(*THROMBUS_MOTTLE_HU))
    patches = rng.uniform(*CALCIUM_RARITY) - canvas.grain[box] - 0.4 * canvas.lumps[box]
    calcium = np.maximum(np.abs(outer.distance - wall_mm) - rng.uniform(*CALCIUM_HALF_THICKNESS_MM), 2 * patches)
    canvas.paint(Shape(box, calcium), rng.uniform(*CALCIUM_HU))
    canvas.paint(canvas.tubes(*aorta.branches), artery_hu)
    # The bolus fades along the vessel, and mixes unevenly where the flow is slow.
    fade = rng.uniform(-0.2, 0.2) * np.sin(canvas.coordinates(box)[2] / 120 + rng.uniform(*FULL_TURN))
    mixing = rng.exponential(0.05) * canvas.lumps[box]
    canvas.paint(lumen, BLOOD_HU + (artery_hu - BLOOD_HU) * np.clip(1 + fade + mixing, 0.5, 1.3))
    if rng.random() < STENT_SHARE:
        beyond = np.abs(canvas.coordinates(box)[2] - rng.uniform(*STENT_Z)) - rng.uniform(*STENT_HALF_LENGTH_MM)
        struts = np.maximum(np.abs(lumen.distance) - 0.7, np.maximum(beyond, 4 * np.abs(canvas.grain[box]) - 1.5))
        canvas.paint(Shape(box, struts), rng.uniform(*STRUT_HU))
    label = np.zeros(canvas.hu.shape, np.uint8)
    label[box][outer.distance < 0] = 2 if artery_hu > ENHANCED_BLOOD_HU else 1
    label[box][lumen.distance < 0] = 1
    return label
