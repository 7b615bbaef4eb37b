"""Synthetic CT angiography with known truth."""

from .cases import simulate_case

__all__ = ["simulate_case"]
