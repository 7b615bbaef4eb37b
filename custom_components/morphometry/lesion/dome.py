"""The sizes and shape indices of an aneurysm's dome. docs/measurements.md cites each."""

from typing import Any

import numpy as np
from trimesh import Trimesh
from trimesh.intersections import mesh_multiplane, slice_faces_plane

from ..grid import unit
from ..result import Unmeasurable
from ..surface import area_vectors, convex_hull, enclosed_volume, longest_chord
from .neck import Neck

WIDTH_LEVELS = 20
DOME_KEYS = (
    "neck_diameter_mm",
    "neck_max_mm",
    "height_mm",
    "width_mm",
    "dome_to_neck",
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
    width = _width(surface, neck, height)
    hollow = min(max((surface.triangles_center[cap] - neck.centre) @ neck.normal, default=0), height / 2)
    return {
        "undulation_index": _undulation(_above(vertices - hollow * neck.normal, surface.faces, neck.normal)),
        "neck_diameter_mm": neck.diameter,
        "neck_max_mm": neck.longest_chord,
        "height_mm": height,
        "width_mm": width,
        "dome_to_neck": width / neck.longest_chord,
        "aspect_ratio": height / neck.diameter,
        "bottleneck_factor": max(_widest_section(solid, neck.normal) / neck.diameter, 1.0),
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


def _undulation(dome: np.ndarray) -> float:
    """Of the triangles above the hollow that the artery leaves, which is no lobule."""
    return max(0.0, 1 - enclosed_volume(dome, np.zeros(3)) / convex_hull(np.unique(dome.reshape(-1, 3), axis=0)).volume)


def _width(surface: Trimesh, neck: Neck, height: float) -> float:
    """The longest chord parallel to the neck, which is itself one."""
    cuts = mesh_multiplane(surface, neck.centre, neck.normal, np.linspace(0, height, WIDTH_LEVELS, endpoint=False))[0]
    chords = [np.linalg.norm(np.subtract(*longest_chord(segments[:, 0]))) for segments in cuts if len(segments)]
    return float(np.max([neck.longest_chord, *chords]))


def _widest_section(triangles: np.ndarray, normal: np.ndarray) -> float:
    """The diameter of equal area. A section's area is the projected area of all the surface above it."""
    from_the_top = np.argsort(-triangles.mean(axis=1) @ normal)
    return 2 * float(np.sqrt(np.cumsum(area_vectors(triangles)[from_the_top] @ normal).max() / np.pi))


def _departure_from_hemisphere(volume: float, wall: np.ndarray) -> float:
    area = np.linalg.norm(area_vectors(wall), axis=1).sum()
    return float(1 - np.cbrt(18 * np.pi) * volume ** (2 / 3) / area)
