"""From a scan to what a network sees, and from its answer back to the scan's grid."""

from .high_pass import GaussianHighPass
from .working_grid import normalise, restore_mask, to_working_grid

__all__ = ["GaussianHighPass", "normalise", "restore_mask", "to_working_grid"]
