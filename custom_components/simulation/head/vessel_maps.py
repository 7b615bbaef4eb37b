"""Real arteries and sacs, from a label map, rendered as CTA."""

from itertools import product

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from ...errors import UserError
from ...io.labels.vessel_maps import SAC, VESSEL
from ...io.volume import Volume
from ...resample import Grid, interpolate
from ...voxels import bounding_box, crop
from ..backgrounds import lay_head
from ..canvas import Canvas
from ..scanner import Protocol, acquire
from .blood import UNENHANCED_HU
from .scene import field_of_view, head_spacing

MARGIN_MM, WIDEST_MAP_MM = 12, 400
SHIFTS_MM = np.array(list(product(range(-36, 37, 4), repeat=3)))
SOFT_HU = (-30, 120)
MISFIT_PER_MM = 0.002  # of two places that fit alike, the one nearer the circle of Willis wins


def render_vessels(
    rng: np.random.Generator, protocol: Protocol, vessels: Volume, background: Volume | None = None
) -> tuple[Volume, Volume]:
    """``vessels`` holds ``VESSEL`` and ``SAC``. They keep their size and direction, in plain brain or a head."""
    if not (box := bounding_box(vessels.array, 2)):
        raise UserError("it holds no vessels")
    vessels = crop(vessels, box)
    corners = Grid.of(vessels).corners()
    if np.ptp(corners, axis=0).max() > WIDEST_MAP_MM:
        raise UserError(f"its vessels span over {WIDEST_MAP_MM} mm, too much for a head. Check its voxel size")
    artery_hu, spacing = protocol.artery(rng), head_spacing(rng, protocol)
    if background is None:
        canvas = Canvas(corners.min(0) - MARGIN_MM, corners.max(0) + MARGIN_MM, spacing, rng)
        canvas.hu[:] = UNENHANCED_HU + 2 * canvas.grain
    else:
        low, high = field_of_view(rng)
        reach = np.ptp(corners, axis=0) / 2 + MARGIN_MM
        canvas = Canvas(np.minimum(low, -reach), np.maximum(high, reach + MARGIN_MM), spacing, rng)
        lay_head(canvas, background)
        vessels = Volume(
            vessels.array, from_matvec(np.eye(3), _shift_into_brain(rng, vessels, canvas)) @ vessels.affine
        )
    grid = Grid(canvas.hu.shape, canvas.affine)
    box, label = grid.box_around(Grid.of(vessels)), np.zeros(grid.shape, np.uint8)
    blood, sac = (_share(mask, vessels.affine, grid.part(box)) for mask in (vessels.array > 0, vessels.array == SAC))
    canvas.hu[box] += blood * (artery_hu * (1 + 0.03 * canvas.grain[box]) - canvas.hu[box])
    label[box] = sac > 0.5
    return acquire(canvas, label, protocol)


def _share(mask: np.ndarray, affine: np.ndarray, grid: Grid) -> np.ndarray:
    """Of each voxel of ``grid``. The blur takes off a coarse map's steps, and averages a fine one."""
    spacing = Volume(mask, affine).spacing
    sigmas = np.maximum(0.5, 0.35 * np.linalg.norm(grid.affine[:3, :3], axis=0).mean() / spacing)
    return interpolate(Volume(ndimage.gaussian_filter(mask.astype(np.float32), sigmas, truncate=2.5), affine), grid, 0)


def _shift_into_brain(rng: np.random.Generator, vessels: Volume, canvas: Canvas) -> np.ndarray:
    """The one that leaves the least of the vessels, and of the sacs, in bone or air."""
    voxels = [np.argwhere(vessels.array == value) for value in (VESSEL, SAC)]
    samples = [apply_affine(vessels.affine, rng.choice(cells, 300)) for cells in voxels if len(cells)]
    shifts = SHIFTS_MM - samples[0].mean(0)
    misfit = MISFIT_PER_MM * np.linalg.norm(SHIFTS_MM, axis=1)
    for points in samples:
        at = points + shifts[:, None]
        hu = canvas.hu_at(at)
        misfit += ((hu < SOFT_HU[0]) | (hu > SOFT_HU[1]) | ~canvas.shows(at)).mean(1)
    return shifts[misfit.argmin()]
