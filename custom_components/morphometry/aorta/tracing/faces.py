"""End faces, where a scan or a drawing stops. Slices parallel to one are whole, and show where the vessel enters."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial.distance import cdist

from ....io.volume import Volume
from ...curves import interpolate, tangents
from ...grid import sample, to_index, unit
from ...result import Unmeasurable
from ...surface import LEVEL
from .course import TOO_SHORT
from .sections import BRANCH_RADIUS_MM, Section, cut
from .tree import VesselTree

MAX_RUN_TO_FACE_MM = 80.0
FACE_SAMPLES = 300
FLAT = np.cos(np.radians(9))
TIP_TO_FACE_MM = 9.0  # a path ends about this near its face
SLICE_STEP_MM = 3.0
MOST_ELONGATION = 1.7  # a longer slice runs along the vessel, not across it
LEAST_FACE_MM2 = 50
SLIVER = 2.0  # the slice under a sliver is this many times as large

Face = tuple[np.ndarray, np.ndarray]  # its middle, and its inward normal


@dataclass(frozen=True, eq=False)
class Entry:
    """The slices under an end face, from the outside in. ``inwards`` is the face's normal."""

    inwards: np.ndarray
    centroids: np.ndarray
    radii: np.ndarray

    def depth(self, points: np.ndarray) -> np.ndarray:
        """How far beyond the last slice each point lies; negative among the slices."""
        return (points - self.centroids[-1]) @ self.inwards

    def leading(self, path: np.ndarray) -> np.ndarray:
        """The path with its start, which may hook towards the face's rim, replaced by the slices' centroids."""
        deeper = self.depth(path) > SLICE_STEP_MM
        if deeper.any():
            return np.vstack([self.centroids, path[deeper.argmax() :]])
        return self.centroids

    def at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centroid and the radius of the slice through each point."""
        depths, known = self.depth(points), self.depth(self.centroids)
        return interpolate(depths, known, self.centroids), np.interp(depths, known, self.radii)


def find_entry(field: Volume, tree: VesselTree, wall: np.ndarray, path: np.ndarray, *, upper: bool) -> Entry | None:
    """At the start of ``path``, which is the vessel's upper end or its lower. ``wall`` holds points of the surface."""
    path = path[np.argmax(sample(field, path) > LEVEL) :]
    if len(path) < 3:
        return None
    radius = max(tree.radius(path[:40]).max(), SLICE_STEP_MM)
    ahead = unit(path[min(round(3 * radius), len(path) - 1)] - path[min(round(radius), len(path) // 3)])
    reach = 2.5 * radius + TIP_TO_FACE_MM
    for face in (
        _last_slice(field, path[0], upper) or _flat_face(field, wall, path[0], reach, ahead),
        (path[0], ahead),
    ):
        if face and (entry := _slices(field, face[0], face[1], radius)):
            return entry
    return None


def _last_slice(field: Volume, tip: np.ndarray, upper: bool) -> Face | None:
    """Most masks end with a whole slice. A face that slants through the slices leaves only a sliver of the last."""
    way, at = (-1 if upper else 1), to_index(field, tip)
    last = np.flatnonzero(field.array.max(axis=(0, 1)) > LEVEL)[-1 if upper else 0]
    if abs(at[2] - last) * field.spacing[2] > TIP_TO_FACE_MM:
        return None
    pieces, within = (ndimage.label(field.array[:, :, index] > LEVEL)[0] for index in (last, last + way))
    cells = np.argwhere(pieces)
    own = pieces == pieces[tuple(cells[np.linalg.norm(cells - at[:2], axis=1).argmin()])]
    beneath = np.isin(within, within[own & (within > 0)])
    if own.sum() * field.spacing[0] * field.spacing[1] < LEAST_FACE_MM2 or beneath.sum() > SLIVER * own.sum():
        return None
    middle = apply_affine(field.affine, [*np.argwhere(own).mean(axis=0), last - way / 2])
    return middle, way * unit(np.linalg.inv(field.affine)[2, :3])


def _flat_face(field: Volume, wall: np.ndarray, tip: np.ndarray, reach: float, ahead: np.ndarray) -> Face | None:
    """The largest flat patch of the surface beside ``tip``."""
    near = wall[cdist(wall, [tip])[:, 0] < reach]
    points = near[:: len(near) // FACE_SAMPLES + 1]
    normals = -outward_normal(field, points)
    heights = normals @ points.T - np.sum(normals * points, axis=1)[:, None]
    thickness = 0.5 + field.spacing.max() / 4
    in_plane = (normals @ normals.T > FLAT) & (np.abs(heights) < thickness)
    possible = (np.abs(np.sum((tip - points) * normals, axis=1)) < TIP_TO_FACE_MM) & (normals @ ahead > 0)
    if not possible.any():
        return None
    patch = in_plane[np.argmax(in_plane.sum(axis=1) * possible)]
    return points[patch].mean(axis=0), unit(normals[patch].mean(axis=0))


def _slices(field: Volume, point: np.ndarray, inwards: np.ndarray, radius: float) -> Entry | None:
    """As deep as the vessel's radius: from there on, the tree's own path has reached the axis."""
    slices: list[Section] = []
    depth = step = max(1.5, 0.75 * field.spacing.max())
    while not slices or depth <= max(slices[-1].radius, 2 * SLICE_STEP_MM) + SLICE_STEP_MM:
        point = point + step * inwards
        section = cut(field, point, inwards, radius, BRANCH_RADIUS_MM)
        if section is None or section.diameter > MOST_ELONGATION * section.width:
            break
        slices.append(section)
        point, radius, step = section.centroid, section.radius, SLICE_STEP_MM
        depth += step
    if len(slices) < 2:
        return None
    return Entry(inwards, np.array([one.centroid for one in slices]), np.array([one.radius for one in slices]))


def run_to_face(field: Volume, points: np.ndarray) -> np.ndarray:
    """Trim or extend the line's far end, so that it stops where it leaves the mask."""
    inside = np.flatnonzero(sample(field, points) > LEVEL)
    if not inside.size:
        raise Unmeasurable(TOO_SHORT)
    last = inside[-1]
    ray = points[last] + np.arange(0, MAX_RUN_TO_FACE_MM, 0.1)[:, None] * tangents(points)[last]
    return np.vstack([points[: last + 1], ray[np.argmax(sample(field, ray) <= LEVEL)]])


def outward_normal(field: Volume, points: np.ndarray) -> np.ndarray:
    """The way out of the mask, averaged over a few voxels around each of the points (..., 3) on its surface."""
    offsets = np.mgrid[-4:5, -4:5, -4:5].reshape(3, -1).T
    offsets = offsets[np.linalg.norm(offsets, axis=1) <= 4] * max(1.0, field.spacing.max() / 2)
    return -unit(sample(field, points[..., None, :] + offsets) @ offsets)


def meets(section: Section, face_point: np.ndarray, face_normal: np.ndarray, margin_mm: float) -> bool:
    nearby = np.linalg.norm(section.centroid - face_point) < section.diameter
    return bool(nearby and ((section.outline - face_point) @ face_normal).max() > -margin_mm)
