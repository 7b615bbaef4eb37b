"""Where a vessel's surface is cut open."""

from collections.abc import Sequence

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from trimesh import Trimesh

from ...io.volume import Volume
from ...voxels import ALL_NEIGHBOURS
from ..aorta.tracing.trunk import Trunk
from ..grid import cell_graph, resample, unit, world_bounds
from ..lesion.neck import BRAIN_HU, MIN_ARTERY_RADIUS_MM, enhanced_blood
from ..result import Unmeasurable
from ..surface import LEVEL, smooth_field
from .mesh import End, open_surface

AORTA_EDGE_MM, HEAD_EDGE_MM = 1.2, 0.3
BRANCH_MM, PARENT_MM = 10.0, 12.0  # how much of each is kept
END_MARGIN_MM = 4  # an end face's rim is rounded this far


def aortic_flow_surface(lumen: Volume, trunks: Sequence[Trunk]) -> Trimesh:
    """``trunks`` are the lumen's: the aorta first, and then its iliac arteries."""
    whole = [np.flatnonzero(trunk.whole) for trunk in trunks]
    if not all(len(indices) for indices in whole):
        raise Unmeasurable("No whole section of the lumen is open.")
    ends = [_end_of(trunks[0], whole[0], -1)]
    outlets = list(zip(trunks, whole, strict=True))
    ends += [_end_of(trunk, indices[::-1], 1) for trunk, indices in outlets[1:] or outlets]
    grid = resample(lumen, world_bounds(lumen), AORTA_EDGE_MM)
    solid = Volume(grid.array > LEVEL, grid.affine)
    centres = np.vstack([trunk.points for trunk in trunks])
    reach = np.concatenate([ndimage.maximum_filter1d(np.nan_to_num(trunk.diameters / 2), 15) for trunk in trunks])
    distances, nearest = KDTree(centres).query(apply_affine(grid.affine, np.argwhere(solid.array)))
    ends += _ends_beyond(solid, distances < reach[nearest], BRANCH_MM)
    return open_surface(lumen, ends, AORTA_EDGE_MM, trunks[0].points[whole[0][len(whole[0]) // 2]])


def lesion_flow_surface(field: Volume, surface: Trimesh, scan: Volume) -> Trimesh:
    """The sac, and the arteries that lead to it."""
    margin = PARENT_MM + 2 * END_MARGIN_MM
    bounds, step = surface.bounds + np.array([[-margin], [margin]]), HEAD_EDGE_MM * max(1, surface.extents.max() / 15)
    hu = resample(scan, bounds, step, outside=BRAIN_HU)
    lesion = resample(field, bounds, step).array > LEVEL
    blood = enhanced_blood(hu.array, lesion, step, float(np.cbrt(scan.voxel_mm3)), 0.5) | lesion
    ball = max(1, round(MIN_ARTERY_RADIUS_MM / step))
    vessels = ndimage.binary_propagation(lesion, mask=ndimage.binary_opening(blood, iterations=ball) | lesion)
    solid = Volume(ndimage.binary_fill_holes(vessels), hu.affine)
    ends = _ends_beyond(solid, lesion[solid.array], PARENT_MM)
    if not ends:
        raise Unmeasurable(f"No artery can be followed for {PARENT_MM:.0f} mm from it.")
    return open_surface(smooth_field(solid), ends, step, np.asarray(surface.vertices).mean(axis=0))


def _end_of(trunk: Trunk, inwards: np.ndarray, way: int) -> End:
    """At one of the whole sections ``inwards``, which are listed from the end. ``way`` is 1 downstream."""
    far_enough = np.abs(trunk.positions[inwards] - trunk.positions[inwards[0]]) >= END_MARGIN_MM
    section = trunk.sections[inwards[far_enough.argmax()]]
    assert section is not None
    return End(section.centroid, way * section.normal, section.diameter / 2)


def _ends_beyond(solid: Volume, is_source: np.ndarray, reach_mm: float) -> list[End]:
    """One on each vessel, ``reach_mm`` along it from the source, which selects among the solid's cells."""
    cells, step = np.argwhere(solid.array), solid.spacing[0]
    graph = cell_graph(solid.array, np.full(len(cells), step))
    along = dijkstra(graph, False, np.flatnonzero(is_source), limit=reach_mm + END_MARGIN_MM, min_only=True)
    near = np.abs(along - reach_mm) < END_MARGIN_MM / 2
    stretches = np.zeros(solid.array.shape, bool)
    stretches[tuple(cells[near].T)] = True
    numbers = ndimage.label(stretches, ALL_NEIGHBOURS)[0][tuple(cells[near].T)]
    points, along, ends = apply_affine(solid.affine, cells[near]), along[near], []
    for number in np.unique(numbers):
        own = numbers == number
        inner, outer = points[own & (along < reach_mm)], points[own & (along >= reach_mm)]
        if min(len(inner), len(outer)) > own.sum() / 4:  # not the tip of a stump
            radius = np.sqrt(own.sum() * solid.voxel_mm3 / END_MARGIN_MM / np.pi)
            ends.append(End(points[own].mean(axis=0), unit(outer.mean(axis=0) - inner.mean(axis=0)), radius))
    return ends
