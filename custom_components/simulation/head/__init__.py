"""Heads. The origin is the middle of the circle of Willis, and a vessel is rows of (x, y, z, radius) in millimetres."""
