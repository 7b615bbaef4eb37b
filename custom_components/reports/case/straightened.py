"""The aorta drawn straight, and a strip of its sections."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...morphometry.curves import interpolate, tangents
from ...morphometry.grid import unit
from ..figures import CHORD_COLOUR, HALO, INK, LANDMARK_COLOUR, LANDMARK_NAMES
from .result import CaseResult
from .slices import ANTERIOR, LEFT, Plane, direction_letters, tinted

PIXEL_MM = 0.6
LEAST_WIDTH_MM = 70.0
ROWS, COLUMNS = 4, 3


def draw_straightened(result: CaseResult) -> Figure:
    """Two cuts along the centreline at right angles: one as if from the front, and one from the left."""
    values = result.morphometry.values
    known, centres, width = _course(values)
    positions = np.arange(known[0], known[-1], PIXEL_MM)
    points, directions = (interpolate(positions, known, one) for one in (centres, tangents(centres)))
    leftwards = _carried(LEFT, unit(directions))
    offsets = np.arange(-width / 2, width / 2, PIXEL_MM)
    figure = Figure(figsize=(3.4, 4.6), dpi=150, layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, right, letters in zip(
        panels, (leftwards, np.cross(leftwards, unit(directions))), ("RL", "AP"), strict=True
    ):
        right = right * np.sign(right[-1] @ (LEFT if letters == "RL" else -ANTERIOR) or 1)
        pixels = tinted(result, points[:, None] + offsets[:, None] * right[:, None])
        axes.imshow(pixels, extent=(-width / 2, width / 2, known[-1], known[0]))
        axes.set_xticks([-0.42 * width, 0.42 * width], letters)
        axes.tick_params(labelsize=7, colors=INK, length=2)
        for name, words in LANDMARK_NAMES.items():
            if (mark := values["landmarks"][name]) and known[0] - 2 <= (at := mark["position_mm"]) <= known[-1] + 2:
                axes.axhline(
                    min(at, known[-1]), color=LANDMARK_COLOUR, lw=0.7, ls=":" if mark["source"] == "estimated" else "-"
                )
                label = f"{words}{', estimated' * (mark['source'] == 'estimated')}" * (letters == "RL")
                axes.text(-0.48 * width, at - 1, label, color=LANDMARK_COLOUR, size=6, path_effects=HALO)
    for number, index in enumerate(_strip(known), start=1):
        panels[1].text(
            0.48 * width,
            known[index],
            str(number),
            color=CHORD_COLOUR,
            size=6,
            ha="right",
            va="center",
            path_effects=HALO,
        )
    panels[0].set_ylabel("Along the centreline (mm)", size=7.5, color=INK)
    return figure


def draw_strip(result: CaseResult) -> Figure:
    """Evenly spaced sections from the top down, all at one scale."""
    profile = result.morphometry.values["aneurysm"]["profile"]
    known, centres, width = _course(result.morphometry.values)
    offsets, half = np.arange(-width / 2, width / 2, PIXEL_MM), width / 2
    figure = Figure(figsize=(3.45, 4.6), dpi=150, facecolor="black")
    panels = figure.subplots(
        ROWS, COLUMNS, gridspec_kw={"left": 0, "right": 1, "bottom": 0, "top": 1, "wspace": 0.02, "hspace": 0.02}
    )
    for number, (axes, index) in enumerate(zip(panels.flat, _strip(known), strict=True), start=1):
        plane = Plane.facing(tangents(centres)[index], centres[index], width)
        points = plane.centre + offsets[:, None, None] * plane.up + offsets[:, None] * plane.right
        axes.imshow(tinted(result, points), origin="lower", extent=(-half, half, -half, half))
        size = profile["diameter_mm"][index]
        style: dict[str, Any] = {"size": 6.5, "path_effects": HALO, "transform": axes.transAxes}
        axes.text(0.03, 0.04, f"{number}" + (f":  {size:.0f} mm" if size else ""), color=CHORD_COLOUR, **style)
        axes.text(0.5, 0.9, direction_letters(plane.up), color="white", ha="center", **style)
        axes.text(0.97, 0.47, direction_letters(plane.right), color="white", ha="right", **style)
        axes.set_axis_off()
    return figure


def _course(values: dict[str, Any]) -> tuple[np.ndarray, np.ndarray, float]:
    aneurysm = values["aneurysm"]
    width = max(LEAST_WIDTH_MM, 1.5 * aneurysm["max_diameter_mm"])
    return np.array(aneurysm["profile"]["position_mm"]), np.array(aneurysm["profile"]["centreline_ras_mm"]), width


def _strip(positions: np.ndarray) -> np.ndarray:
    count = ROWS * COLUMNS
    return ((np.arange(count) + 0.5) / count * len(positions)).astype(int)


def _carried(start: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """A vector across the line at each point, carried up from its lower end without twisting."""
    across = [start]
    for direction in directions[::-1]:
        across.append(unit(across[-1] - (across[-1] @ direction) * direction))
    return np.array(across[:0:-1])
