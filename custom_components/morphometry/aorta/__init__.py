"""What is measured along an aorta."""

from .measure import POINT_KINDS, measure_aorta

__all__ = ["POINT_KINDS", "measure_aorta"]
