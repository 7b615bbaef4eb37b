"""MTMU's skip features around a lesion, before and after the FT connection."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ..io.atomic import atomic_path
from ..io.labels.colours import LABEL_COLOURS
from .figures import HALO


@dataclass(frozen=True, eq=False)
class FeatureRow:
    """One model's axial slices, each (X, Y) in RAS order over the same patch."""

    title: str
    image: np.ndarray
    mask: np.ndarray
    levels: dict[str, tuple[np.ndarray, np.ndarray | None]]  # without the connection, and with it if the model has one


def write_feature_maps(path: Path, rows: list[FeatureRow]) -> None:
    figure = Figure(figsize=(12, 2.9 * len(rows)), dpi=100, layout="constrained")
    for row, panels in zip(rows, figure.subplots(len(rows), 1 + 2 * len(rows[0].levels), squeeze=False), strict=True):
        maps: list[tuple[str, np.ndarray | None, str, float]] = [(row.title, row.image, "gray", 0.7)]
        for name, (plain, filtered) in row.levels.items():
            top = float(max(plain.max(), 0 if filtered is None else filtered.max()))  # one scale, to show the gain
            maps += [(f"{name}, without FT", plain, "magma", top), (f"{name}, with FT", filtered, "magma", top)]
        for axes, (title, values, colours, top) in zip(panels, maps, strict=True):
            axes.set_axis_off()
            if values is None:
                continue
            extent = (-0.5, row.mask.shape[0] - 0.5, -0.5, row.mask.shape[1] - 0.5)
            axes.imshow(values.T, colours, vmin=0, vmax=top, origin="lower", extent=extent)
            if row.mask.any():
                axes.contour(row.mask.T, [0.5], colors=LABEL_COLOURS[2], linewidths=1)
            axes.invert_xaxis()  # seen from the feet
            axes.set_title(title, fontsize=9, parse_math=False)
            for letter, x, y in (("R", 0.02, 0.5), ("L", 0.93, 0.5), ("A", 0.5, 0.93)):
                axes.text(x, y, letter, color="white", transform=axes.transAxes, path_effects=HALO)
    with atomic_path(path) as partial:
        figure.savefig(partial, metadata={"Software": None})
