"""Aneurysms grown in a patient's own aorta. Arrays are (X, Y, Z) along the RAS axes, and all work is slice by slice."""

from .case import grow_case

__all__ = ["grow_case"]
