"""A NIfTI header gives the voxel size twice."""

import nibabel as nib
import numpy as np
import pytest

from custom_components.errors import UserError
from custom_components.io import Volume, read_mask, source_of, write_volume

from .checks import HU, LABELS, MASK, assert_is_phantom, read, refusal
from .writers import make_affine

SIZE = (0.625, 0.8, 1.5)


def write(path, array, sform, pixdim, qform_code):
    image = nib.Nifti1Image(array, None)
    image.header.set_qform(make_affine(SIZE), qform_code)
    image.header.set_sform(sform, 1)
    image.header["pixdim"][1:4] = pixdim
    nib.save(image, path)
    return path


@pytest.mark.parametrize("qform_code", [0, 1])
@pytest.mark.parametrize("tilt", [0, 20])
def test_two_voxel_sizes_are_refused_showing_both(tmp_path, qform_code, tilt):
    sform = make_affine((0.625, 0.8, 2), tilt=tilt)
    refusal(write(tmp_path / "a.nii", HU, sform, SIZE, qform_code), "0.625×0.8×2 mm .* 0.625×0.8×1.5 mm")
    with pytest.raises(UserError, match="two voxel sizes"):
        read_mask(source_of(write(tmp_path / "b.nii", MASK, sform, SIZE, qform_code)), labels=LABELS)


@pytest.mark.parametrize(
    ("tilt", "pixdim", "qform_code"),
    [(0, (0.63, 0.8, 1.5), 1), (0, (0, 0, 0), 0), (25, SIZE, 1), (25, (0.625, 0.8, 1.5 * np.cos(np.radians(25))), 1)],
)
def test_rounded_unset_and_tilted_sizes_are_read(tmp_path, tilt, pixdim, qform_code):
    affine = make_affine(SIZE, tilt=tilt)
    scan = read(write(tmp_path / "a.nii", HU, affine, pixdim, qform_code))
    assert_is_phantom(scan, affine)
    for forms in (scan.forms, None):
        write_volume(tmp_path / "b.nii.gz", Volume(MASK, scan.affine), forms)
        np.testing.assert_allclose(read_mask(source_of(tmp_path / "b.nii.gz"), labels=LABELS).affine, affine, atol=1e-4)
