"""The morphometry of each intracranial aneurysm in a mask."""

from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from trimesh import Trimesh

from ...errors import Notice
from ...io.volume import Volume
from ...lesions.pieces import centroid_index, index_of, lesions_of
from ...voxels import to_ras_order
from ..doubt import weighty
from ..flow import lesion_flow_surface
from ..result import Morphometry, Unmeasurable, entry, missing, no_flow_surface
from ..surface import (
    MIN_VOXELS,
    TOO_SMALL,
    convex_hull,
    level_surface,
    longest_chord,
    smooth_field,
    undulation_index,
    within_budget,
)
from .dome import DOME_KEYS, measure_dome
from .doubts import lesion_doubts
from .neck import find_neck

SHAPE_KEYS = ("surface_mm2", "max_diameter_mm", "max_diameter_ends_ras_mm", "undulation_index")
# No patient has this many. The limits bound the time that a mask full of false specks takes.
MAX_SHAPES = 100
MAX_NECKS = 15
FEW_VOXELS_ACROSS = 3  # below it, an error of one voxel is half the size or more
MAX_NAMED = 8


def measure_lesions(
    mask: np.ndarray, affine: np.ndarray, *, image: np.ndarray | None = None, flow_surface: bool = False
) -> Morphometry:
    """Measure each 26-connected lesion of ``mask``, largest first. ``affine`` maps an index to RAS millimetres.

    ``image`` is the scan in HU on the same grid; without it, whatever needs the neck is None. With
    ``flow_surface``, each lesion that has a neck also gets an open surface with its arteries.
    docs/measurements.md defines the keys.
    """
    if image is not None and image.shape != mask.shape:
        raise ValueError(f"The image must have the mask's shape {mask.shape}, but it has {image.shape}.")
    labels = to_ras_order(Volume(mask, affine))
    scan = None if image is None else to_ras_order(Volume(image, affine))
    lesions, surfaces, flow, warnings = [], {}, {}, []
    for number, lesion in enumerate(lesions_of(Volume(mask, affine)), start=1):
        measures = {"number": number, **_extent(lesion, labels)}
        try:
            field = _field(lesion, number)
        except Unmeasurable as reason:
            measures.update(missing((*SHAPE_KEYS, *DOME_KEYS), reason))
        else:
            surface = surfaces[f"lesion_{number}"] = level_surface(field)
            measures.update({**_shape(surface), **_dome(field, surface, scan, number)})
            try:
                if flow_surface:
                    flow[f"lesion_{number}"] = _flow_surface(field, surface, scan, measures["neck_diameter_mm"])
            except Unmeasurable as reason:
                warnings.append(no_flow_surface(f"lesion {number}", reason))
        lesions.append(entry(measures))
    warnings, doubts = _warnings(lesions) + warnings[:MAX_NAMED], weighty(lesion_doubts(lesions, scan, MAX_NECKS))
    return Morphometry({"lesions": lesions}, warnings, surfaces, flow_surfaces=flow, doubts=doubts)


def _extent(lesion: Volume, scan_grid: Volume) -> dict[str, Any]:
    shape, centroid = np.array(lesion.array.shape), centroid_index(lesion)
    first = index_of(scan_grid, lesion.affine[:3, 3])
    return {
        "volume_mm3": np.count_nonzero(lesion.array) * lesion.voxel_mm3,
        "centroid_ras_mm": apply_affine(lesion.affine, centroid),
        "point_ras_mm": apply_affine(lesion.affine, _voxel_near(lesion.array, centroid)),
        "cut_off": bool((first == 0).any() or (first + shape == scan_grid.array.shape).any()),
        "few_voxels": bool(shape.min() < FEW_VOXELS_ACROSS),
    }


def _voxel_near(lesion: np.ndarray, centroid: list[float]) -> tuple[int, int, int]:
    """A curved lesion's centroid may lie outside it. Every slice of its box holds some of it, as it is connected."""
    z = round(centroid[2])
    cells = np.argwhere(lesion[..., z])
    x, y = cells[np.linalg.norm(cells - centroid[:2], axis=1).argmin()]
    return x, y, z


def _field(lesion: Volume, number: int) -> Volume:
    thinned = within_budget(lesion)
    if np.count_nonzero(thinned.array) < MIN_VOXELS:
        raise Unmeasurable(TOO_SMALL)
    if number > MAX_SHAPES:
        raise Unmeasurable(f"Only the {MAX_SHAPES} largest lesions have their shape measured.")
    return smooth_field(thinned)


def _shape(surface: Trimesh) -> dict[str, Any]:
    vertices = np.asarray(surface.vertices)
    chord = longest_chord(vertices[convex_hull(vertices).vertices])
    return {
        "surface_mm2": surface.area,
        "max_diameter_mm": np.linalg.norm(chord[1] - chord[0]),
        "max_diameter_ends_ras_mm": chord,
        "undulation_index": undulation_index(surface),
    }


def _dome(field: Volume, surface: Trimesh, scan: Volume | None, number: int) -> dict[str, Any]:
    if scan is None:
        return missing(DOME_KEYS, "The neck is found from the scan, and none was given.")
    if number > MAX_NECKS:
        return missing(DOME_KEYS, f"Only the {MAX_NECKS} largest lesions have their neck sought.")
    try:
        return measure_dome(surface, find_neck(field, surface, scan))
    except Unmeasurable as reason:
        return missing(DOME_KEYS, reason)


def _flow_surface(field: Volume, surface: Trimesh, scan: Volume | None, neck: float | Unmeasurable) -> Trimesh:
    if scan is None or isinstance(neck, Unmeasurable):
        raise Unmeasurable(str(neck))
    return lesion_flow_surface(field, surface, scan)


def _warnings(lesions: list[dict[str, Any]]) -> list[Notice]:
    sentences = {
        "cut_off": "Cut off by the edge of the scan, so perhaps larger than measured",
        "few_voxels": f"Under {FEW_VOXELS_ACROSS} voxels across, so the grid decides much of the shape",
        "neck_ambiguous": "Touches vessels in more than one place, and the largest contact was taken as the neck",
    }
    warnings = []
    for flag, sentence in sentences.items():
        numbers = [str(lesion["number"]) for lesion in lesions if lesion[flag]]
        if numbers:
            more = f" and {len(numbers) - MAX_NAMED} more" if len(numbers) > MAX_NAMED else ""
            named = f"lesion{'s' * (len(numbers) > 1)} {', '.join(numbers[:MAX_NAMED])}{more}"
            warnings.append(Notice(flag, f"{sentence}: {named}."))
    if len(lesions) > MAX_NECKS:
        text = f"The mask has {len(lesions)} separate pieces, so most are unlikely to be aneurysms."
        warnings.append(Notice("many_pieces", text))
    return warnings
