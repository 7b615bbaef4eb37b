"""What every run needs: its ranks, the loop over a cohort, and whose file is whose."""

from .dataset import Inputs

__all__ = ["Inputs"]
