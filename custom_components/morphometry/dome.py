"""The indices of an aneurysm's dome (Ma, Harbaugh and Raghavan 2004; Raghavan, Ma and Harbaugh 2005)."""

from typing import Any

import numpy as np
from trimesh import Trimesh
from trimesh.intersections import slice_faces_plane

from .grid import unit
from .neck import Neck
from .result import Unmeasurable
from .surface import area_vectors, convex_hull, enclosed_volume

DOME_KEYS = (
    "neck_diameter_mm",
    "height_mm",
    "aspect_ratio",
    "bottleneck_factor",
    "size_ratio",
    "nonsphericity_index",
    "ellipticity_index",
    "parent_diameter_mm",
    "neck_centre_ras_mm",
    "neck_normal_ras",
    "neck_ambiguous",
)


def measure_dome(surface: Trimesh, neck: Neck) -> dict[str, Any]:
    """Measure the part of ``surface`` that stands above the plane of ``neck``."""
    vertices = np.asarray(surface.vertices) - neck.centre
    cap = neck.faces & (unit(area_vectors(surface.triangles)) @ neck.normal < -0.5)  # not where it climbs the side
    wall = _above(vertices, surface.faces[~cap], neck.normal)
    solid = _above(vertices, surface.faces, neck.normal)
    volume = enclosed_volume(solid, np.zeros(3))
    if len(wall) < 4 or volume <= 0:
        raise Unmeasurable("The lesion does not rise above its neck.")
    points = solid.reshape(-1, 3)
    height = (points @ neck.normal).max()
    hull = convex_hull(np.unique(points, axis=0))
    facets = hull.points[hull.simplices]
    hull_cap = (hull.equations[:, :3] @ neck.normal < -0.95) & ((facets @ neck.normal).max(axis=1) < height / 10)
    reach, parent = np.linalg.norm(points, axis=1).max(), neck.parent_diameter
    return {
        "neck_diameter_mm": neck.diameter,
        "height_mm": height,
        "aspect_ratio": height / neck.diameter,
        "bottleneck_factor": _widest_section(solid, neck.normal) / neck.diameter,
        "size_ratio": parent if isinstance(parent, Unmeasurable) else reach / parent,
        "nonsphericity_index": _departure_from_hemisphere(volume, wall),
        "ellipticity_index": _departure_from_hemisphere(hull.volume, facets[~hull_cap]),
        "parent_diameter_mm": parent,
        "neck_centre_ras_mm": neck.centre,
        "neck_normal_ras": neck.normal,
        "neck_ambiguous": neck.ambiguous,
    }


def _above(vertices: np.ndarray, faces: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """The triangles (N, 3, 3), cut at the plane through the origin, on the side of ``normal``."""
    vertices, faces = slice_faces_plane(vertices, faces, normal, np.zeros(3))[:2]
    return vertices[faces]


def _widest_section(triangles: np.ndarray, normal: np.ndarray) -> float:
    """The diameter of equal area. A section's area is the projected area of all the surface above it."""
    from_the_top = np.argsort(-triangles.mean(axis=1) @ normal)
    return 2 * float(np.sqrt(np.cumsum(area_vectors(triangles)[from_the_top] @ normal).max() / np.pi))


def _departure_from_hemisphere(volume: float, wall: np.ndarray) -> float:
    area = np.linalg.norm(area_vectors(wall), axis=1).sum()
    return float(1 - np.cbrt(18 * np.pi) * volume ** (2 / 3) / area)
