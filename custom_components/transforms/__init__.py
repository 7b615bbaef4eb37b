"""From a scan to what a network sees, and from its answer back to the scan's grid."""

from .augmentation import RandScaleHounsfieldd
from .high_pass import GaussianHighPass
from .steps import LoadScand, MeasureMaskd, RestoreMaskd, ReviewMaskd, ToWorkingGridd

__all__ = [
    "GaussianHighPass",
    "LoadScand",
    "MeasureMaskd",
    "RandScaleHounsfieldd",
    "RestoreMaskd",
    "ReviewMaskd",
    "ToWorkingGridd",
]
