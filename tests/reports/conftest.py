"""One small, lopsided case of each bundle, stored in an awkward voxel order."""

from dataclasses import replace

import pytest

from custom_components.errors import Notice
from custom_components.io.volume import Volume
from tests.morphometry.shapes import angiogram, axes, ellipsoid, rod, union, voxelise
from tests.toys import AORTA, HEAD, TASKS

MODEL = {"Model": "a test <b>model</b>", "Trained on": "3 simulated scans"}


@pytest.fixture(scope="session")
def aorta():
    """The thrombus lies to the patient's right and front of the lumen, and near its top."""
    lumen = rod((0, 0, 0), (0, 0, 80), 9)
    matrix = axes((-1.2, 1.2, -2), (5, -4, 10))[:, [2, 0, 1]]
    mask = voxelise(matrix, (-30, -30, -4), (40, 40, 84), lumen, ellipsoid((9, 9, 52), 22))
    scan = Volume(angiogram(mask, lumen), mask.affine)
    return replace(
        TASKS[AORTA].describe("aorta", mask, scan, model=MODEL),
        finding="a sac",
        warnings=[Notice("test", "A <i>warning</i>.")],
    )


@pytest.fixture(scope="session")
def lesions():
    tube, balls = rod((-40, 0, 0), (40, 0, 0), 2), union(ellipsoid((8, 0, 5), 4), ellipsoid((-8, 3.5, 0), 2.5))
    mask = voxelise(axes((-0.7, -0.7, 0.9)), (-20, -10, -10), (20, 12, 14), lambda p: balls(p) & ~tube(p))
    scan = Volume(angiogram(mask, union(tube, balls)), mask.affine)
    return replace(TASKS[HEAD].describe("head", mask, scan, model=MODEL), finding="2 aneurysms", warnings=[])
