"""The pictures of two visits: both profiles on one axis, like sections side by side, and the wall's growth."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from nibabel.affines import apply_affine
from scipy.spatial.distance import cdist
from trimesh import Trimesh
from trimesh.intersections import mesh_plane

from ...io.volume import Volume
from ...matching import AortaComparison, Change, Comparison, LesionComparison, Status, Visit
from ...matching.wall import aortic_wall_growth, carried_back, outward_mm
from ...morphometry import Morphometry
from ...morphometry.aorta.vessels import TRUNK
from ..case.result import CaseResult
from ..case.slices import STANDARD_PLANES, Plane, draw_plane
from ..figures import CHORD_COLOUR, data_uri
from .profile import draw_profiles
from .wall import draw_wall

OUTER_WALL = "aneurysm"
AORTA_VIEW_MM, LESION_VIEW_MM, VIEW_OVER_DIAMETER = 60, 24, 1.9
AORTA_SCALE_MM, LESION_SCALE_MM = 5, 2  # the growth at which the colours end
MAX_LESION_CARDS = 8
ON_SURFACE_MM = 0.01  # more than the rounding of stored points
NO_LABELS = Volume(np.zeros((1, 1, 1), np.uint8), np.eye(4))


def aorta_growth_pictures(comparison: AortaComparison) -> dict[str, Any]:
    """Sections are shown of the abdomen, and of any other segment that has changed at another level."""
    walls = [visit.surfaces.get(OUTER_WALL) for visit in (comparison.earlier, comparison.later)]
    compared = [change for change in comparison.changes if change.status == Status.COMPARED]
    first = next((change for change in compared if change.target == "abdominal"), compared[0])
    shown: dict[float, Change] = {}
    for change in (first, *(change for change in compared if change.within_scatter is False)):
        shown.setdefault(comparison.widest[change.target], change)
    has_scans = comparison.earlier.scan is not None
    cards = [_aorta_card(comparison, change, walls) for change in shown.values() if all(walls) or has_scans]
    surface = None
    if walls[0] and walls[1]:
        growth = aortic_wall_growth(comparison, walls[0], walls[1].triangles_center)
        surface = data_uri(draw_wall(walls[1], growth, comparison.scatter_mm, AORTA_SCALE_MM))
    return {"profile": data_uri(draw_profiles(comparison)), "cards": cards, "surface": surface}


def _aorta_card(comparison: AortaComparison, change: Change, walls: list[Trimesh | None]) -> dict[str, Any]:
    levels, level = comparison.levels.get(change.target, comparison.levels[TRUNK]), comparison.widest[change.target]
    sizes = change.same_level_from_mm or 0, change.after.diameter_mm or 0
    centre = levels.later.point_at(level)
    plane = Plane.facing(levels.later.direction_at(level), centre, max(AORTA_VIEW_MM, VIEW_OVER_DIAMETER * max(sizes)))
    earlier_centre = carried_back(levels, comparison.pose, centre[None], np.array([level]))[0]
    sections = _sections(comparison, plane, earlier_centre, walls)
    return {
        "target": change.target,
        "sections": sections,
        "sizes": sizes,
        "surface": None,
        "has_outline": bool(walls[0]),
    }


def lesion_growth_pictures(comparison: LesionComparison) -> dict[str, Any]:
    def prominence(change: Change) -> float:
        return -max(change.before.volume_mm3 or 0, change.after.volume_mm3 or 0)

    largest = sorted(comparison.changes, key=prominence)[:MAX_LESION_CARDS]
    cards = [_lesion_card(comparison, change) for change in comparison.changes if change in largest]
    return {"profile": None, "cards": cards, "surface": None}


def _lesion_card(comparison: LesionComparison, change: Change) -> dict[str, Any]:
    visits, back = (
        ((comparison.earlier, change.before), (comparison.later, change.after)),
        np.linalg.inv(comparison.pose),
    )
    before, after = (_lesion(visit, size.lesion) for visit, size in visits)
    walls = [_surface_of(before, comparison.earlier), _surface_of(after, comparison.later)]
    centre = np.array(after["centroid_ras_mm"]) if after else apply_affine(comparison.pose, before["centroid_ras_mm"])
    widest = max(lesion.get("max_diameter_mm") or 0 for lesion in (before, after))
    plane = Plane(centre, *STANDARD_PLANES["Axial"], max(LESION_VIEW_MM, VIEW_OVER_DIAMETER * widest))
    surface = None
    if walls[0] and walls[1] and change.scatter_mm:
        growth = outward_mm(walls[0], apply_affine(back, walls[1].triangles_center))
        surface = data_uri(draw_wall(walls[1], growth, change.scatter_mm, LESION_SCALE_MM))
    sections = _sections(comparison, plane, apply_affine(back, centre), walls)
    sizes = change.before.diameter_mm, change.after.diameter_mm
    return {
        "target": change.target,
        "sections": sections,
        "sizes": sizes,
        "surface": surface,
        "has_outline": bool(walls[0]),
    }


def _lesion(visit: Visit, number: int | None) -> dict[str, Any]:
    return visit.values["lesions"][number - 1] if number else {}


def _surface_of(lesion: dict[str, Any], visit: Visit) -> Trimesh | None:
    """By its place: where points have taken a lesion away, the mask's numbers are no longer the report's."""
    if not lesion.get("max_diameter_mm"):
        return None
    chord = np.array(lesion["max_diameter_ends_ras_mm"])
    near = (one for one in visit.surfaces.values() if cdist(chord, one.vertices).min(axis=1).max() < ON_SURFACE_MM)
    return next(near, None)


def _sections(
    comparison: Comparison, plane: Plane, earlier_centre: np.ndarray, walls: list[Trimesh | None]
) -> list[str]:
    """The same plane through both visits. The later one also shows the earlier outline."""
    turn = comparison.pose[:3, :3].T
    earlier = Plane(earlier_centre, turn @ plane.right, turn @ plane.up, plane.width_mm)
    figures = [_section(comparison.earlier, earlier, walls[0]), _section(comparison.later, plane, walls[1])]
    if walls[0]:
        outline = earlier.project(mesh_plane(walls[0], np.cross(earlier.right, earlier.up), earlier.centre))
        figures[1].axes[0].add_collection(LineCollection(list(outline), colors=CHORD_COLOUR, linewidths=0.7))
    return [data_uri(figure) for figure in figures]


def _section(visit: Visit, plane: Plane, wall: Trimesh | None) -> Figure:
    surfaces = {OUTER_WALL: wall} if wall else {}
    outlined = CaseResult(
        name=visit.case,
        bundle="",
        title="",
        mask=NO_LABELS,
        scan=visit.scan,
        morphometry=Morphometry({}, surfaces=surfaces),
        surface_labels=dict.fromkeys(surfaces, 1),
        finding="",
        warnings=[],
        model=None,
    )
    return draw_plane(outlined, plane)
