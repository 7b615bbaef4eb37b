"""Pure functions from a mask and its affine to millimetres."""

from .aorta import measure_aorta
from .lesion.measure import measure_lesions
from .regions import measure_regions
from .result import Morphometry

__all__ = ["Morphometry", "measure_aorta", "measure_lesions", "measure_regions"]
