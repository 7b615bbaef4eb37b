"""The masks that the label server sends lie on their scans. This needs no server."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from custom_components.errors import UserError
from custom_components.io import read_scan, source_of
from custom_components.workflows.label.masks import viewer_affine, write_like_scan
from tests.io.writers import LPS, make_affine, phantom, write_nifti

TILTED, UPRIGHT = make_affine(tilt=18), make_affine()


def itk_corner(path):
    image = sitk.ReadImage(path)
    return image.TransformIndexToPhysicalPoint(image.GetSize())


@pytest.mark.parametrize("name", ["mask.nii", "mask.nii.gz"])
def test_mask_of_a_tilted_scan_overlays_it_in_nibabel_and_itk(tmp_path, name):
    hu, mask = phantom()
    path = write_nifti(tmp_path / "scan.nii.gz", hu, TILTED, qform=UPRIGHT)
    scan = read_scan(source_of(path))
    write_like_scan(tmp_path / name, mask, scan)
    np.testing.assert_array_equal(nib.load(tmp_path / name).dataobj, mask)
    np.testing.assert_allclose(nib.load(tmp_path / name).affine, TILTED, atol=1e-4)
    assert itk_corner(tmp_path / name) == pytest.approx(itk_corner(path), abs=1e-3)
    assert (LPS @ viewer_affine(path, scan) @ [*hu.shape, 1])[:3] == pytest.approx(itk_corner(path), abs=1e-3)


def test_scan_that_itk_cannot_place_gets_no_mask_from_itk(tmp_path):
    path = write_nifti(tmp_path / "scan.nii.gz", phantom()[0], TILTED)
    with pytest.raises(UserError, match=r"scan\.nii\.gz.*tilt.*Resample"):
        viewer_affine(path, read_scan(source_of(path)))
