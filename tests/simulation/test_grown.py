"""Aneurysms grown in a given aorta, here that of a phantom whose every part has a known density."""

import numpy as np
import pytest
from scipy import ndimage

from custom_components.errors import UserError
from custom_components.io import Volume, write_volume
from custom_components.simulation.grown import grow_case
from custom_components.simulation.grown.disease import Disease
from custom_components.simulation.grown.growth import grow
from custom_components.simulation.grown.patient import Patient
from custom_components.simulation.grown.vessel import Vessel, find_vessels
from tests.toys import AORTA, cli, read, refusal, succeeds, voxels

AFFINE = np.diag([1.5, 1.5, 2.5, 1])
X, Y, Z = np.indices((100, 100, 70)) * np.diag(AFFINE)[:3, None, None, None]
AORTA_MASK = np.hypot(X - 75, Y - 60) < 10
SPINE, NEIGHBOUR = np.hypot(X - 75, Y - 29) < 18, np.hypot(X - 75, Y - 80) < 5
BLOOD_HU, NOISE_HU, NEIGHBOUR_HU = 300, 12, -400


def phantom():
    hu = np.select([AORTA_MASK, SPINE, NEIGHBOUR], [BLOOD_HU, 700, NEIGHBOUR_HU], -90.0)
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=hu.shape), (0.55, 0.55, 0.25))
    hu = ndimage.gaussian_filter(hu, (0.5, 0.5, 0)) + NOISE_HU * noise / noise.std()
    return Volume(hu.astype(np.int16), AFFINE), Volume(AORTA_MASK.astype(np.uint8), AFFINE)


def with_sac(content):
    """A sac of 44 mm, grown forwards."""
    patient = Patient.of(*phantom(), view_mm=200)
    vessel = find_vessels(patient)[0]
    extent = np.sin(np.linspace(0, np.pi, len(vessel.slices)), dtype=np.float32) ** 2
    angles, offset = np.linspace(0, 2 * np.pi, 48, endpoint=False), 12 * extent[:, None]
    radii = offset * np.sin(angles) + np.sqrt((10 + offset) ** 2 - (offset * np.cos(angles)) ** 2)
    disease = Disease(vessel, Vessel(vessel.slices, vessel.centres, radii), extent, content)
    grow(np.random.default_rng(1), patient, disease)
    return patient


def test_sac_has_the_size_asked_for_and_pushes_its_neighbour_aside():
    patient = with_sac("thrombus")
    outer, hu = patient.outer[..., 35] > 0.5, patient.hu[..., 35]
    assert 2 * np.sqrt(outer.sum() * 1.5**2 / np.pi) == pytest.approx(44, abs=1)
    neighbour = hu < NEIGHBOUR_HU / 2 - 45
    assert neighbour.sum() > 0.5 * NEIGHBOUR[..., 35].sum() and not (neighbour & outer).any()
    assert 1.5 * np.argwhere(neighbour)[:, 1].mean() > 94
    assert np.mean((hu > 400)[SPINE[..., 35]]) > 0.9


def test_thrombus_is_soft_tissue_with_the_scans_own_noise():
    patient = with_sac("thrombus")
    core = ndimage.binary_erosion((patient.outer > 0.99) & (patient.lumen < 0.01), iterations=2)
    assert 15 < patient.hu[core].mean() < 75
    assert patient.hu[core].std() == pytest.approx(NOISE_HU, rel=0.35)
    assert np.median(patient.hu[patient.lumen > 0.99]) == pytest.approx(BLOOD_HU, rel=0.2)


@pytest.mark.parametrize(("content", "channels"), [("open", 1), ("graft", 2), ("occluded", 0)])
def test_sac_has_its_channels(content, channels):
    assert ndimage.label(with_sac(content).lumen[..., 28] > 0.8)[1] == channels


def test_cases_vary_and_their_labels_fit_their_scans():
    scan, mask = phantom()
    widths = []
    for seed in range(12):
        image, label = grow_case(scan, mask, seed)
        assert ndimage.label(label.array)[1] == 1
        assert np.percentile(image.array[ndimage.binary_erosion(label.array > 0)], 1) > -60  # no fat or neighbour
        widths.append(2 * np.sqrt((label.array > 0).sum((0, 1)).max() * label.spacing[:2].prod() / np.pi))
    assert min(widths) < 25 and max(widths) > 45
    np.testing.assert_array_equal(grow_case(scan, mask, 11)[0].array, image.array)


def test_mask_with_no_aorta_is_refused():
    scan, mask = phantom()
    with pytest.raises(UserError, match="under 40 mm"):
        grow_case(scan, Volume(mask.array * (Z < 20), AFFINE), 0)


def test_command_grows_in_the_users_scans(tmp_path):
    scan, mask = phantom()
    write_volume(tmp_path / "scans/a.nii.gz", scan)
    write_volume(tmp_path / "masks/a.nii.gz", mask)
    words = cli("simulate", AORTA, "data", "--cases", 1, "--backgrounds", "scans", "--masks", "masks")
    succeeds(words, tmp_path)
    np.testing.assert_array_equal(
        voxels(tmp_path / "data/labelsTr/sim0_000.nii.gz"), grow_case(scan, mask, (0, 0))[1].array
    )
    assert "grown in" in read(tmp_path / "data/simulation.json")["cases"]["sim0_000"]
    write_volume(tmp_path / "scans/b.nii.gz", scan)
    assert "no mask named b" in refusal(words, tmp_path)
