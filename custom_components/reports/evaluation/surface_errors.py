"""Predicted and true surfaces side by side, each coloured by its distance from the other."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy.spatial import KDTree
from trimesh import Trimesh

from ...io.atomic import atomic_path
from .measure_names import structure_name

SURFACES = "surfaces.png"
MAX_ROWS = 12
# For a viewer facing the patient, and one at the patient's left: the axis to the viewer's right, the one towards the
# viewer, and the letters at the picture's left and right.
VIEWS = {"from the front": ((-1, 0, 0), (0, 1, 0), "RL"), "from the left": ((0, -1, 0), (-1, 0, 0), "AP")}


class Pair(NamedTuple):
    """A row of the picture. A side with no surface has the words to show in its place."""

    title: str
    predicted: Trimesh | str
    true: Trimesh | str


def write_structure_errors(
    path: Path, predicted: dict[str, Trimesh], true: dict[str, Trimesh], labels: Sequence[str]
) -> bool:
    """A row for each structure that the label has. False if there is nothing to draw."""
    pairs = [
        Pair(structure_name(name, labels), predicted.get(name, "not marked"), mesh)
        for name, mesh in true.items()
        if name != "thrombus"
    ]
    return _write(path, pairs, row_inches=4, farthest_mm=5)


def write_lesion_errors(
    path: Path, predicted: dict[str, Trimesh], true: dict[str, Trimesh], scores: dict[str, Any]
) -> bool:
    """A row for each lesion of the label and for each false mark, under the numbers of the case's report."""
    pairs = lesion_pairs(predicted, true, scores)
    note = f"{len(pairs) - MAX_ROWS} more are not drawn." if len(pairs) > MAX_ROWS else ""
    return _write(path, pairs[:MAX_ROWS], row_inches=2.2, farthest_mm=2, note=note)


def lesion_pairs(predicted: dict[str, Trimesh], true: dict[str, Trimesh], scores: dict[str, Any]) -> list[Pair]:
    pairs = []
    for lesion in scores["lesions"]:
        label, numbers = _joined(true, [lesion["number"]]), lesion["found_by"]
        if numbers:
            title = f"lesion{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
            pairs.append(Pair(title, _joined(predicted, numbers), label))
        else:
            place = ", ".join(f"{value:.0f}" for value in lesion["centroid_ras_mm"])
            pairs.append(Pair(f"missed: {lesion['max_diameter_mm']:.1f} mm at RAS ({place})", "missed", label))
    false = [
        Pair(f"lesion {n}: false mark", _joined(predicted, [n]), "not in the label") for n in scores["false_marks"]
    ]
    return pairs + false


def _joined(surfaces: dict[str, Trimesh], numbers: Sequence[int]) -> Trimesh | str:
    meshes = [surfaces[name] for number in numbers if (name := f"lesion_{number}") in surfaces]
    return sum(meshes[1:], meshes[0]) if meshes else "too small to draw"


def _write(path: Path, pairs: Sequence[Pair], *, row_inches: float, farthest_mm: float, note: str = "") -> bool:
    if not pairs:
        return False
    scale = Normalize(0, farthest_mm)
    figure = Figure(figsize=(9, row_inches * len(pairs)), dpi=100, layout="constrained")
    for pair, row in zip(pairs, figure.subfigures(len(pairs), 1, squeeze=False)[:, 0], strict=True):
        row.suptitle(pair.title[0].upper() + pair.title[1:], x=0.01, ha="left", fontsize=11, fontweight="bold")
        bounds = [side.bounds for side in pair[1:] if isinstance(side, Trimesh)]
        corners, panels = np.concatenate(bounds or [np.zeros((1, 3))]), iter(row.subplots(1, 4))
        for side, mesh, other in (("Predicted", pair.predicted, pair.true), ("Label", pair.true, pair.predicted)):
            for view in VIEWS:
                _draw(next(panels), f"{side}, {view}", mesh, other, view, corners, scale)
        row.colorbar(ScalarMappable(scale, "plasma"), ax=row.axes, label="Distance, mm", extend="max", shrink=0.8)
    if note:
        figure.supxlabel(note, fontsize=10)
    with atomic_path(path) as partial:
        figure.savefig(partial, metadata={"Software": None})
    return True


def _draw(
    axes: Any, title: str, mesh: Trimesh | str, other: Trimesh | str, view: str, corners: np.ndarray, scale: Normalize
) -> None:
    right, towards, letters = VIEWS[view]
    screen = np.array([right, (0, 0, 1)]).T
    low, high = (corners @ screen).min(0) - 1, (corners @ screen).max(0) + 1
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    axes.set_title(title, fontsize=8)
    axes.set_axis_off()
    if isinstance(mesh, str):
        axes.text(0.5, 0.5, mesh, transform=axes.transAxes, ha="center")
        return
    for letter, x in zip(letters, (-0.08, 1.03), strict=True):
        axes.text(x, 0.5, letter, transform=axes.transAxes, fontsize=8)
    facing = mesh.face_normals @ towards
    visible = np.flatnonzero(facing > 0)
    visible = visible[np.argsort(mesh.triangles_center[visible] @ towards)]
    centres = mesh.triangles_center[visible]
    distance = np.full(len(visible), 1e3) if isinstance(other, str) else _distance_to(other, centres)
    colours = colormaps["plasma"](scale(distance))[:, :3] * (0.45 + 0.55 * facing[visible, None])
    axes.add_collection(
        PolyCollection(mesh.triangles[visible] @ screen, facecolors=colours, linewidths=0, antialiased=False)
    )


def _distance_to(mesh: Trimesh, points: np.ndarray) -> np.ndarray:
    """To the nearest triangle's centre; close by, to its plane, or a coarse mesh would be far from itself."""
    distance, nearest = KDTree(mesh.triangles_center).query(points)
    to_plane = np.abs(((points - mesh.triangles_center[nearest]) * mesh.face_normals[nearest]).sum(1))
    return np.maximum(to_plane, distance - np.sqrt(mesh.area_faces.max()))
