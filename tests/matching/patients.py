"""Analytic patients, scanned in any pose. Shapes are given in the patient's own frame, which a pose maps to RAS."""

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import integrate, ndimage
from scipy.spatial.transform import Rotation

from custom_components.io import Volume
from tests.morphometry.shapes import axes, ellipsoid, grid, points_of, rod, union

NECK_MM, SAC_Z, SAC_SPREAD_MM = 10, 60, 20


def posed(degrees=(0, 0, 0), shift=(0, 0, 0)):
    return from_matvec(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), shift)


def radius(z, widest_mm):
    return NECK_MM + (widest_mm / 2 - NECK_MM) * np.exp(-(((z - SAC_Z) / SAC_SPREAD_MM) ** 2))


def volume_mm3(widest_mm, low, high):
    return integrate.quad(lambda z: np.pi * radius(z, widest_mm) ** 2, low, high)[0]


def aorta_values(widest_mm, low, high, pose, *, renal=None, source="found", sway_mm=0, lost=(0, 0), case="case"):
    """What measurement gives for the aorta between two heights, without the time that it takes."""
    z = np.arange(high, low - 0.01, -2.0)
    points = apply_affine(pose, np.c_[sway_mm * np.sin(z / 30), 0 * z, z])
    positions = np.r_[0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))]
    radii = np.where((z > lost[0]) & (z < lost[1]), np.nan, radius(z, widest_mm))
    profile = {"position_mm": positions, "centreline_ras_mm": points, "diameter_mm": 2 * radii, "radius_mm": radii}
    shown = ["abdominal", *["suprarenal", "infrarenal"] * bool(renal)]
    names = ("thoracic", "abdominal", "suprarenal", "infrarenal", "left_iliac", "right_iliac")
    mark = renal and {"position_mm": high - renal, "source": source}
    return {
        "case": case,
        "finding": "an aorta",
        "aneurysm": {"profile": profile, "includes_arch": False, "bifurcation_found": False},
        "landmarks": {"diaphragm": None, "lowest_renal": mark, "bifurcation": None},
        "segments": {name: {"length_mm": 1} if name in shown else None for name in names}
        | {"reasons": dict.fromkeys(names, "It is not in the mask.")},
    }


def texture(person, points, scale_mm):
    """Tissue that is this person's own, of about unit spread."""
    knots = np.random.default_rng(person).normal(0, 1.8, (41, 43, 47))
    return ndimage.map_coordinates(knots, points.T / scale_mm, order=1, mode="grid-wrap")


def scanned(pose, spacing, low, high):
    """An empty axial grid over this box of the patient, and its voxels in the patient's frame."""
    middle = np.add(low, high) / 2
    shift = apply_affine(pose, middle) - middle
    volume = grid(axes(spacing), low + shift, high + shift)
    return volume, apply_affine(np.linalg.inv(pose), points_of(volume))


def as_volumes(volume, hu, label):
    noise = np.random.default_rng(len(hu)).normal(0, 10, len(hu))
    shape = volume.array.shape
    return Volume(np.int16(hu + noise).reshape(shape), volume.affine), Volume(
        np.uint8(label).reshape(shape), volume.affine
    )


def abdomen(person, widest_mm, low, high, pose, spacing):
    """The scan and the mask of an aorta that runs straight up through the patient."""
    volume, points = scanned(pose, spacing, (-50, -80, low), (50, 40, high))
    inside = np.hypot(points[:, 0], points[:, 1]) < radius(points[:, 2], widest_mm)
    return as_volumes(volume, np.where(inside, 300, 30 + 90 * texture(person, points, 7)), inside)


def head(person, balls, pose, spacing, low=-24):
    """``balls`` gives each lesion's centre and diameter. A long artery shows that the scan has contrast."""
    volume, points = scanned(pose, spacing, (-24, -24, low), (24, 24, 24))
    inside = union(lambda p: np.zeros(len(p), bool), *(ellipsoid(centre, mm / 2) for centre, mm in balls.items()))(
        points
    )
    bone = (np.abs(points[:, 1]) > 12) * 400 * texture(person, points, 4).clip(0)
    return as_volumes(volume, np.where(inside | rod((-40, 0, 3), (40, 0, 3), 1.5)(points), 350, 35 + bone), inside)
