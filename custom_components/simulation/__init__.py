"""Synthetic CT angiography with known truth."""

from .abdomen import simulate_abdomen
from .head.scene import simulate_head

__all__ = ["simulate_abdomen", "simulate_head"]
