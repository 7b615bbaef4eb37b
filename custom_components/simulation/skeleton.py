"""The drawn spine, ribs and pelvis."""

import numpy as np

from . import torso_tables as table
from .body import Body
from .canvas import Shape, spline

SIDES = (-1, 1)


def paint_skeleton(body: Body) -> None:
    rng, canvas = body.rng, body.canvas
    cortex_mm = rng.uniform(*table.CORTEX_MM)
    for shape in (*_spine(body), *_pelvis(body)):
        for layer, tissue in ((shape, "cortical bone"), (shape.grown(-cortex_mm), "marrow")):
            canvas.paint(layer, body.hu[tissue], mottle=body.hu[tissue] / 6)


def _spine(body: Body) -> list[Shape]:
    """The vertebrae with their ribs, and the sternum. The discs are painted on the way."""
    rng, canvas = body.rng, body.canvas
    pitch, scale = rng.uniform(*table.VERTEBRA_HEIGHT_MM), rng.uniform(*table.VERTEBRA_SCALE)
    bones = [canvas.tubes(np.add(table.STERNUM_FROM_FRONT, [0, body.middle_y + body.half_depth, 0, 0]))]
    z = table.SPINE_Z[0] + rng.uniform(0, pitch)
    while z < table.SPINE_Z[1]:
        radius = scale * np.interp(z, list(table.VERTEBRA_RADIUS_MM), list(table.VERTEBRA_RADIUS_MM.values()))
        height = pitch * (1 - max(z, 0) / table.VERTEBRAE_SHORTEN_OVER_MM)
        centre = body.place((0, -radius, z), jitter_mm=0.4)
        box = canvas.ellipsoid(centre, (radius * 1.3, radius * 1.1, height)).box
        dx, dy, dz = (at - middle for at, middle in zip(canvas.coordinates(box), centre, strict=True))
        waist = radius * (0.9 + 0.5 * (dz / height) ** 2)
        side_wall = np.hypot(dx / table.VERTEBRA_WIDTH_OVER_DEPTH, dy) - waist
        canvas.paint(Shape(box, np.maximum(side_wall, np.abs(dz) - height / 2)), body.hu["disc"])
        end_plates = np.abs(dz) - table.BONE_SHARE_OF_HEIGHT * height / 2
        bones.append(Shape(box, np.maximum(side_wall + 0.5 * canvas.grain[box], end_plates)))
        for side in SIDES:
            back = [*(centre - [0, radius, 0]), 0]
            tubes = (table.VERTEBRAL_ARCH, table.TRANSVERSE_PROCESS)
            bones.append(canvas.tubes(*(_on_side(tube, side) + back for tube in tubes)))
            bones += [_rib(body, centre, side)] if z > table.LOWEST_RIB_Z else []
        z += height
    return bones


def _rib(body: Body, vertebra: np.ndarray, side: int) -> Shape:
    angle = np.linspace(
        *(table.RIB_RADIANS if vertebra[2] > table.LOWEST_WHOLE_RIB_Z else table.FLOATING_RIB_RADIANS), 8
    )
    x = side * (body.half_width - table.RIB_DEPTH_MM) * np.cos(angle) ** 0.8
    y = body.middle_y + (body.half_depth - table.RIB_DEPTH_MM) * np.sign(angle) * np.abs(np.sin(angle)) ** 0.8
    z = vertebra[2] - table.RIB_DROP_MM_A_RADIAN * (angle - angle[0])
    route = np.r_[[vertebra + np.multiply(table.RIB_HEAD, [side, 1, 1])], np.c_[x, y, z]]
    return body.canvas.tubes(spline(np.c_[route, np.full(len(route), table.RIB_RADIUS_MM)], 10))


def _pelvis(body: Body) -> list[Shape]:
    bones = []
    for side in SIDES:
        wing = []
        for crest in spline(table.ILIAC_CREST, 8):
            waist = [*crest[:2] * table.ILIUM_WAIST_SCALE, table.ILIUM_WAIST_Z]
            rows = [[*crest, table.ILIUM_RADIUS_MM], [*waist, table.ILIUM_RADIUS_MM], table.HIP_SOCKET]
            wing.append(spline(_on_side(rows, side), 12))
        bones += [
            body.canvas.tubes(*wing),
            body.canvas.tubes(_on_side(table.FEMUR, side)),
            body.tube(table.SACRUM, side),
        ]
    return bones


def _on_side(rows: object, side: int) -> np.ndarray:
    return np.array(rows, float) * [side, 1, 1, 1]
