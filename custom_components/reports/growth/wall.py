"""A surface coloured by how far it has moved outwards."""

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from trimesh import Trimesh

from ..figures import INK

# The axis to the viewer's right, the one towards the viewer, and the letters at the picture's left and right.
SIDES = {
    "From the front": ((-1, 0, 0), (0, 1, 0), "RL"),
    "From the left": ((0, -1, 0), (-1, 0, 0), "AP"),
    "From behind": ((1, 0, 0), (0, -1, 0), "LR"),
    "From the right": ((0, 1, 0), (1, 0, 0), "PA"),
}
INWARDS, UNCHANGED, OUTWARDS, UNKNOWN = ("#0b3d91", "#b5d9f2"), "#f7f7f2", ("#ffd98a", "#b3001b"), "#6b7178"


def draw_wall(wall: Trimesh, growth_mm: np.ndarray, scatter_mm: float, scale_mm: float) -> Figure:
    """``growth_mm`` has a value or NaN for each face. The scatter is a diameter's, of which each wall has half."""
    scale_mm = max(scale_mm, 2 * scatter_mm)
    low, high = 0.5 + np.array([-1, 1]) * (scatter_mm / 2) / (2 * scale_mm)
    stops = zip((0, low, low, high, high, 1), (*INWARDS, UNCHANGED, UNCHANGED, *OUTWARDS), strict=True)
    palette = LinearSegmentedColormap.from_list("growth", list(stops)).with_extremes(bad=UNKNOWN)
    scale = ScalarMappable(Normalize(-scale_mm, scale_mm), palette)
    colours = scale.to_rgba(np.ma.masked_invalid(growth_mm))[:, :3]
    width, height = wall.extents[:2].max(), wall.extents[2]
    figure = Figure(figsize=(8, float(np.clip(1.7 * height / width + 0.4, 2, 5))), dpi=130, layout="constrained")
    for axes, (title, (right, towards, letters)) in zip(figure.subplots(1, len(SIDES)), SIDES.items(), strict=True):
        facing = wall.face_normals @ towards
        visible = np.flatnonzero(facing > 0)
        visible = visible[np.argsort(wall.triangles_center[visible] @ towards)]
        triangles = (wall.triangles[visible] - wall.bounds.mean(axis=0)) @ np.array([right, (0, 0, 1)]).T
        shaded = colours[visible] * (0.55 + 0.42 * facing[visible, None])
        axes.add_collection(PolyCollection(list(triangles), facecolors=shaded, linewidths=0, antialiased=False))
        axes.set(xlim=(-0.6 * width, 0.6 * width), ylim=(-0.52 * height, 0.52 * height), aspect="equal")
        axes.set_title(title, size=8.5, color=INK)
        axes.set_axis_off()
        for letter, x in zip(letters, (0.04, 0.92), strict=True):
            axes.text(x, 0.97, letter, transform=axes.transAxes, size=8, color=INK, va="top")
    bar = figure.colorbar(scale, ax=figure.axes, extend="both", aspect=25, shrink=0.85)
    bar.set_label("Outwards (mm)", size=8.5, color=INK)
    bar.ax.tick_params(labelsize=8)
    return figure
