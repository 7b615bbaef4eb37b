"""Losses, called as ``loss(logits, label)`` with ``label`` of shape (B, 1, X, Y, Z)."""

from .chamfer import ChamferLoss, surface_vertices
from .dice import HierarchicalDiceLoss

__all__ = ["ChamferLoss", "HierarchicalDiceLoss", "surface_vertices"]
