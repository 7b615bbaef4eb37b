"""Pictures of any plane through a case. They are sampled in world space, so voxel order cannot flip them."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from trimesh import Trimesh
from trimesh.intersections import mesh_plane

from ...io.labels.colours import LABEL_COLOURS
from ...morphometry.grid import sample, unit
from ..figures import CHORD_COLOUR, HALO
from .result import CaseResult

PIXELS = 480
WINDOW_HU = (-150.0, 650.0)  # shows contrast, thrombus and fat apart
AIR_HU = -1000.0
LEFT, ANTERIOR, SUPERIOR = np.diag([-1.0, 1.0, 1.0])
# The screen's right and up, as radiologists hang them: the patient's left is on the right.
STANDARD_PLANES = {"Axial": (LEFT, ANTERIOR), "Coronal": (LEFT, SUPERIOR), "Sagittal": (-ANTERIOR, SUPERIOR)}
SECOND_LETTER = np.sin(np.radians(20))  # a direction this far off its axis is named by two letters
SCALE_BARS_MM = (1, 2, 5, 10, 20, 50, 100)


@dataclass(frozen=True, eq=False)
class Plane:
    """A square, ``width_mm`` across, about ``centre``. ``right`` and ``up`` are the screen's axes in RAS."""

    centre: np.ndarray
    right: np.ndarray
    up: np.ndarray
    width_mm: float

    @classmethod
    def facing(cls, normal: np.ndarray, centre: np.ndarray, width_mm: float) -> "Plane":
        """The plane perpendicular to ``normal``, hung like the standard plane that is nearest to it."""
        normal = unit(normal)
        right, up = max(STANDARD_PLANES.values(), key=lambda axes: abs(np.cross(*axes) @ normal))
        normal = normal * np.sign(np.cross(right, up) @ normal)
        up = unit(up - (up @ normal) * normal)
        return cls(centre, np.cross(up, normal), up, width_mm)

    def grid(self, pixels: int) -> np.ndarray:
        """The RAS points (rows, columns, 3) of a picture of it, from the bottom up."""
        offsets = ((np.arange(pixels) + 0.5) / pixels - 0.5) * self.width_mm
        return self.centre + offsets[:, None, None] * self.up + offsets[None, :, None] * self.right

    def project(self, points: np.ndarray) -> np.ndarray:
        """RAS points (..., 3) as millimetres (..., 2) right of and above the centre."""
        return (np.asarray(points) - self.centre) @ np.array([self.right, self.up]).T


def direction_letters(direction: np.ndarray) -> str:
    """Name a RAS unit vector by where it points in the patient.

    >>> direction_letters(np.array([-0.8, 0.0, 0.6]))
    'LS'
    """
    axes = [axis for axis in np.argsort(-np.abs(direction))[:2] if abs(direction[axis]) >= SECOND_LETTER]
    return "".join(("RAS" if direction[axis] > 0 else "LPI")[axis] for axis in axes)


def labelled_surfaces(result: CaseResult) -> list[tuple[int, Trimesh]]:
    return [(label, result.morphometry.surfaces[name]) for name, label in result.surface_labels.items()]


def draw_plane(result: CaseResult, plane: Plane) -> Figure:
    """The scan with the labels tinted, the measured surfaces outlined, orientation letters and a scale bar."""
    figure = Figure(figsize=(3, 3), dpi=PIXELS / 3, facecolor="black")
    axes = figure.add_axes((0, 0, 1, 1))
    half = plane.width_mm / 2
    pixels = tinted(result, plane.grid(PIXELS))
    axes.imshow(pixels, origin="lower", extent=(-half, half, -half, half), interpolation="nearest")
    for label, surface in sorted(labelled_surfaces(result), key=lambda pair: -pair[0]):
        segments = list(plane.project(mesh_plane(surface, np.cross(plane.right, plane.up), plane.centre)))
        axes.add_collection(LineCollection(segments, colors=LABEL_COLOURS[label], linewidths=0.8, capstyle="round"))
    sides = {(0.96, 0.5): plane.right, (0.04, 0.5): -plane.right, (0.5, 0.955): plane.up, (0.5, 0.04): -plane.up}
    for (x, y), direction in sides.items():
        _write(axes, x * plane.width_mm - half, y * plane.width_mm - half, direction_letters(direction), "white", 9)
    bar = max((length for length in SCALE_BARS_MM if length <= plane.width_mm / 4), default=SCALE_BARS_MM[0])
    axes.plot([0.9 * half - bar, 0.9 * half], [-0.92 * half] * 2, color="white", lw=1.2, solid_capstyle="butt")
    _write(axes, 0.9 * half - bar / 2, -0.85 * half, f"{bar} mm", "white", 7)
    axes.set(xlim=(-half, half), ylim=(-half, half))
    axes.set_axis_off()
    return figure


def draw_length(figure: Figure, plane: Plane, ends: np.ndarray, label: str = "", colour: str = CHORD_COLOUR) -> None:
    """Draw a line between two RAS points, with its label in the picture's upper corner."""
    axes = figure.axes[0]
    line = len(axes.lines) - 1  # the first is the scale bar
    axes.plot(*plane.project(ends).T, color=colour, lw=1.1, marker="o", markersize=2.5, path_effects=HALO)
    _write(axes, -0.47 * plane.width_mm, (0.45 - 0.06 * line) * plane.width_mm, label, colour, 8, align="left")


def tinted(result: CaseResult, points: np.ndarray) -> np.ndarray:
    """The scan at RAS points (rows, columns, 3) as RGB, with the labels' colours over it."""
    hu = sample(result.scan, points, outside=AIR_HU) if result.scan else np.full(points.shape[:2], AIR_HU)
    pixels = np.repeat(np.interp(hu, WINDOW_HU, (0, 1))[..., None], 3, axis=2)
    labels = sample(result.mask, points, order=0)
    opacity = 0.16 if result.scan else 0.45
    for label, colour in LABEL_COLOURS.items():
        pixels[labels == label] += opacity * (np.array(to_rgb(colour)) - pixels[labels == label])
    return (pixels * 255).astype(np.uint8)


def _write(axes: Axes, x: float, y: float, text: str, colour: str, size: float, align: str = "center") -> None:
    axes.text(x, y, text, color=colour, size=size, ha=align, va="center", path_effects=HALO)
