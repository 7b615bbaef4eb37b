"""Masks that lie on their scan in the viewer. MONAI Label's own writer drops a tilt, and the scan's qform."""

import gzip
from pathlib import Path

import numpy as np

from ...errors import UserError
from ...io import Scan, Volume, write_bytes
from ...io.grids import LPS_TO_RAS
from ...io.nifti import write_volume
from ...io.quiet import quiet_itk


def write_like_scan(path: Path, mask: np.ndarray, scan: Scan) -> None:
    """A ``.nii`` or ``.nii.gz`` with the scan's own qform and sform, so that every viewer places the two alike."""
    write_volume(path, Volume(mask, scan.affine), scan.forms)
    if path.suffix.lower() != ".gz":
        write_bytes(path, gzip.decompress(path.read_bytes()))


def viewer_affine(path: Path, scan: Scan) -> np.ndarray:
    """Where ITK, and so Slicer, places the scan in ``path``. It shows a tilted NIfTI file as an upright stack."""
    import SimpleITK as sitk

    if scan.forms is None:  # the other formats have one placement
        return scan.affine
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        with quiet_itk():
            reader.ReadImageInformation()
    except RuntimeError as error:
        raise UserError(
            f"ITK cannot place {path}, as happens with a tilted scan that has no qform, so this mask would not lie on "
            "it. Resample the scan to a grid without tilt, or ask for the mask as .nii.gz."
        ) from error
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1))[:3, :3] * reader.GetSpacing()[:3]
    affine[:3, 3] = reader.GetOrigin()[:3]
    return LPS_TO_RAS @ affine
