"""From a scan to what a network sees, and from its answer back to the scan's grid."""

from .augmentation import RandScaleHounsfieldd
from .high_pass import GaussianHighPass
from .steps import CheckMaskd, LoadScand, MeasureMaskd, RestoreMaskd, ToWorkingGridd

__all__ = [
    "CheckMaskd",
    "GaussianHighPass",
    "LoadScand",
    "MeasureMaskd",
    "RandScaleHounsfieldd",
    "RestoreMaskd",
    "ToWorkingGridd",
]
