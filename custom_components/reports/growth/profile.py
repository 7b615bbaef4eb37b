"""The plot of two visits' diameters along the aorta, and of their difference."""

import numpy as np
from matplotlib.figure import Figure

from ...matching import AortaComparison
from ...morphometry.aorta.vessels import TRUNK
from ..figures import INK, LANDMARK_NAMES

EARLIER_COLOUR, LATER_COLOUR, BAND_COLOUR = "#1673ad", "#d1491f", "#e3e8ed"


def draw_profiles(comparison: AortaComparison) -> Figure:
    levels, scatter_mm = comparison.levels[TRUNK], comparison.scatter_mm
    earlier, later = levels.earlier, levels.later
    figure = Figure(figsize=(8, 3.9), dpi=130, layout="constrained")
    sizes, changes = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    earlier_positions, change = levels.to_later(earlier.positions), levels.change_at(later.positions)
    sizes.plot(earlier_positions, earlier.diameters, color=EARLIER_COLOUR, ls="--", label="Earlier")
    sizes.plot(later.positions, later.diameters, color=LATER_COLOUR, label="Later")
    shared = later.positions[np.isfinite(change)][[0, -1]]
    sizes.axvspan(*shared, color="#f1f5f8", zorder=0, label="In both")
    for name, position in comparison.borders.items():
        if shared[0] < position < shared[1]:
            sizes.axvline(position, color=INK, lw=0.6, ls=":")
            sizes.annotate(LANDMARK_NAMES[name], (position, 0), (2, 3), textcoords="offset points", size=7, color=INK)
    sizes.set_ylim(0, 1.1 * max(np.nanmax(earlier.diameters), np.nanmax(later.diameters)))
    changes.axhspan(-scatter_mm, scatter_mm, color=BAND_COLOUR, zorder=0, label="The method's scatter")
    changes.plot(later.positions, change, color=INK, lw=1)
    changes.set_ylim(min(-2 * scatter_mm, 1.1 * np.nanmin(change)), max(2 * scatter_mm, 1.1 * np.nanmax(change)))
    changes.set_xlabel("Distance down the later scan's centreline (mm)", size=8.5, color=INK)
    for axes, title in ((sizes, "Longest chord (mm)"), (changes, "Change (mm)")):
        axes.set_ylabel(title, size=8.5, color=INK)
        axes.margins(x=0)
        axes.tick_params(labelsize=8, colors=INK)
        axes.grid(axis="y", color="#d5dce3", lw=0.5)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper left", ncols=4, frameon=False, fontsize=8.5)
    return figure
