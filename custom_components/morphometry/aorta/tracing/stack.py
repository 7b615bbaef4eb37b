"""The sections along a centreline, each cleared of what its neighbours show not to be its own wall."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ....io.volume import Volume
from ...curves import arc_length, tangents
from .sections import FLARE, Section, cut, keep_wall, unfold

OTHER_STRETCH = np.cos(np.radians(45))  # the vessel has turned this far before it counts as another stretch
DIAMETER_NOISE_MM = 0.3
SPIKE = 1.2


def cut_along(field: Volume, points: np.ndarray, radii: np.ndarray, branch_radii: np.ndarray) -> list[Section | None]:
    """A section at each of the evenly spaced ``points``, or None where there is none. ``radii`` are inscribed."""
    normals = tangents(points)
    curvatures = np.gradient(normals, arc_length(points)[1], axis=0)
    cuts = [cut(field, *station) for station in zip(points, normals, radii, branch_radii, strict=True)]
    found = {index: section for index, section in enumerate(cuts) if section}
    # A branch just off the plane still raises a bump in it, so those of all sections count in each.
    branches = KDTree(np.vstack([np.empty((0, 3)), *(section.branches for section in found.values())]))
    centreline = KDTree(points)
    for index, section in found.items():
        flare = FLARE * branch_radii[index]
        mouth = branches.query(section.outline, distance_upper_bound=flare)[0] <= flare
        distances, nearest = centreline.query(section.outline)
        other_stretch = (
            (normals[nearest] @ section.normal < OTHER_STRETCH)
            & (distances < 0.8 * np.linalg.norm(section.outline - points[index], axis=1))
            & (distances < 1.5 * radii[nearest])
        )
        found[index] = keep_wall(section, ~mouth & ~other_stretch)
    unfolded = {index: unfold(section, field, curvatures[index]) for index, section in found.items()}
    plain = np.array([index for index in found if unfolded[index] is found[index]], int)
    for index, section in found.items():
        # A fold matters only where it makes a peak. An oval section that tapers through a bend is left as it is.
        around = [*plain[plain < index][-1:], *plain[plain > index][:1]]
        if section.diameter <= max((found[other].diameter for other in around), default=0) + DIAMETER_NOISE_MM:
            unfolded[index] = section
    return _without_spikes([unfolded.get(index) for index in range(len(points))])


def _without_spikes(sections: list[Section | None]) -> list[Section | None]:
    """A section or two that are far wider than those on both sides have strayed into a fork or a kink."""
    diameters = np.array([section.diameter if section else np.inf for section in sections])
    spikes = diameters > SPIKE * ndimage.grey_opening(diameters, 3, mode="nearest")
    return [None if spike else section for section, spike in zip(sections, spikes, strict=True)]
