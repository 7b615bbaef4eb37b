"""Any supported scan, as Hounsfield units on a known grid."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..errors import UserError
from .dicom_pixels import read_slices
from .dicom_stack import read_stack
from .grids import SliceStream
from .hounsfield import AIR_HU, require_hounsfield, to_int16
from .itk_files import open_itk
from .nifti import open_nifti
from .source import NIFTI_SUFFIXES, Source, has_suffix, reading
from .volume import Volume


@dataclass(frozen=True, eq=False)
class Scan(Volume):
    """``array`` is int16 Hounsfield units, with nothing below air."""

    regridded: bool = False
    """Unevenly spaced DICOM slices were resampled, so this grid exists in no input file."""


def read_scan(source: Source, *, hu_offset: float = 0) -> Scan:
    """Read a scan in its own voxel order, adding ``hu_offset`` to its values. Raises ``UserError`` to refuse it."""
    if isinstance(hu_offset, bool) or not isinstance(hu_offset, int | float) or not math.isfinite(hu_offset):
        raise UserError(f"--hu_offset must be a number such as -1024, not {hu_offset!r}.")
    with reading(source):
        if not source.is_dicom:
            stream = open_file(source)
            return Scan(_hounsfield(source, stream.shape, stream.slices, hu_offset), stream.affine)
        stack = read_stack(source)
        array = _hounsfield(source, stack.stored_shape, read_slices(source, stack), hu_offset)
        return Scan(stack.to_grid(array), stack.affine, regridded=not stack.is_regular)


def open_file(source: Source) -> SliceStream:
    return open_nifti(source.path) if has_suffix(source.path, NIFTI_SUFFIXES) else open_itk(source.path)


def _hounsfield(source: Source, shape: tuple[int, ...], slices: Iterable[np.ndarray], hu_offset: float) -> np.ndarray:
    array = np.empty(shape, np.int16, order="F")
    for index, values in enumerate(slices):
        array[:, :, index] = to_int16(values, hu_offset)
    require_hounsfield(source.path, array, hu_offset=hu_offset)
    return np.maximum(array, AIR_HU, out=array)
