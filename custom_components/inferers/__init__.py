"""Whole-scan inference: from an image (1, 1, X, Y, Z) to its C foreground probabilities (1, C, X, Y, Z)."""

from .scan import ScanInferer, infer

__all__ = ["ScanInferer", "infer"]
