"""Analytic shapes, voxelised on awkward grids. A shape is a function from RAS points (N, 3) to booleans."""

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from custom_components.io.volume import Volume


def axes(spacing, degrees=(0, 0, 0), shear=0.0):
    matrix = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() @ np.diag(spacing)
    matrix[1, 2] += shear * spacing[2]
    return matrix


AORTA_GRIDS = {
    "axial": axes((-0.8, -0.8, 2.0)),
    "oblique": axes((0.9, 1.1, 1.6), (17, -12, 31)),
    "sheared, thick": axes((0.8, 0.8, 3.0), shear=0.3),
}
HEAD_GRIDS = {
    "fine, oblique": axes((0.45, 0.45, 0.7), (17, -12, 31)),
    "millimetre": axes((-1.0, -1.0, 1.0)),
    "sheared": axes((0.5, 0.5, 1.0), (0, 0, 20), shear=0.3),
}


def grid(matrix, low, high):
    """An empty volume that covers the box. The offset keeps voxel centres off every plane of symmetry."""
    corners = np.array(np.meshgrid(*zip(low, high, strict=True))).reshape(3, -1).T @ np.linalg.inv(matrix).T
    first = np.floor(corners.min(axis=0)) + np.array([0.31, 0.17, 0.43])
    shape = np.ceil(corners.max(axis=0) - first).astype(int) + 1
    return Volume(np.zeros(shape, np.uint8), from_matvec(matrix, matrix @ first))


def points_of(volume):
    return (volume.affine[:3, :3] @ np.indices(volume.array.shape).reshape(3, -1) + volume.affine[:3, 3:]).T


def voxelise(matrix, low, high, *shapes):
    """Label 1 is the first shape, and label 2 what the second adds to it."""
    volume = grid(matrix, low, high)
    points = points_of(volume)
    # An oblique grid covers far more than the box, and evaluating the shapes there would take most of the time.
    slack = np.abs(matrix).sum(axis=1) + np.abs(matrix).max()
    near = np.flatnonzero(((points > low - slack) & (points < high + slack)).all(axis=1))
    points = np.asfortranarray(points[near])
    for label, shape in reversed(list(enumerate(shapes, start=1))):
        volume.array.reshape(-1)[near[shape(points)]] = label
    return volume


def union(*shapes):
    return lambda points: np.logical_or.reduce([shape(points) for shape in shapes])


def between(shape, low, high):
    return lambda points: shape(points) & (points[:, 2] >= low) & (points[:, 2] <= high)


def ellipsoid(centre, radii):
    return lambda points: np.sum(((points - centre) / radii) ** 2, axis=1) <= 1


def rod(start, end, radius, *, rounded=False):
    start, span = np.array(start, float), np.subtract(end, start)

    def inside(points):
        along = (points - start) @ span / (span @ span)
        offsets = points - start - np.outer(np.clip(along, 0, 1), span)
        return (np.einsum("ij,ij->i", offsets, offsets) <= radius**2) & (rounded | ((along >= 0) & (along <= 1)))

    return inside


def half_ring(centre, bend_radius, radius, towards):
    """The upper half of a torus that stands upright, with its feet along the horizontal unit vector ``towards``."""

    def inside(points):
        offsets = points - centre
        in_plane = np.hypot(offsets @ towards, offsets[:, 2])
        return (np.hypot(in_plane - bend_radius, offsets @ np.cross(towards, (0, 0, 1))) <= radius) & (
            offsets[:, 2] >= 0
        )

    return inside


def swept_balls(matrix, centres, radii):
    """The union of many balls, each painted in its own box."""
    volume = grid(matrix, (centres - radii[:, None]).min(axis=0) - 3, (centres + radii[:, None]).max(axis=0) + 3)
    inverse = np.linalg.inv(volume.affine)
    for index, radius in zip(apply_affine(inverse, centres), radii, strict=True):
        reach = radius * np.linalg.norm(inverse[:3, :3], axis=1)
        box = tuple(slice(int(low), int(high) + 1) for low, high in zip(index - reach, index + reach, strict=True))
        i, j, k = (part - centre for part, centre in zip(np.ogrid[box], index, strict=True))
        volume.array[box] |= sum((row[0] * i + row[1] * j + row[2] * k) ** 2 for row in matrix) <= radius**2
    return volume


def angiogram(mask, blood, *, bone=None, blood_hu=350):
    """A blurred, noisy scan on the mask's grid."""
    points = points_of(mask)
    hu = np.where(blood(points), blood_hu, 35.0)
    if bone:
        hu[bone(points)] = 1200
    hu = ndimage.gaussian_filter(hu.reshape(mask.array.shape), 0.6)
    return (hu + np.random.default_rng(0).normal(0, 12, hu.shape)).astype(np.int16)
