"""What all pictures share: their colours, and the way into a page."""

import base64
import io

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.patheffects import withStroke

CHORD_COLOUR = "#ffe14d"
LANDMARK_COLOUR = "#5ce1c0"
LANDMARK_NAMES = {"diaphragm": "Diaphragm", "lowest_renal": "Lowest renal", "bifurcation": "Bifurcation"}
# This quality looks like the PNG at a fraction of its size, and this method is twice as fast as the usual one.
WEBP = {"quality": 92, "method": 2}
INK = "#1c2733"
HALO = [withStroke(linewidth=2.2, foreground="black")]


def data_uri(figure: Figure) -> str:
    """The figure as a WebP image, at its own resolution, for the ``src`` of an image."""
    image = io.BytesIO()
    figure.savefig(image, format="webp", dpi=figure.dpi, pil_kwargs=dict(WEBP))
    return _uri(image)


def pixels_uri(pixels: np.ndarray) -> str:
    """The same for RGB pixels (rows, columns, 3) from 0 to 1, with the bottom row first."""
    image = io.BytesIO()
    imsave(image, pixels.clip(0, 1), format="webp", origin="lower", pil_kwargs=dict(WEBP))
    return _uri(image)


def _uri(image: io.BytesIO) -> str:
    return "data:image/webp;base64," + base64.b64encode(image.getvalue()).decode()
