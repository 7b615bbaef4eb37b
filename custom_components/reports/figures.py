"""What all pictures share: their colours, and the way into a page."""

import base64
import io

from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

CHORD_COLOUR = "#ffe14d"
LANDMARK_COLOUR = "#5ce1c0"
LANDMARK_NAMES = {"diaphragm": "Diaphragm", "lowest_renal": "Lowest renal", "bifurcation": "Bifurcation"}
INK = "#1c2733"
HALO = [withStroke(linewidth=2.2, foreground="black")]


def data_uri(figure: Figure) -> str:
    """The figure as a PNG, at its own resolution, for the ``src`` of an image."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=figure.dpi, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
