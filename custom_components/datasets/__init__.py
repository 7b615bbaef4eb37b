"""Finding, checking and splitting a run's cases."""

from .inputs import Inputs

__all__ = ["Inputs"]
