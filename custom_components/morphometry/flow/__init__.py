"""Surfaces for flow simulation: open at each end, cut square there, and of even triangles."""

from .ends import aortic_flow_surface, lesion_flow_surface

__all__ = ["aortic_flow_surface", "lesion_flow_surface"]
