"""The regression and Bland-Altman plots of one measure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...io.labels.colours import LABEL_COLOURS
from ..figures import INK, data_uri


def agreement_plot(name: str, true: Sequence[float], predicted: Sequence[float], figures: dict[str, Any]) -> str:
    figure = Figure(figsize=(8, 3), dpi=120)
    figure.subplots_adjust(left=0.11, right=0.98, bottom=0.17, top=0.88, wspace=0.35)
    figure.suptitle(name, fontsize=10)
    regression, differences = figure.subplots(1, 2)
    ends = np.array([min(true), max(true)])
    regression.plot(ends, ends, color="0.7", linestyle="--", label="identity")
    if figures["slope"] is not None:
        regression.plot(ends, figures["slope"] * ends + figures["intercept"], color=INK, label="regression")
    regression.scatter(true, predicted, s=14, color=LABEL_COLOURS[1], zorder=3)
    regression.set(xlabel="Label", ylabel="Prediction")
    regression.legend(fontsize=8, frameon=False)
    differences.scatter(np.add(true, predicted) / 2, np.subtract(predicted, true), s=14, color=LABEL_COLOURS[1])
    for key, style in (("bias", "-"), ("lower_limit", ":"), ("upper_limit", ":")):
        differences.axhline(figures[key], color=INK, linestyle=style, linewidth=1)
    differences.set(xlabel="Mean of the two", ylabel="Prediction − label")
    for axes in (regression, differences):
        axes.locator_params("x", nbins=4)  # volumes have six digits
    return data_uri(figure)
