"""The sub-voxel surface of a binary mask, and the measures of a closed surface."""

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist
from skimage.measure import marching_cubes
from trimesh import Trimesh

from ..io.volume import Volume
from .grid import every, pad

LEVEL = 0.5
MIN_VOXELS = 4  # fewer cannot span three dimensions, so their shape is the grid's
TOO_SMALL = f"It has fewer than {MIN_VOXELS} voxels, too few to have a shape."
# These two bound time and memory on huge or ragged masks. An aorta with its iliacs at 0.7 mm is within both.
MAX_VOXELS = 16_000_000
MAX_VOXEL_FACES = 400_000
SIGMA_VOXELS = 1.4  # enough to level the steps between voxels
SIGMA_PER_THICKNESS = 1.05  # of volume over area, so that a small or thin structure is smoothed less
LABEL_MARGIN = 0.02  # how far each voxel centre stays on its own side of the level


def within_budget(mask: Volume) -> Volume:
    """Skip voxels along the finest axes of a mask until it is small and simple enough to mesh."""
    steps = np.ones(3, int)
    thinned = mask
    while thinned.array.size > MAX_VOXELS or _voxel_faces(thinned.array > 0).sum() > MAX_VOXEL_FACES:
        steps[np.argmin(mask.spacing * (steps + 1))] += 1
        thinned = every(mask, steps)
    return thinned


def smooth_field(mask: Volume) -> Volume:
    """A field whose ``LEVEL`` set is the smooth boundary of a binary mask that is not empty.

    A Gaussian G alone moves a curved surface inwards; 2G - G² does not, to first order. Every voxel centre is then
    put back on its own side, so that the surface never contradicts the mask.
    """
    area = _voxel_faces(mask.array) @ (mask.voxel_mm3 / mask.spacing)
    thickness = np.count_nonzero(mask.array) * mask.voxel_mm3 / area
    # Thick slices leave terraces many pixels wide, so the fine axes are smoothed over more than one of their voxels.
    sigma_mm = SIGMA_VOXELS * np.sqrt(mask.spacing * mask.spacing.max())
    sigma = np.minimum(sigma_mm, SIGMA_PER_THICKNESS * thickness) / mask.spacing
    padded = pad(mask, np.ceil(2 * sigma).astype(int) + 1)
    once = ndimage.gaussian_filter(padded.array, sigma, output=np.float32, mode="constant", truncate=3)
    field = 2 * once - ndimage.gaussian_filter(once, sigma, mode="constant", truncate=3)
    np.maximum(field, LEVEL + LABEL_MARGIN, out=field, where=padded.array)
    np.minimum(field, LEVEL - LABEL_MARGIN, out=field, where=~padded.array)
    return Volume(field, padded.affine)


def level_surface(field: Volume) -> Trimesh:
    """The closed surface of a ``smooth_field`` in RAS millimetres, with its normals outwards."""
    vertices, faces, _, _ = marching_cubes(field.array, LEVEL, gradient_direction="ascent", method="lorensen")
    if np.linalg.det(field.affine) < 0:
        faces = faces[:, ::-1]
    return Trimesh(apply_affine(field.affine, vertices), faces, process=False)


def area_vectors(triangles: np.ndarray) -> np.ndarray:
    """The normal of each triangle (N, 3, 3), scaled by its area."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def enclosed_volume(triangles: np.ndarray, origin: np.ndarray) -> float:
    """The volume within a surface that is closed, or open only in a plane through ``origin``."""
    return float(np.sum((triangles[:, 0] - origin) * area_vectors(triangles)) / 3)


def convex_hull(points: np.ndarray) -> ConvexHull:
    # Joggling keeps Qhull from failing on the many coplanar points that a grid gives.
    return ConvexHull(points, qhull_options="QJ")


def undulation_index(surface: Trimesh) -> float:
    """1 - V / V of the convex hull: 0 for a convex shape."""
    centre = surface.vertices.mean(axis=0)
    return max(0.0, 1 - enclosed_volume(surface.triangles, centre) / convex_hull(surface.vertices - centre).volume)


def longest_chord(points: np.ndarray) -> np.ndarray:
    """The two of ``points`` (N, D) that lie farthest apart.

    >>> longest_chord(np.array([[0, 0], [1, 1], [3, 4]])).tolist()
    [[0, 0], [3, 4]]
    """
    blocks = np.array_split(points, len(points) // 512 + 1)  # bounds the distance matrix
    farthest = np.concatenate([cdist(block, points, "sqeuclidean").max(axis=1) for block in blocks])
    start = points[farthest.argmax()]
    return np.array([start, points[np.linalg.norm(points - start, axis=1).argmax()]])


def _voxel_faces(mask: np.ndarray) -> np.ndarray:
    """How many exposed faces look along each axis."""
    return np.array([np.count_nonzero(np.diff(mask, axis=axis, prepend=False, append=False)) for axis in range(3)])
