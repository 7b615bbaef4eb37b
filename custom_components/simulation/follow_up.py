"""One drawn patient at several visits, between which the aneurysm grows by a known amount."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ..io.volume import Volume
from .aorta import Aorta, Spine, draw_aorta, paint_aorta
from .body import draw_spine
from .canvas import Canvas
from .scanner import PROTOCOLS
from .torso import paint_torso
from .torso_tables import RENAL_Z

# Heights are in mm above the bifurcation. A pair is a range from which each visit draws.
CANVAS_MM, CANVAS_STEP_MM = ((-135, -100, -110), (135, 150, 300)), 1.25
VIEW_HALF_WIDTH_MM, VIEW_CENTRE_MM = (85, 110), (0, 25, 90)
LOWEST_Z, HIGHEST_Z = (-90, 10), (125, 280)
PIXEL_MM, SLICE_MM = (0.8, 1.5), (1.25, 3.0)
TURN_DEGREES, TABLE_MM = 8, (40, 40, 300)  # the most, to either side
BEND_MM, BEND_WAVE_MM = 3, (60, 110)  # nobody lies twice with the same curve in the spine
LEAST_SAC_RADIUS_MM = 15
LUMEN_SHARE_OF_GROWTH = (0, 1)


def simulate_visits(seed: Sequence[int], growths_mm: Sequence[float]) -> Iterator[tuple[Volume, Volume]]:
    """A scan and its label for each amount by which the infrarenal sac's greatest diameter has grown.

    Every visit has its own contrast, noise, grid, pose and coverage.
    """
    patient, *visits = np.random.SeedSequence(list(seed)).spawn(1 + len(growths_mm))
    rng = np.random.default_rng(patient)
    spine = draw_spine(rng)
    aorta, share, organs = _with_sac(rng, spine), rng.uniform(*LUMEN_SHARE_OF_GROWTH), rng.integers(2**32)
    for visit, growth_mm in zip(map(np.random.default_rng, visits), growths_mm, strict=True):
        canvas = Canvas(*CANVAS_MM, [CANVAS_STEP_MM] * 3, np.random.default_rng(organs))
        grown, artery_hu = _grown(aorta, growth_mm, share), PROTOCOLS["routine"].artery(visit)
        paint_torso(canvas, spine, grown, artery_hu)
        yield _scanned(visit, canvas, paint_aorta(canvas, grown, artery_hu))


def _with_sac(rng: np.random.Generator, spine: Spine) -> Aorta:
    while True:
        aorta = draw_aorta(rng, spine)
        _, _, heights, radii = aorta.outer[0].T
        if radii[heights < RENAL_Z].max() > max(LEAST_SAC_RADIUS_MM, aorta.at(RENAL_Z)[3] + 2):
            return aorta


def _grown(aorta: Aorta, growth_mm: float, lumen_share: float) -> Aorta:
    """The sac keeps its shape, and its back stays on the spine."""
    outer, lumen = aorta.outer[0].copy(), aorta.lumen[0].copy()
    bulge = (outer[:, 3] - aorta.at(RENAL_Z)[3]).clip(0) * (outer[:, 2] < RENAL_Z)
    added = growth_mm / 2 * bulge / bulge.max()
    lumen[:, 3] += added * (1 if np.array_equal(outer, lumen) else lumen_share)
    outer[:, 3] += added
    outer[:, 1] += added
    lumen[:, 1] += added
    return replace(aorta, outer=[outer, *aorta.outer[1:]], lumen=[lumen, *aorta.lumen[1:]])


def _scanned(rng: np.random.Generator, canvas: Canvas, label: np.ndarray) -> tuple[Volume, Volume]:
    spacing = np.round([*[rng.uniform(*PIXEL_MM)] * 2, rng.uniform(*SLICE_MM)], 3)
    half_width = rng.uniform(*VIEW_HALF_WIDTH_MM)
    low = np.array([-half_width, -half_width, rng.uniform(*LOWEST_Z) - VIEW_CENTRE_MM[2]])
    high = np.array([half_width, half_width, rng.uniform(*HIGHEST_Z) - VIEW_CENTRE_MM[2]])
    axes = [np.arange(*span, dtype=np.float32) for span in zip(low, high, spacing, strict=True)]
    turn = Rotation.from_rotvec(rng.uniform(-TURN_DEGREES, TURN_DEGREES, 3), degrees=True).as_matrix()
    points = np.stack(np.meshgrid(*axes, indexing="ij"), -1) @ turn.astype(np.float32)
    points += np.array(VIEW_CENTRE_MM, np.float32)
    for axis in (0, 1):
        phase = points[..., 2] / rng.uniform(*BEND_WAVE_MM) + rng.uniform(0, 2 * np.pi)
        points[..., axis] += rng.uniform(0, BEND_MM) * np.sin(phase)
    index = np.moveaxis((points - canvas.affine[:3, 3]) / CANVAS_STEP_MM, -1, 0)

    def seen(array: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(array, index, np.float32, order=1, mode="nearest")

    # A voxel averages over its own size. A box has the spread of a Gaussian of 0.29 times its width.
    hu = seen(ndimage.gaussian_filter(canvas.hu, 0.29 * spacing / CANVAS_STEP_MM))
    noise = ndimage.gaussian_filter(rng.standard_normal(hu.shape, np.float32), (0.55, 0.55, 0))
    hu += noise * rng.uniform(*PROTOCOLS["routine"].noise_hu) / noise.std()
    inside, lumen = (seen(part.astype(np.uint8)) > 0.5 for part in (label > 0, label == 1))
    affine = from_matvec(np.diag(spacing), (low + rng.uniform(-1, 1, 3) * TABLE_MM).round(1))
    scan = np.rint(hu).clip(-1024, 3071).astype(np.int16)
    return Volume(scan, affine), Volume((inside * np.where(lumen, 1, 2)).astype(np.uint8), affine)
