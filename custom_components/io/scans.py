"""Any supported scan, as Hounsfield units on a known grid."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import Notice, UserError
from .dicom.archives import on_disk
from .dicom.pixels import read_slices
from .dicom.stack import Stack, read_stack
from .grids import Forms, SliceStream
from .hounsfield import AIR_HU, needs_offset, to_int16
from .itk_files import open_itk
from .nifti import open_nifti
from .source import NIFTI_SUFFIXES, Source, has_suffix, reading
from .volume import Volume


@dataclass(frozen=True, eq=False)
class Scan(Volume):
    """``array`` is int16 Hounsfield units, with nothing below air."""

    hu_offset: float = 0
    """What was added to the stored values."""
    forms: Forms | None = None
    """Of a NIfTI file."""
    stack: Stack | None = None
    """Of a DICOM series."""
    warnings: tuple[Notice, ...] = ()
    """What its header says that limits a result."""

    @property
    def regridded(self) -> bool:
        """Unevenly spaced DICOM slices were resampled, so this grid exists in no input file."""
        return self.stack is not None and not self.stack.is_regular


def read_scan(source: Source, *, hu_offset: float = 0) -> Scan:
    """Read a scan in its own voxel order, adding ``hu_offset`` if it needs that. ``UserError`` refuses it."""
    if isinstance(hu_offset, bool) or not isinstance(hu_offset, int | float) or not math.isfinite(hu_offset):
        raise UserError(f"--hu_offset must be a number such as -1024, not {hu_offset!r}.")
    with reading(source), on_disk(source) as unpacked:
        if not source.is_dicom:
            stream = open_file(source.path)
            if (array := _hounsfield(source, stream.shape, stream.slices, hu_offset)) is not None:
                return Scan(array, stream.affine, hu_offset, stream.forms)
        else:
            stack = read_stack(unpacked)
            if (array := _hounsfield(source, stack.stored_shape, read_slices(source, stack), hu_offset)) is not None:
                return Scan(stack.to_grid(array), stack.affine, hu_offset, stack=stack, warnings=source.warnings)
    return read_scan(source)


def open_file(path: Path, *, layered: bool = False, least: int = 2) -> SliceStream:
    if has_suffix(path, NIFTI_SUFFIXES):
        return open_nifti(path, least=least)
    return open_itk(path, layered=layered, least=least)


def _hounsfield(
    source: Source, shape: tuple[int, ...], slices: Iterable[np.ndarray], hu_offset: float
) -> np.ndarray | None:
    """None if the offset is not for this scan."""
    array = np.empty(shape, np.int16, order="F")
    for index, values in enumerate(slices):
        array[:, :, index] = to_int16(values, hu_offset)
    return np.maximum(array, AIR_HU, out=array) if needs_offset(source.path, array, hu_offset=hu_offset) else None
