"""Synthetic CT angiography with known truth."""

from .cases import simulate_abdomen, simulate_head
from .scanner import protocol_named

__all__ = ["protocol_named", "simulate_abdomen", "simulate_head"]
