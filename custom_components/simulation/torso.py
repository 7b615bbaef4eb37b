"""The drawn organs around the aorta, from the hips to the lung apices."""

import numpy as np

from . import torso_tables as table
from .aorta import Aorta, Spine
from .body import Body
from .canvas import Canvas, Shape, spline
from .scanner import BLOOD_HU
from .skeleton import SIDES, paint_skeleton


def paint_torso(canvas: Canvas, spine: Spine, aorta: Aorta, artery_hu: float) -> None:
    """In the order in which the parts hide each other."""
    body, rng = Body(canvas, spine, aorta, artery_hu), canvas.rng
    skin = body.trunk.grown(rng.uniform(*table.OUTER_FAT_MM))
    canvas.paint(skin, body.hu["fat"], mottle=rng.uniform(*table.FAT_MOTTLE_HU))
    canvas.paint(Shape(canvas.everywhere, np.maximum(body.trunk.distance, -body.cavity.distance)), body.hu["muscle"])
    for paint in (_bowel, _abdominal_organs, _lungs, _mediastinum, _muscles, _veins, paint_skeleton):
        paint(body)


def _bowel(body: Body) -> None:
    rng = body.rng
    starts = list(rng.uniform(*table.BOWEL_REGION, (rng.integers(*table.BOWEL_LOOPS), 3)))
    for z in rng.uniform(*table.LOOP_ON_SAC_Z, 2):
        starts.append(body.beside_aorta(z, rng.uniform(*table.LOOP_ON_SAC_RADIANS), table.BOWEL_RADIUS_MM[0]))
    for start in starts:
        body.gut(body.wander(start, rng.triangular(*table.BOWEL_RADIUS_MM), steps=5))
    for part in table.COLON:
        colon = body.tube(part)
        body.gut(colon.grown(np.clip(body.canvas.grain[colon.box], -2, 2)))  # its haustra
    for start in rng.uniform(*table.MESENTERY, (table.MESENTERIC_VESSELS, 3)):
        vessel = body.wander(start, rng.uniform(*table.MESENTERIC_RADIUS_MM), steps=3)
        body.canvas.paint(vessel, BLOOD_HU + rng.random() * (body.artery_hu - BLOOD_HU), within=body.cavity)


def _abdominal_organs(body: Body) -> None:
    for organ in table.ABDOMEN:
        body.organ(organ)
    body.gut(body.organ(table.STOMACH), body.rng.uniform(*table.STOMACH_WALL_MM))
    body.fill(body.tube(table.PANCREAS), table.PANCREAS.tissue)
    for kidney in map(body.organ, table.KIDNEYS):
        for tissue, depth_mm in table.KIDNEY_LAYERS_MM.items():
            body.fill(kidney.grown(2 * body.canvas.grain[kidney.box] - depth_mm), tissue)


def _lungs(body: Body) -> None:
    rng, canvas = body.rng, body.canvas
    for side in SIDES:
        radii = np.multiply(table.LUNG.radii_mm, [rng.uniform(*table.ORGAN_SCALE), 1, 1])
        whole = canvas.ellipsoid(body.place(table.LUNG.at, side=side), radii, lumpy_mm=2)
        x, y, z = canvas.coordinates(whole.box)
        from_top = (x - side * table.DOME_AT[0]) ** 2 + (y - table.DOME_AT[1]) ** 2
        dome = rng.uniform(*table.DOME_TOP_Z) - from_top / table.DOME_CURVE_MM
        lung = Shape(whole.box, np.maximum(whole.distance, dome - z))
        body.fill(lung, "lung", mottle=table.LUNG_MOTTLE_HU)
        if rng.random() < table.EFFUSION_SHARE:
            body.fill(Shape(lung.box, np.maximum(lung.distance, y - rng.uniform(*table.EFFUSION_FRONT_MM))), "effusion")
        hilum = body.place(table.HILUM, side=side)
        reach = np.multiply(table.LUNG_VESSEL_REACH_MM, [side, 1, 1])
        for tip in hilum + rng.normal(reach, table.LUNG_VESSEL_SPREAD_MM, (table.LUNG_VESSELS, 3)):
            route = [[*hilum, rng.uniform(*table.LUNG_VESSEL_RADIUS_MM)], [*tip, 1]]
            body.fill(canvas.tubes(spline(route, 10)), "left heart")
    if rng.random() < table.COLLAPSE_SHARE:
        radii = rng.uniform(*table.COLLAPSE_RADII_MM)
        centre = body.beside_aorta(
            rng.uniform(*table.COLLAPSE_Z), rng.uniform(*table.COLLAPSE_RADIANS), radii[:2].min() / 2
        )
        body.fill(canvas.ellipsoid(centre, radii, lumpy_mm=2.5), "collapsed lung", mottle=table.LUNG_MOTTLE_HU / 2)


def _mediastinum(body: Body) -> None:
    rng = body.rng
    for chamber in table.HEART:
        body.organ(chamber)
    for tube in table.MEDIASTINUM:
        body.fill(body.tube(tube), tube.tissue)
    radii = np.full(len(table.OESOPHAGUS_RADIANS), rng.uniform(*table.OESOPHAGUS_RADIUS_MM))
    if rng.random() < table.HIATUS_HERNIA_SHARE:
        radii[1] = rng.uniform(*table.HERNIA_RADIUS_MM)
    route = [
        [*body.beside_aorta(z, radians + rng.normal(0, 0.15), radius), radius]
        for (z, radians), radius in zip(table.OESOPHAGUS_RADIANS.items(), radii, strict=True)
    ]
    body.gut(body.canvas.tubes(spline(route, 6)), wall_mm=4.5)


def _muscles(body: Body) -> None:
    rng, canvas = body.rng, body.canvas
    muscles = [body.tube(back) for back in table.BACK_MUSCLES]
    for side in SIDES:
        scale = rng.uniform(*table.PSOAS_SCALE)
        route = [[*body.place(at, 2, side), scale * radius] for at, radius in table.PSOAS.items()]
        muscles.append(canvas.tubes(spline(route, 8)))
    for course in table.CRUS_RADIANS:
        radius, fat, lift = rng.uniform(*table.CRUS_RADIUS_MM), rng.uniform(*table.CRUS_FAT_MM), rng.normal(0, 8)
        strands = [
            spline(
                [[*body.beside_aorta(z + lift, radians + turn, radius + fat), radius] for z, radians in course.items()]
            )
            for turn in table.CRUS_STRANDS_RADIANS
        ]
        muscles.append(canvas.tubes(*strands))
    for muscle in muscles:
        canvas.paint(muscle, body.hu["muscle"], mottle=table.MUSCLE_MOTTLE_HU)


def _veins(body: Body) -> None:
    canvas, radius = body.canvas, body.rng.uniform(*table.CAVA_RADIUS_MM)
    cava = [
        [body.beside_aorta(z, 0, 0.8 * radius)[0], body.spine(z)[1] + radius, z, radius]
        for z in table.CAVA_BESIDE_AORTA_Z
    ]
    veins = [spline([*cava, [*body.place(table.CAVA_TOP), radius]], 6)]
    for artery in body.aorta.outer[2:]:
        course = artery[6:, :3] + table.ILIAC_VEIN_OFFSET_MM
        veins.append(np.r_[[cava[0]], np.c_[course, np.full(len(course), table.ILIAC_VEIN_RADIUS_MM)]])
    canvas.paint(canvas.tubes(*veins), body.hu["vein"], mottle=table.MUSCLE_MOTTLE_HU)
    body.fill(body.tube(table.PORTAL_VEIN), table.PORTAL_VEIN.tissue)
