"""Painting arteries and their aneurysms."""

import numpy as np
from scipy import ndimage

from ..canvas import FAR_MM, Canvas, Shape
from .arteries import Arteries
from .sacs import Attached, Sac, attach, smooth_minimum

FORK_FILLET = (0.15, 1.2)  # of the branch's radius
NECK_FILLET, WIDEST_FILLET_MM = (0.05, 0.1, 1.0), 3.0  # of the sac's radius
ROUGHNESS_MM, ROUGHNESS_SCALE_MM = (0.0, 0.18), (2.0, 4.5)
SAC_LUMPS = (0.0, 0.08)  # of its radius
UNEVENNESS = (0.01, 0.1)  # of the arteries' density
DIM_SAC, DIM_SAC_SHARE = 0.3, (0.6, 1.0)  # slow flow
CALCIFIED, PLAQUES, PLAQUE_RADIUS_MM, PLAQUE_HU, CALCIFIES_FROM_MM = 0.35, 14, (0.5, 1.8), (350, 1400), 1.6
NECK_PLANE = 0.7  # of the artery's radius, from its axis: what a sac adds behind this only widens the artery
DOME_PLANE = 1.3
TWIG_MM = 0.7  # of radius
LEAST_SAC_MM3 = 7  # any less cannot be told from an uneven wall
UNENHANCED_HU = 35  # brain, and blood without contrast


def paint_arteries(canvas: Canvas, arteries: Arteries, sacs: list[Sac], artery_hu: float) -> np.ndarray:
    """Returns the label: what the sacs add to the arteries."""
    rng = canvas.rng
    rough = canvas.noise(rng.uniform(*ROUGHNESS_SCALE_MM)).clip(-2, 2)
    rough *= np.float32(rng.uniform(*ROUGHNESS_MM))
    wide, thin = (
        [path for path in arteries.paths if (np.median(path[:, 3]) > TWIG_MM) == kind] for kind in (True, False)
    )
    parents = _joined(canvas, wide, np.full(canvas.hu.shape, FAR_MM, np.float32))
    filled, label = _joined(canvas, thin, parents.copy()) + rough, np.zeros(canvas.hu.shape, np.uint8)
    vessels = parents + rough  # a twig that a sac has grown around is part of the sac
    enhancement = (artery_hu - UNENHANCED_HU) * (1 + np.float32(rng.uniform(*UNEVENNESS)) * canvas.lumps.clip(-2, 2))
    for attached in attach(canvas, arteries, sacs):
        sac, dome = _grown(canvas, attached, vessels)
        if dome.sum() * canvas.spacing.prod() < LEAST_SAC_MM3:
            continue
        filled[sac.box] = np.minimum(filled[sac.box], sac.distance)
        label[sac.box] |= dome
        if rng.random() < DIM_SAC:
            far = np.clip(vessels[sac.box] / 3, 0, 1) * (sac.distance < vessels[sac.box])
            enhancement[sac.box] *= 1 - (1 - rng.uniform(*DIM_SAC_SHARE)) * far
    if rng.random() < CALCIFIED:
        _paint_plaques(canvas, arteries)
    canvas.paint(Shape(canvas.everywhere, filled), UNENHANCED_HU + enhancement, mottle=artery_hu * 0.02)
    return label


def _joined(canvas: Canvas, paths: list[np.ndarray], distance: np.ndarray) -> np.ndarray:
    for path in paths:
        fillet_mm = float(path[0, 3] * canvas.rng.uniform(*FORK_FILLET))
        if (near := canvas.shows(path[:, :3], margin_mm=-6)).any():
            tube = canvas.tubes(path[near.argmax() : len(near) - near[::-1].argmax()])
            distance[tube.box] = smooth_minimum(distance[tube.box], tube.distance, fillet_mm)
    return distance


def _grown(canvas: Canvas, attached: Attached, vessels: np.ndarray) -> tuple[Shape, np.ndarray]:
    """The sac with its filleted neck, and which voxels of that box are the aneurysm."""
    rng, sac, (row, outwards) = canvas.rng, attached.sac, attached.site
    box = canvas.box(attached.centre - sac.reach_mm - 4, attached.centre + sac.reach_mm + 4)
    points = np.stack(np.broadcast_arrays(*canvas.coordinates(box)), -1)
    own = sac.distance(points - attached.centre) + sac.reach_mm * rng.uniform(*SAC_LUMPS) * canvas.grain[box]
    # A dome may lie against another vessel, and only its neck is filleted.
    neck = np.linalg.norm(points - row[:3], axis=-1) - row[3] - sac.reach_mm
    fillet_mm = min(sac.reach_mm * rng.triangular(*NECK_FILLET), WIDEST_FILLET_MM)
    joined = smooth_minimum(own, vessels[box] + neck.clip(0), fillet_mm)
    height = (points - row[:3]) @ outwards
    is_added = (joined < 0) & (vessels[box] > 0) & (own < vessels[box])
    is_engulfed = (own < 0) & (height > DOME_PLANE * row[3])  # nobody could outline a branch inside the sac
    pieces, _ = ndimage.label(is_engulfed | (is_added & (height > NECK_PLANE * row[3] - 0.08 * sac.reach_mm)))
    return Shape(box, joined), (pieces > 0) & (pieces == np.bincount(pieces[pieces > 0], minlength=1).argmax())


def _paint_plaques(canvas: Canvas, arteries: Arteries) -> None:
    rng, rows = canvas.rng, np.concatenate(arteries.paths)
    rows = rows[rows[:, 3] > CALCIFIES_FROM_MM]
    for row in rng.choice(rows, PLAQUES) if len(rows) else ():
        way = rng.normal(size=3)
        plaque = canvas.ellipsoid(row[:3] + way / np.linalg.norm(way) * row[3], rng.uniform(*PLAQUE_RADIUS_MM, 3) + 0.4)
        canvas.paint(plaque, rng.uniform(*PLAQUE_HU))
