"""Synthetic CT angiography with known truth."""

from .abdomen import simulate_abdomen
from .head.scene import simulate_head
from .scanner import protocol_named

__all__ = ["protocol_named", "simulate_abdomen", "simulate_head"]
