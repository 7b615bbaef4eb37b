"""Which pictures a report shows."""

from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from ...morphometry.grid import plane_axes, unit, world_bounds
from ...voxels import bounding_box, crop
from ..figures import CHORD_COLOUR, data_uri, pixels_uri
from .profile import draw_profile
from .result import CaseResult
from .slices import STANDARD_PLANES, Plane, draw_length, draw_plane, tinted
from .straightened import draw_straightened, draw_strip

MAX_SACS = 6
MIN_AORTA_VIEW_MM = 90.0
MIN_LESION_VIEW_MM = 24.0
LESION_CONTEXT_MM = 70.0  # enough of the head to tell where the lesion is
CANDIDATE_VIEW_MM, CANDIDATE_PIXELS, RING_CLEARANCE_MM = 30.0, 160, 2.0
NECK_COLOUR = "#5ce1c0"


def aorta_pictures(result: CaseResult) -> dict[str, Any]:
    values = result.morphometry.values
    aneurysm = values["aneurysm"]
    if aneurysm["max_diameter_mm"] is None:
        return {"planes": overview(result), "section": None}
    widest = values["sac"] if values["sac"]["max_diameter_mm"] else values["segments"]["abdominal"] or aneurysm
    centre, normal = np.mean(widest["max_diameter_ends_ras_mm"], axis=0), np.array(widest["max_diameter_normal_ras"])
    width = _view_width(widest)
    centreline = np.array(aneurysm["profile"]["centreline_ras_mm"])
    middle = (centreline.min(axis=0) + centreline.max(axis=0)) / 2
    whole = max(np.ptp(centreline, axis=0).max() + 50, width)
    planes = {"Axial": draw_plane(result, Plane(centre, *STANDARD_PLANES["Axial"], 1.5 * width))}
    for name in ("Coronal", "Sagittal"):
        right, up = STANDARD_PLANES[name]
        plane = Plane(centre + ((middle - centre) @ up) * up, right, up, whole)
        planes[name] = draw_plane(result, plane)
        _draw_trunk(planes[name], plane, centreline, centre, normal, width / 3)
    section = _widest_section(result, widest)
    sacs = [section if sac == widest else _widest_section(result, sac) for sac in values["sacs"][:MAX_SACS]]
    figures = {"profile": draw_profile(values, widest)}
    if len(centreline) > 2:
        figures |= {"straightened": draw_straightened(result), "strip": draw_strip(result)}
    return {"planes": _encoded(planes), "widest": widest, "section": section, "sac_sections": sacs, **_encoded(figures)}


def _view_width(part: dict[str, Any]) -> float:
    return max(MIN_AORTA_VIEW_MM, 1.8 * part["max_diameter_mm"])


def _widest_section(result: CaseResult, part: dict[str, Any]) -> str:
    chord = np.array(part["max_diameter_ends_ras_mm"])
    plane = Plane.facing(np.array(part["max_diameter_normal_ras"]), chord.mean(axis=0), _view_width(part))
    figure = draw_plane(result, plane)
    draw_length(figure, plane, chord, f"{part['max_diameter_mm']:.1f} mm")
    return data_uri(figure)


def lesion_pictures(result: CaseResult, lesion: dict[str, Any]) -> dict[str, dict[str, str]]:
    """The three planes through a lesion, and close views of what was measured."""
    centre, size = np.array(lesion["point_ras_mm"]), lesion["max_diameter_mm"] or 0.0
    close = max(MIN_LESION_VIEW_MM, 2 * size)
    wide = max(LESION_CONTEXT_MM, close) if result.scan else close
    planes = {name: draw_plane(result, Plane(centre, *axes, wide)) for name, axes in STANDARD_PLANES.items()}
    details = {}
    if size:
        chord = np.array(lesion["max_diameter_ends_ras_mm"])
        plane = Plane.facing(plane_axes((chord[1] - chord[0]) / size)[0], chord.mean(axis=0), close)
        details["Longest chord"] = draw_plane(result, plane)
        draw_length(details["Longest chord"], plane, chord, f"{size:.1f} mm")
    if lesion["neck_diameter_mm"]:
        details["Neck and height"] = _draw_neck(result, lesion, close)
    return {"planes": _encoded(planes), "details": _encoded(details)}


def candidate_pictures(result: CaseResult, mark: dict[str, Any]) -> dict[str, str]:
    """The three planes through a mark that is not in the mask, with a ring around it.

    A head can have dozens, so these are plain pixels, which are much quicker to make than a figure.
    """
    size, pictures = mark["max_diameter_mm"] or 0.0, {}
    for name, axes in STANDARD_PLANES.items():
        plane = Plane(np.array(mark["point_ras_mm"]), *axes, max(CANDIDATE_VIEW_MM, 3 * size))
        points = plane.grid(CANDIDATE_PIXELS)
        off_ring_mm = np.abs(np.linalg.norm(points - plane.centre, axis=2) - size / 2 - RING_CLEARANCE_MM)
        ring = (1 - off_ring_mm * CANDIDATE_PIXELS / plane.width_mm).clip(0)[..., None]
        pictures[name] = pixels_uri((1 - ring) * tinted(result, points) / 255 + ring * to_rgb(CHORD_COLOUR))
    return pictures


def overview(result: CaseResult) -> dict[str, str]:
    """Three planes through the middle of the mask or, if it is empty, of the scan."""
    box = bounding_box(result.mask.array)
    if box is None and result.scan is None:
        return {}
    bounds = world_bounds(crop(result.mask, box) if box else result.mask)
    centre, width = bounds.mean(axis=0), max(1.05 * np.ptp(bounds, axis=0).max(), MIN_AORTA_VIEW_MM)
    return _encoded({name: draw_plane(result, Plane(centre, *axes, width)) for name, axes in STANDARD_PLANES.items()})


def _draw_trunk(
    figure: Figure, plane: Plane, centreline: np.ndarray, centre: np.ndarray, normal: np.ndarray, reach: float
) -> None:
    """The centreline's shadow on the plane, and the line along which the widest section crosses it."""
    figure.axes[0].plot(*plane.project(centreline).T, color="#00c29a", lw=0.9, dashes=(3, 2))
    crossing = unit(np.cross(normal, np.cross(plane.right, plane.up)))
    figure.axes[0].plot(*plane.project(centre + np.outer([-reach, reach], crossing)).T, color=CHORD_COLOUR, lw=0.8)


def _draw_neck(result: CaseResult, lesion: dict[str, Any], width: float) -> Figure:
    centre, normal = np.array(lesion["neck_centre_ras_mm"]), np.array(lesion["neck_normal_ras"])
    vertices = np.asarray(result.morphometry.surfaces[f"lesion_{lesion['number']}"].vertices)
    top = vertices[np.argmax(vertices @ normal)]
    foot = top - lesion["height_mm"] * normal
    # The plane holds the neck's centre and the top of the dome, so that both lines lie in it.
    across = unit(foot - centre) if np.linalg.norm(foot - centre) > 0.1 else plane_axes(unit(normal))[0]
    plane = Plane.facing(np.cross(across, normal), (centre + top) / 2, width)
    figure = draw_plane(result, plane)
    neck = centre + np.outer([-0.5, 0.5], across) * lesion["neck_diameter_mm"]
    draw_length(figure, plane, np.array([foot, top]), f"Height {lesion['height_mm']:.1f} mm")
    draw_length(figure, plane, neck, f"Neck {lesion['neck_diameter_mm']:.1f} mm", NECK_COLOUR)
    return figure


def _encoded(figures: dict[str, Figure]) -> dict[str, str]:
    return {name: data_uri(figure) for name, figure in figures.items()}
