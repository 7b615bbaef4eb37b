"""The plot of sensitivity against false marks a scan."""

from typing import Any

from matplotlib.figure import Figure

from ...io.labels.colours import LABEL_COLOURS
from ..figures import INK, data_uri

CURVES = {"sensitivity": ("All lesions", LABEL_COLOURS[1], "-"), "sensitivity_from_3_mm": ("3 mm or more", INK, ":")}


def froc_plot(lesions: dict[str, Any]) -> str:
    """``lesions`` is that part of an evaluation's summary."""
    figure = Figure(figsize=(6, 3.6), dpi=130, layout="constrained")
    axes, curve = figure.subplots(), lesions["froc"]["curve"]
    rates = [0, *(point["false_positives_per_scan"] for point in curve)]
    end = max(1, rates[-1])
    for key, (name, colour, style) in CURVES.items():
        if None not in (found := [0, *(point[key] for point in curve)]):
            axes.step([*rates, end], [*found, found[-1]], where="post", color=colour, linestyle=style, label=name)
    masks = lesions["false_positives_per_scan"], lesions["sensitivity"]
    axes.scatter(*masks, color=LABEL_COLOURS[1], edgecolor=INK, zorder=3, clip_on=False, label="The masks as written")
    axes.set_xscale("symlog", base=2, linthresh=1)
    ticks = [0, 0.5, *(2**power for power in range(int(end).bit_length()))]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set(xlabel="False marks a scan", ylabel="Share of lesions found", xlim=(-0.02, end), ylim=(0, 1.02))
    axes.grid(color="0.92")
    axes.legend(fontsize=9, loc="best")
    return data_uri(figure)
