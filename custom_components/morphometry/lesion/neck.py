"""The neck of an intracranial aneurysm: where its label touches the artery that the scan shows."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from trimesh import Trimesh

from ...io.volume import Volume
from ...voxels import ALL_NEIGHBOURS
from ..grid import plane_axes, resample, sample, unit
from ..result import Unmeasurable
from ..surface import LEVEL, area_vectors, longest_chord

SURROUNDINGS_MM = 8.0
FINEST_STEP_MM = 0.3
MAX_CELLS_ACROSS = 90
SOFT_TISSUE_HU = (-30.0, 100.0)
BRAIN_HU = 35.0
MIN_ENHANCEMENT_HU = 60.0  # over the tissue around: clotted or unenhanced blood stays below it
BONE_OVER_BLOOD = 1.6  # of the lesion's enhancement: blood is no brighter than this, even beside a small lesion
MIN_BONE_HU = 600.0
MIN_ARTERY_RADIUS_MM = 0.6  # thinner brightness is the lesion's own rim, left outside a tight label
# The least share of the lesion's enhancement that is blood, and the radius that blood needs beside a large vessel to be
# an artery, in mm. The second search is for a thin parent, which blur dims and such a vessel would hide.
SEARCHES = ((0.5, 1.2), (0.4, 0.0))
CREASE_MM = 0.9  # blood this near the artery is part of the neck, however thin it lies
UNDIMMED = 0.65  # of the enhancement just inside the label
TIGHT_SHARE = 0.6  # of the surface, with blood just outside
BESIDE_BLOOD = 0.25  # of a voxel: at the neck's rim, the rest of it is brain
MIN_ARTERY_REACH_MM = 4.0  # an artery leads away from the lesion
MAX_CONTACT_SHARE = 0.6  # of the surface: a hemisphere's is a third
MIN_FLATNESS = 0.35  # projected over true area: a hemispherical patch has 0.5, a ring around the lesion 0
RIVAL_SHARE = 0.5  # of the neck's area: a second contact this large could be the neck instead
PARENT_STRETCH_MM = 4.0


@dataclass(frozen=True, eq=False)
class Neck:
    """``faces`` selects the contact patch of the lesion's surface, and ``normal`` points from it to the dome."""

    faces: np.ndarray
    centre: np.ndarray
    normal: np.ndarray
    diameter: float
    longest_chord: float
    parent_diameter: float | Unmeasurable
    ambiguous: bool


def find_neck(field: Volume, surface: Trimesh, scan: Volume) -> Neck:
    bounds = surface.bounds + np.array([[-SURROUNDINGS_MM], [SURROUNDINGS_MM]])
    step = max(FINEST_STEP_MM, np.ptp(bounds, axis=0).max() / MAX_CELLS_ACROSS)
    hu = resample(scan, bounds, step, outside=BRAIN_HU)
    lesion = resample(field, bounds, step).array > LEVEL
    from_lesion = ndimage.distance_transform_edt(~lesion, step)
    voxel_mm = float(np.cbrt(scan.voxel_mm3))
    vectors = area_vectors(surface.triangles)
    areas = np.linalg.norm(vectors, axis=1)
    just_outside = surface.triangles_center + unit(vectors) * step
    for share, radius_mm in SEARCHES:
        blood = enhanced_blood(hu.array, lesion, step, voxel_mm, share) & ~lesion
        depth = ndimage.distance_transform_edt(blood, step)
        artery = _artery(depth, from_lesion, step, voxel_mm, radius_mm)
        with_crease = ndimage.binary_dilation(artery, ALL_NEIGHBOURS, max(1, round(CREASE_MM / step)), blood)
        if np.average(sample(Volume(blood, hu.affine), just_outside) > LEVEL, weights=areas) > TIGHT_SHARE:
            with_crease = artery  # the label is tight, and its bright rim would all pass for a crease
        touching = sample(Volume(with_crease, hu.affine), just_outside) > LEVEL
        if areas[touching].sum() >= voxel_mm**2:
            break
    else:
        raise Unmeasurable("No contrast-filled artery was found to touch the lesion.")
    faces, ambiguous = _largest_patch(surface, areas, touching)
    centre, normal = _best_fit_plane(surface.triangles_center[faces], vectors[faces])
    projected = -vectors[faces].sum(axis=0) @ normal
    if areas[faces].sum() > MAX_CONTACT_SHARE * areas.sum() or projected < MIN_FLATNESS * areas[faces].sum():
        raise Unmeasurable("Bright tissue surrounds the lesion, so it has no distinct neck.")
    places, facing = _voxel_faces(field, scan, Volume(with_crease, hu.affine), surface.triangles_center[faces])
    longest = _longest_across(surface.vertices[np.unique(surface.faces[faces])], places, normal, field.spacing)
    # Voxel faces jut out beyond a round neck, and no outline holds more than the circle on its longest chord.
    diameter = min(2 * float(np.sqrt(max(-facing.sum(axis=0) @ normal, voxel_mm**2) / np.pi)), longest)
    parent = _parent_diameter(Volume(depth * artery, hu.affine), from_lesion, centre, diameter)
    return Neck(faces, centre, normal, diameter, longest, parent, ambiguous)


def enhanced_blood(hu: np.ndarray, lesion: np.ndarray, step_mm: float, voxel_mm: float, share: float) -> np.ndarray:
    """What has at least ``share`` of the lesion's enhancement, but is neither bone nor the blurred edge of bone."""
    soft = hu[~lesion & (hu > SOFT_TISSUE_HU[0]) & (hu < SOFT_TISSUE_HU[1])]
    tissue = np.median(soft) if soft.size else BRAIN_HU
    # A high percentile, because most of a small lesion is blurred with what surrounds it.
    enhancement = np.percentile(hu[lesion], 85) - tissue if lesion.any() else 0.0
    if enhancement < MIN_ENHANCEMENT_HU:
        raise Unmeasurable("The lesion is not filled with contrast, so its artery cannot be told from other tissue.")
    blood = hu > tissue + share * enhancement
    bone = hu > max(MIN_BONE_HU, tissue + BONE_OVER_BLOOD * enhancement)
    if bone.any():
        blood &= ndimage.distance_transform_edt(~bone, step_mm) > 1.5 * voxel_mm
    return blood


def _artery(depth: np.ndarray, from_lesion: np.ndarray, step: float, voxel_mm: float, radius_mm: float) -> np.ndarray:
    """The blood that is thick enough and leads away from the lesion. ``depth`` is the distance to its edge."""
    # A ball of half the artery's width cannot enter the bright rim around a tight label.
    ball = min(0.55 * depth[from_lesion < MIN_ARTERY_REACH_MM].max(initial=0), radius_mm)
    radius = max(MIN_ARTERY_RADIUS_MM, 0.6 * voxel_mm, step, ball)
    cores, count = ndimage.label(depth > radius, ALL_NEIGHBOURS)
    leads_away = np.bincount(cores[from_lesion >= MIN_ARTERY_REACH_MM], minlength=count + 1) > 0
    leads_away[0] = False
    if not leads_away.any():
        return np.zeros(depth.shape, bool)
    return (depth > 0) & (ndimage.distance_transform_edt(~leads_away[cores], step) <= radius)


def _voxel_faces(field: Volume, scan: Volume, artery: Volume, patch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres and area vectors of those between label and artery. The smooth surface rounds off the neck's rim."""
    label, near, places, vectors = field.array > LEVEL, KDTree(patch), [], []
    for axis, way in product(range(3), (-1, 1)):
        beside = apply_affine(field.affine, np.argwhere(np.roll(label, way, axis) & ~label))
        beside = beside[(near.query(beside)[0] < 1.5 * field.spacing.max()) & (sample(artery, beside) > BESIDE_BLOOD)]
        # Across a neck the blood goes on as bright. Across the wall, or a crease that blur has filled, it dims.
        here, there = (sample(scan, at) - BRAIN_HU for at in (beside - way * field.affine[:3, axis], beside))
        beside = beside[there > UNDIMMED * here]
        places.append(beside - way * field.affine[:3, axis] / 2)
        vectors.append(np.tile(way * field.voxel_mm3 * np.linalg.inv(field.affine)[axis, :3], (len(beside), 1)))
    return np.vstack(places), np.vstack(vectors)


def _longest_across(patch: np.ndarray, places: np.ndarray, normal: np.ndarray, spacing: np.ndarray) -> float:
    """The longest chord in the neck's plane between the points of ``patch`` that lie on the voxel faces at ``places``.

    They are points of the lesion's surface, so the neck is never longer than the lesion.
    """
    on_faces = patch[KDTree(places).query(patch)[0] <= np.linalg.norm(spacing) / 2]
    ends = longest_chord((on_faces if len(on_faces) >= 3 else patch) @ plane_axes(normal).T)  # fewer span no area
    return float(np.linalg.norm(ends[1] - ends[0]))


def _largest_patch(surface: Trimesh, areas: np.ndarray, touching: np.ndarray) -> tuple[np.ndarray, bool]:
    """The largest connected set of touching faces, and whether another rivals it."""
    corners = surface.faces[touching]
    edges = (corners[:, :2].ravel(), corners[:, 1:].ravel())
    graph = sparse.coo_matrix((np.ones(len(edges[0])), edges), shape=(len(surface.vertices),) * 2)
    patches = connected_components(graph, directed=False)[1][surface.faces[:, 0]]
    sizes = np.bincount(patches, areas * touching)
    return touching & (patches == sizes.argmax()), bool(np.count_nonzero(sizes > RIVAL_SHARE * sizes.max()) > 1)


def _best_fit_plane(centres: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least-squares plane of a patch, with its normal pointing into the lesion."""
    areas = np.linalg.norm(vectors, axis=1)
    centre = np.average(centres, axis=0, weights=areas)
    offsets = centres - centre
    normal = np.linalg.eigh((offsets * areas[:, None]).T @ offsets)[1][:, 0]
    facing = -unit(vectors.sum(axis=0))
    # A patch that is as deep as it is wide has no plane of its own; the way it faces still does.
    return centre, normal * np.sign(normal @ facing) if abs(normal @ facing) > np.cos(np.pi / 4) else facing


def _parent_diameter(depth: Volume, from_lesion: np.ndarray, centre: np.ndarray, neck: float) -> float | Unmeasurable:
    """Twice the radius of the widest ball in the artery: the median over the first millimetres beyond the neck."""
    step = depth.spacing[0]
    vessels, _ = ndimage.label(depth.array > 0)
    cells = np.argwhere(vessels)
    distances = np.linalg.norm(cells * step + depth.affine[:3, 3] - centre, axis=1)
    radii = depth.array[vessels > 0]
    parent = vessels[vessels > 0] == vessels[tuple(cells[distances.argmin()])]
    unhindered = parent & (from_lesion[vessels > 0] > radii + step)
    start = neck / 2 + radii[parent & (distances <= neck / 2 + PARENT_STRETCH_MM)].max(initial=0)
    shells = [unhindered & (np.floor(distances - start) == shell) for shell in range(int(PARENT_STRETCH_MM))]
    widest = [radii[shell].max() for shell in shells if shell.any()]
    return 2 * float(np.median(widest)) if widest else Unmeasurable("Too little of the parent artery is visible.")
