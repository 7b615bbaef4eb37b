"""Predicted and true surfaces side by side, each coloured by its distance from the other."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy.spatial import KDTree
from trimesh import Trimesh

from ..io.atomic import atomic_path

SURFACES = "surfaces.png"
MAX_LESIONS = 3
LESION_MARGIN_MM = 4
# For a viewer facing the patient, and one at the patient's left: the axis to the viewer's right, the one towards the
# viewer, and the letters at the picture's left and right.
VIEWS = {"from the front": ((-1, 0, 0), (0, 1, 0), "RL"), "from the left": ((0, -1, 0), (-1, 0, 0), "AP")}


def write_surface_errors(path: Path, predicted: dict[str, Trimesh], true: dict[str, Trimesh]) -> bool:
    """A row for each structure that the label has, or for its largest lesions. False if there is nothing to draw."""
    lesions = [name for name in true if name.startswith("lesion")]
    names = lesions[:MAX_LESIONS] or [name for name in true if name != "thrombus"]
    if not names:
        return False
    scale = Normalize(0, 2 if lesions else 5)
    figure = Figure(figsize=(9, (2.4 if lesions else 4) * len(names)), dpi=100, layout="constrained")
    for name, row in zip(names, figure.subplots(len(names), 4, squeeze=False), strict=True):
        ours = _near(predicted, true[name]) if lesions else predicted.get(name)
        corners = np.concatenate([mesh.bounds for mesh in (ours, true[name]) if mesh is not None])
        panels = iter(row)
        for title, mesh, other in (("predicted", ours, true[name]), ("label", true[name], ours)):
            for view in VIEWS:
                _draw(next(panels), f"{name.replace('_', ' ')}: {title}\n{view}", mesh, other, view, corners, scale)
    label = "Distance, mm"
    figure.colorbar(ScalarMappable(scale, "plasma"), ax=figure.axes, label=label, extend="max", aspect=30, shrink=0.8)
    with atomic_path(path) as partial:
        figure.savefig(partial, metadata={"Software": None})
    return True


def _near(predicted: dict[str, Trimesh], lesion: Trimesh) -> Trimesh | None:
    low, high = lesion.bounds + np.array([[-LESION_MARGIN_MM], [LESION_MARGIN_MM]])
    meshes = [mesh for mesh in predicted.values() if (mesh.bounds[0] < high).all() and (mesh.bounds[1] > low).all()]
    return sum(meshes[1:], meshes[0]) if meshes else None


def _draw(
    axes: Any, title: str, mesh: Trimesh | None, other: Trimesh | None, view: str, corners: np.ndarray, scale: Normalize
) -> None:
    right, towards, letters = VIEWS[view]
    screen = np.array([right, (0, 0, 1)]).T
    low, high = (corners @ screen).min(0) - 1, (corners @ screen).max(0) + 1
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    axes.set_title(title, fontsize=8)
    axes.set_axis_off()
    for letter, x in zip(letters, (-0.08, 1.03), strict=True):
        axes.text(x, 0.5, letter, transform=axes.transAxes, fontsize=8)
    if mesh is None:
        axes.text(0.5, 0.5, "missed", transform=axes.transAxes, ha="center")
        return
    facing = mesh.face_normals @ towards
    visible = np.flatnonzero(facing > 0)
    visible = visible[np.argsort(mesh.triangles_center[visible] @ towards)]
    centres = mesh.triangles_center[visible]
    distance = np.full(len(visible), 1e3) if other is None else _distance_to(other, centres)
    colours = colormaps["plasma"](scale(distance))[:, :3] * (0.45 + 0.55 * facing[visible, None])
    axes.add_collection(
        PolyCollection(mesh.triangles[visible] @ screen, facecolors=colours, linewidths=0, antialiased=False)
    )


def _distance_to(mesh: Trimesh, points: np.ndarray) -> np.ndarray:
    """To the nearest triangle's centre; close by, to its plane, or a coarse mesh would be far from itself."""
    distance, nearest = KDTree(mesh.triangles_center).query(points)
    to_plane = np.abs(((points - mesh.triangles_center[nearest]) * mesh.face_normals[nearest]).sum(1))
    return np.maximum(to_plane, distance - np.sqrt(mesh.area_faces.max()))
