"""The plot of diameter along the aorta."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from scipy.spatial import KDTree

from ...io.labels.colours import LABEL_COLOURS
from ..figures import INK, LANDMARK_NAMES

OUTER_COLOUR = "#1673ad"  # the thrombus's blue, dark enough for white paper


def draw_profile(values: dict[str, Any], shown: dict[str, Any]) -> Figure:
    """``values`` are those of an aorta whose trunk was measured. The dot is at the widest section of ``shown``."""
    aneurysm, lumen = values["aneurysm"], values["lumen"]
    profile = aneurysm["profile"]
    positions = np.array(profile["position_mm"])
    figure = Figure(figsize=(6.1, 3), dpi=160)
    axes = figure.add_axes((0.085, 0.15, 0.9, 0.75))
    if values["thrombus"]["volume_mm3"] or not lumen["profile"]:
        axes.plot(positions, np.array(profile["diameter_mm"], float), color=OUTER_COLOUR, label="Lumen and thrombus")
    if lumen["profile"]:
        # The lumen has its own centreline, so each of its sections is placed at the nearest point of this one.
        nearest = KDTree(profile["centreline_ras_mm"]).query(lumen["profile"]["centreline_ras_mm"])[1]
        diameters = np.array(lumen["profile"]["diameter_mm"], float)
        axes.plot(positions[nearest], diameters, color=LABEL_COLOURS[1], label="Lumen")
    for number, sac in enumerate(sac for sac in values["sacs"] if "iliac" not in sac["segment"]):
        axes.axvspan(*sac["limits_mm"], color="#e8eef4", zorder=0, label=None if number else "Sac")
    for name, words in LANDMARK_NAMES.items():
        if (mark := values["landmarks"][name]) and positions[0] < mark["position_mm"] < positions[-1] - 1:
            axes.axvline(mark["position_mm"], color=INK, lw=0.6, ls=":" if mark["source"] == "estimated" else "-")
            axes.annotate(words, (mark["position_mm"], 0), (2, 3), textcoords="offset points", size=7, color=INK)
    dot = (shown["max_diameter_position_mm"], shown["max_diameter_mm"])
    axes.plot(*dot, "o", color=INK, markersize=4, clip_on=False)
    side = ("left", "center", "right")[np.digitize(dot[0], np.quantile(positions, [0.2, 0.8]))]
    style: dict[str, Any] = {"size": 9, "color": INK, "path_effects": [withStroke(linewidth=3, foreground="white")]}
    axes.annotate(f"Section shown: {dot[1]:.1f} mm", dot, (0, 6), textcoords="offset points", ha=side, **style)
    start = "the top of the arch" if aneurysm["includes_arch"] else "the upper end"
    end = " to the iliac bifurcation" if aneurysm["bifurcation_found"] and not aneurysm["z_range_mm"] else ""
    axes.set_xlabel(f"Distance along the centreline, from {start}{end} (mm)", size=8.5, color=INK)
    axes.set_ylabel("Longest chord (mm)", size=8.5, color=INK)
    axes.set_ylim(0, max(1.15 * aneurysm["max_diameter_mm"], axes.get_ylim()[1]))
    axes.margins(x=0)
    axes.tick_params(labelsize=8, colors=INK)
    axes.grid(axis="y", color="#d5dce3", lw=0.5)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize=8.5, borderaxespad=0.2)
    return figure
