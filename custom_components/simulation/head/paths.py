"""The course of one vessel: through given points, or wandering."""

from typing import Any

import numpy as np
from numba import njit
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from ..canvas import unit

BRAIN_CENTRE, BRAIN_RADII = np.array([0.0, -12, 20]), np.array([66.0, 84, 64])
STEP_MM = 1.0
BEND_PER_MM, BEND_MEMORY_MM = (0.03, 0.13), 5.0
HAIRPIN_EVERY_MM = 35
HAIRPIN_RADIUS = (1.1, 2.6)  # of the vessel's own: at 1 the two limbs touch
HAIRPIN_TURN = (0.5 * np.pi, 1.5 * np.pi)
CALIBRE_SPREAD, CALIBRE_SCALE_MM = (0.02, 0.1), 2.5


def through(rng: np.random.Generator, points: Any) -> np.ndarray:
    """A cubic spline, which rounds a tight bend where a monotone one would kink."""
    rows = np.asarray(points, float)
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(rows[:, :3], axis=0), axis=1) + 1e-3)]
    steps = np.linspace(0, along[-1], int(along[-1] / STEP_MM) + 3)
    course = CubicSpline(along, rows[:, :3], bc_type="natural")(steps)
    return with_radii(rng, course, np.interp(steps, along, rows[:, 3]))


def with_radii(rng: np.random.Generator, course: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """No real vessel keeps an even calibre."""
    sigma = CALIBRE_SCALE_MM / STEP_MM
    wobble = gaussian_filter1d(rng.normal(size=len(course)), sigma) * np.sqrt(3.5 * sigma)
    return np.c_[course, radii * np.exp(rng.uniform(*CALIBRE_SPREAD) * wobble.clip(-2, 2))]


def wandering(
    rng: np.random.Generator, start: np.ndarray, heading: np.ndarray, length_mm: float, radii: tuple[float, float]
) -> np.ndarray:
    """From ``start``, with the loops and hairpins that pass for aneurysms. It turns back at the brain's surface."""
    count = max(3, int(length_mm / STEP_MM))
    sigma = BEND_MEMORY_MM / STEP_MM / 2
    bends = gaussian_filter1d(rng.normal(size=(count, 3)), sigma, axis=0) * np.sqrt(3.5 * sigma)
    bends *= rng.uniform(*BEND_PER_MM)
    for first in rng.integers(2, count, rng.poisson(length_mm / HAIRPIN_EVERY_MM)):
        radius = max(radii[0] * rng.uniform(*HAIRPIN_RADIUS), STEP_MM)
        axis = rng.normal(size=3)
        bends[first : first + round(rng.uniform(*HAIRPIN_TURN) * radius / STEP_MM)] = (
            axis / np.linalg.norm(axis) / radius
        )
    course = _follow(np.array(start[:3], float), np.array(heading, float), bends * STEP_MM)
    return with_radii(rng, course, np.linspace(*radii, count))


@njit(cache=True)
def _follow(place: Any, heading: Any, turns: Any) -> Any:
    """Each turn is a rotation vector. Its part along the heading would only twist, so all of it is made to bend."""
    course = np.empty((len(turns), 3))
    for index, turn in enumerate(turns):
        course[index] = place
        place = place + STEP_MM * heading
        sideways = np.cross(turn, heading)
        heading = heading + sideways * np.linalg.norm(turn) / (np.linalg.norm(sideways) + 1e-6)
        outwards = (place - BRAIN_CENTRE) / BRAIN_RADII
        if np.linalg.norm(outwards) > 0.88:
            heading = heading - 0.35 * outwards
        heading = heading / np.linalg.norm(heading)
    return course


def heading_at(path: np.ndarray, index: int) -> np.ndarray:
    index %= len(path)
    return unit(path[min(index + 1, len(path) - 1), :3] - path[max(index - 1, 0), :3])


def across(rng: np.random.Generator, heading: np.ndarray) -> np.ndarray:
    """Any direction at right angles to ``heading``."""
    return unit(np.cross(heading, rng.normal(size=3)))
