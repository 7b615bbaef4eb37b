"""Losses, called as ``loss(logits, label)`` with ``label`` of shape (B, 1, X, Y, Z)."""

from .chamfer import ChamferLoss, surface_vertices
from .dice import HierarchicalDiceLoss
from .phases import TwoPhaseLoss

__all__ = ["ChamferLoss", "HierarchicalDiceLoss", "TwoPhaseLoss", "surface_vertices"]
