"""The aorta with its sac, thrombus, wall and branches. Heights are in mm above the bifurcation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .canvas import Canvas, Shape, spline

RENAL_Z, DIAPHRAGM_Z, ARCH_Z = 115.0, 190.0, 375.0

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


def draw_aorta(rng: np.random.Generator, spine: Spine) -> Aorta:
    z = np.arange(0, ARCH_Z - 30, 4.0)
    neck = rng.triangular(8, 11, 15.5)
    healthy = neck * np.interp(z, [0, RENAL_Z, DIAPHRAGM_Z, ARCH_Z], [0.85, 1, 1.15, rng.uniform(1.2, 1.5)])
    radius = healthy.copy()
    if rng.random() < 0.88:
        widest = float(np.clip(rng.lognormal(np.log(26), 0.24), neck + 4, 45))
        top = max(RENAL_Z - rng.uniform(5, 45), 2.1 * widest)
        bulge = np.sin(np.pi * np.clip(z / top, 0, 1) ** rng.uniform(0.8, 1.3)) ** 2
        radius += (widest - healthy) * bulge ** rng.uniform(0.6, 1.2)
    radius = np.maximum(radius, healthy + _thoracic_sac(rng.spawn(1)[0], z))
    # Below the diaphragm the aorta rests on the spine; above it, it slips to the left side of the vertebrae.
    in_chest = np.interp(z, [DIAPHRAGM_Z - 40, DIAPHRAGM_Z + 90], [0, 1])
    wander = rng.uniform(1, 11) * np.sin(z / rng.uniform(22, 60) + rng.uniform(0, 7))
    centre = spine(z)
    centre[:, 0] += wander - rng.uniform(0, 12) - in_chest * (radius + rng.uniform(2, 12))
    centre[:, 1] += (radius + rng.uniform(1, 5)) * (1 - in_chest * rng.uniform(0.8, 1.7))
    centre[:, 1] += rng.uniform(0, 14) * np.exp(-(((z - rng.uniform(50, 110)) / 35) ** 2))
    outer = np.c_[centre, z, radius]
    lumen = _around_thrombus(rng, outer, healthy)
    arch, ascending = _arch(rng, outer[-1], spine)
    iliacs = [_iliac(rng, outer[0], side, spine) for side in (-1, 1)]
    branches = [*ascending, *_branches(rng, lumen, iliacs)]
    return Aorta([outer, arch, *iliacs], [lumen, arch, *iliacs], branches)


def _thoracic_sac(rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
    """What a second aneurysm, above the renal arteries, adds to the radius. About one patient in four has one."""
    if rng.random() > 0.25:
        return np.zeros_like(z)
    bottom, top = rng.uniform(RENAL_Z + 20, DIAPHRAGM_Z + 40), rng.uniform(ARCH_Z - 70, ARCH_Z)
    return rng.uniform(5, 15) * np.sin(np.pi * np.clip((z - bottom) / (top - bottom), 0, 1))


def _around_thrombus(rng: np.random.Generator, outer: np.ndarray, healthy: np.ndarray) -> np.ndarray:
    """The lumen: narrower than the sac, and pushed to one side of it."""
    lumen = outer.copy()
    if rng.random() < 0.78:
        thickness = rng.uniform(0.3, 1.05) * (outer[:, 3] - healthy)
        angle = rng.uniform(0, 7) + outer[:, 2] * rng.normal(0, 0.012)
        lumen[:, :2] += rng.uniform(0.4, 1) * thickness[:, None] * np.c_[np.cos(angle), np.sin(angle)]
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
    radius = rng.triangular(4.2, 6.3, 10.5)
    x, y = spine(0)
    route = np.array([[20, 8, -28], [36, -6, -60], [52, 4, -105], [62, 34, -150], [66, 38, -230]], float)
    route = route * [side, 1, 1] + [x, y, 0] + rng.normal(0, [5, 5, 2], (5, 3))
    origin = [start[0] + side * 3, start[1], 0, min(radius, start[3])]
    return spline([origin, *np.c_[route, [radius, radius * 0.9, 4.6, 4.4, 4]]])


def _branches(rng: np.random.Generator, lumen: np.ndarray, iliacs: list[np.ndarray]) -> list[np.ndarray]:
    def branch(origin: np.ndarray, radius: float, *offsets: tuple[float, float, float]) -> np.ndarray:
        route = origin[:3] + np.r_[np.zeros((1, 3)), offsets + rng.normal(0, 3.5, (len(offsets), 3))]
        return spline(np.c_[route, np.linspace(1, 0.6, len(route)) * radius * rng.uniform(0.75, 1.2)])

    def at(z: float) -> np.ndarray:
        return lumen[np.abs(lumen[:, 2] - z).argmin()]

    return [
        branch(at(RENAL_Z), 3, (25, 0, 0), (45, -15, -6), (70, -28, -8)),
        branch(at(RENAL_Z + 4), 3, (-24, -3, 0), (-55, -25, -3)),
        branch(at(RENAL_Z + 16), 4, (0, 26, -4), (3, 48, -40), (8, 70, -100)),
        branch(at(RENAL_Z + 34), 3.8, (0, 28, 0), (-30, 25, 12), (-55, 5, 0), (-85, -15, 20)),
        branch(at(RENAL_Z + 34), 3, (0, 28, 0), (25, 35, 3), (55, 25, 20)),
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
        angle = rng.uniform(0, 7) + z * rng.normal(0, 0.008)
        beyond = (x - centre_x) * np.cos(angle) + (y - centre_y) * np.sin(angle) - radius * (1 - 2 * share)
        cut = np.maximum(lumen.distance, beyond + rng.uniform(0, 1.2) * canvas.lumps[lumen.box])
        distance = np.where(share > 0, cut, distance).astype(np.float32)
    return Shape(lumen.box, distance)


def paint_aorta(canvas: Canvas, aorta: Aorta, artery_hu: float, *, flat_thrombus: bool = False) -> np.ndarray:
    """Paint the aorta over the organs, and return its label: 1 for lumen, 2 for thrombus."""
    rng = canvas.rng
    outer = canvas.tubes(*aorta.outer)
    box = outer.box
    uneven = rng.uniform(0.1, 0.7) * np.roll(canvas.lumps[box], 17, axis=2)
    lumen = canvas.tubes(*aorta.lumen, box=box).grown(uneven)
    outer = Shape(box, np.minimum(outer.distance - uneven, lumen.distance))
    if flat_thrombus:
        lumen = _flattened(canvas, lumen, aorta.lumen[0])
    wall_mm = rng.uniform(0.4, 1.4)
    canvas.paint(outer.grown(wall_mm), rng.uniform(25, 60), mottle=rng.uniform(1, 7))  # as dense as its neighbours
    patches = rng.uniform(0.5, 3.2) - canvas.grain[box] - 0.4 * canvas.lumps[box]
    calcium = np.maximum(np.abs(outer.distance - wall_mm) - rng.uniform(0.6, 1.2), 2 * patches)
    canvas.paint(Shape(box, calcium), rng.uniform(400, 1300))
    canvas.paint(canvas.tubes(*aorta.branches), artery_hu)
    # The bolus fades along the vessel, and mixes unevenly where the flow is slow.
    fade = rng.uniform(-0.2, 0.2) * np.sin(canvas.coordinates(box)[2] / 120 + rng.uniform(0, 7))
    mixing = rng.exponential(0.05) * canvas.lumps[box]
    canvas.paint(lumen, 40 + (artery_hu - 40) * np.clip(1 + fade + mixing, 0.5, 1.3))
    if rng.random() < 0.1:  # the struts of a stent, over some stretch
        beyond = np.abs(canvas.coordinates(box)[2] - rng.uniform(0, 300)) - rng.uniform(40, 90)
        struts = np.maximum(np.abs(lumen.distance) - 0.7, np.maximum(beyond, 4 * np.abs(canvas.grain[box]) - 1.5))
        canvas.paint(Shape(box, struts), rng.uniform(900, 2500))
    label = np.zeros(canvas.hu.shape, np.uint8)
    label[box][outer.distance < 0] = 2
    label[box][lumen.distance < 0] = 1
    return label
