"""Polylines (N, 3) in millimetres."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from .grid import unit


def arc_length(points: np.ndarray) -> np.ndarray:
    """The distance along the line from its first point to each point."""
    return np.r_[0.0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))]


def interpolate(positions: np.ndarray, known_positions: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(positions, known_positions, column) for column in points.T], axis=-1)


def evenly_spaced(points: np.ndarray, step_mm: float) -> np.ndarray:
    """At least three points, about ``step_mm`` apart, with the same ends."""
    along = arc_length(points)
    return interpolate(np.linspace(0, along[-1], max(3, round(along[-1] / step_mm) + 1)), along, points)


def tangents(points: np.ndarray) -> np.ndarray:
    return unit(np.gradient(points, axis=0))


def smooth(points: np.ndarray, bandwidth: np.ndarray | float, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Whittaker's smoother: a penalty on bending, which keeps straight lines and barely shrinks arcs.

    ``bandwidth`` is in points, and may vary along the line. Where ``weights`` is 0 the line takes the course of least
    bending, which at an end is straight on.
    """
    count = len(points)
    weights = np.maximum(np.broadcast_to(weights, count), 1e-6)  # keeps the system solvable
    bending = sparse.diags([1.0, -2.0, 1.0], [0, 1, 2], shape=(count - 2, count))
    stiffness = sparse.diags(np.broadcast_to(bandwidth, count)[1:-1] ** 4)
    centre = points.mean(axis=0)
    system = (sparse.diags(weights) + bending.T @ stiffness @ bending).tocsc()
    return centre + spsolve(system, weights[:, None] * (points - centre))
