import numpy as np
import pytest

from custom_components.anatomy.plausibility import is_enhanced, why_no_aorta
from custom_components.io import Volume

AFFINE = np.diag([2, 2, 2, 1.0])
X, Y, Z = 2.0 * np.indices((70, 70, 130))
RADIUS = np.hypot(X - 70, Y - 70)
BALL = np.hypot(RADIUS, Z - 130)


def volumes(mask, hu=300, slices=slice(None)):
    return Volume(mask[..., slices].astype(np.uint8), AFFINE), Volume(np.where(mask, hu, 0)[..., slices], AFFINE)


@pytest.mark.parametrize(
    ("mask", "hu", "reason"),
    [
        (BALL < 43, 300, "runs for only 86"),
        ((RADIUS < 30) & (np.abs(Z - 130) < 70), 300, "wide nearly throughout"),
        (RADIUS < 14, np.where(Y > 78, -900, 300), "gas"),
    ],
    ids=["stomach", "wide colon", "narrow colon"],
)
def test_other_organ_is_no_aorta(mask, hu, reason):
    assert reason in why_no_aorta(*volumes(mask, hu))


@pytest.mark.parametrize("slices", [slice(None), slice(45, 85), slice(60, 130)], ids=["whole", "sac alone", "cut sac"])
def test_aorta_with_a_large_sac_passes_however_it_is_scanned(slices):
    assert why_no_aorta(*volumes((RADIUS < 11) | (BALL < 45), slices=slices)) is None


@pytest.mark.parametrize(("hu", "expected"), [(45, False), (120, True), (np.where(Z > 200, 370, 45), True)])
def test_contrast_is_judged_inside_the_aorta(hu, expected):
    mask, scan = volumes(RADIUS < 11, hu)
    scan.array[RADIUS > 40] = 400  # oral contrast
    assert is_enhanced(mask, scan) == expected
