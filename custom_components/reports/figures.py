"""What all pictures share: their colours, and the way into a page."""

import base64
import io

from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

CHORD_COLOUR = "#ffe14d"
LANDMARK_COLOUR = "#5ce1c0"
LANDMARK_NAMES = {"diaphragm": "Diaphragm", "lowest_renal": "Lowest renal", "bifurcation": "Bifurcation"}
QUALITY = 92  # looks like the PNG, at a fraction of its size
INK = "#1c2733"
HALO = [withStroke(linewidth=2.2, foreground="black")]


def data_uri(figure: Figure) -> str:
    """The figure as a WebP image, at its own resolution, for the ``src`` of an image."""
    image = io.BytesIO()
    figure.savefig(image, format="webp", dpi=figure.dpi, pil_kwargs={"quality": QUALITY})
    return "data:image/webp;base64," + base64.b64encode(image.getvalue()).decode()
