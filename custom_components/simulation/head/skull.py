"""The head around the arteries: scalp, vault, skull base and brain."""

import numpy as np
from scipy.special import expit

from ..canvas import Canvas, Shape, spline
from .paths import BRAIN_CENTRE, BRAIN_RADII


def paint_skull(canvas: Canvas) -> None:
    rng = canvas.rng
    radii = (BRAIN_RADII * rng.uniform(0.95, 1.06, 3)).astype(np.float32)
    x, y, z = canvas.coordinates(canvas.everywhere)
    dx, dy, dz = ((at - float(c)) / r for at, c, r in zip((x, y, z), BRAIN_CENTRE, radii, strict=True))
    # The lower half is fuller than an ellipsoid, to hold the temporal lobes and the cerebellum.
    vault = (np.sqrt(dx**2 + dy**2 + np.where(dz < 0, dz * 0.55, dz) ** 2) - 1) * radii.min() + 0.6 * canvas.lumps
    cavity = Shape(canvas.everywhere, np.maximum(vault, _floor(x, y) - z + 1.2 * canvas.lumps + 0.5 * canvas.grain))
    bone_hu, thickness = rng.uniform(800, 1600), rng.uniform(4, 8)
    canvas.paint(Shape(canvas.everywhere, vault - thickness - rng.uniform(4, 9)), 10, mottle=45)  # muscle and fat
    canvas.paint(cavity.grown(thickness), bone_hu, mottle=150)
    marrow = Shape(canvas.everywhere, np.abs(cavity.distance - thickness / 2) - thickness / 6 + 0.4 * canvas.grain)
    canvas.paint(marrow, rng.uniform(200, 700), mottle=80)
    canvas.paint(cavity, rng.uniform(28, 45), mottle=3)
    _paint_base(canvas, bone_hu)
    for side in (-1, 1):
        ventricle = spline([[side * 8, 18, 28, 3], [side * 10, -10, 38, 5], [side * 24, -42, 22, 5]])
        canvas.paint(canvas.tubes(ventricle), 8)
    for centre in ([0, -36, 18], [-24, -40, 21], [24, -40, 21]):  # calcium in the pineal gland and choroid plexus
        if rng.random() < 0.6:
            canvas.paint(canvas.ellipsoid(centre + rng.normal(0, 2, 3), rng.uniform(1, 3, 3)), rng.uniform(120, 600))


def _floor(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The height of the skull base: the three fossae, with the sphenoid between the middle ones."""
    middle = -22 + 10 * expit((13 - np.abs(x)) / 2)
    behind_the_ridge = expit((-8 - 0.55 * np.abs(x) - y) / 3)
    height = middle + (-50 - middle) * behind_the_ridge
    return height + (-1 - height) * expit((y - 22 - 0.2 * np.abs(x)) / 2.5)


def _paint_base(canvas: Canvas, bone_hu: float) -> None:
    """Bones that touch the carotids and the basilar artery, some as dense as contrast, and their air cells."""
    rng = canvas.rng

    def bone(route: list[list[float]], content_hu: float) -> None:
        shape = canvas.tubes(spline(route + rng.normal(0, [1, 1, 1, 0.25], (len(route), 4))))
        shape = shape.grown(0.5 * canvas.grain[shape.box])
        canvas.paint(shape, bone_hu * rng.uniform(0.4, 1), mottle=100)
        canvas.paint(shape.grown(-rng.uniform(1, 2)), content_hu, mottle=70)

    bone([[0, -1, -16, 7], [0, -6, -30, 8], [0, -16, -48, 6]], rng.uniform(150, 500))  # clivus
    bone([[-6, -3, -3, 2], [0, -3, -6, 2.3], [6, -3, -3, 2]], 350)  # dorsum sellae
    for side in (-1, 1):
        bone([[side * 18, 12, -4, 2.2], [side * 19, 21, -3, 3.5], [side * 40, 30, -1, 2.5]], 300)  # clinoid process
        bone([[side * 17, -8, -26, 6], [side * 40, -24, -24, 9]], bone_hu)  # petrous ridge
        bone([[side * 48, -28, -26, 10], [side * 58, -34, -34, 11]], -500)  # mastoid
        bone([[side * 4, 16, -22, 8], [side * 5, 60, -18, 8]], -950)  # sinuses
        canvas.paint(canvas.ellipsoid([side * 30, 52, -22], [15, 22, 13]), -80)
        canvas.paint(canvas.ellipsoid([side * 30, 62, -22], [11, 11, 11]), 15)
