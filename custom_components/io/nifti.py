"""NIfTI in and out. nibabel interprets the header; the voxels are streamed a slice at a time."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import SEEK_END, BufferedIOBase
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.spatialimages import HeaderDataError

from ..errors import UserError
from .atomic import atomic_path
from .grids import SliceStream, checked_affine, checked_shape, no_orientation, not_greyscale
from .source import damaged, has_suffix
from .volume import Volume

MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}  # metres and microns; an unset unit means millimetres
MAX_QFORM_SHEAR = 5e-3  # the cosine between two axes: above rounding in a header, below any gantry tilt


def open_nifti(path: Path) -> SliceStream:
    with _opened(path) as file:
        header = _parse_header(file.read(nib.Nifti2Header.sizeof_hdr))
        if header.get_data_dtype().kind not in "iuf":
            raise not_greyscale(path)
        shape = checked_shape(path, header.get_data_shape())
        affine = checked_affine(path, _affine(path, header), shape)
    return SliceStream(shape, affine, _slices(path, header, shape))


@contextmanager
def _opened(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with gzip.open(path) if has_suffix(path, (".gz",)) else path.open("rb") as file:
            yield file
    except (EOFError, gzip.BadGzipFile, zlib.error, HeaderDataError, KeyError, ValueError, OverflowError) as error:
        raise damaged(path, "NIfTI") from error


def _parse_header(block: bytes) -> nib.Nifti1Header:
    for kind in (nib.Nifti1Header, nib.Nifti2Header):
        if kind.may_contain_header(block):
            # nibabel's checks would quietly turn a missing voxel size into 1 mm.
            return kind(block[: kind.sizeof_hdr], check=False)
    raise HeaderDataError("no NIfTI header")


def _affine(path: Path, header: nib.Nifti1Header) -> np.ndarray:
    sform = header.get_sform() if header["sform_code"] > 0 else None
    qform = _qform(header) if header["qform_code"] > 0 else None
    if sform is not None and qform is not None:
        mirrored = np.linalg.det(sform) * np.linalg.det(qform) < 0
        if mirrored or sform[0, :3] @ qform[0, :3] < 0:
            raise UserError(
                f"{path} has a qform and an sform that disagree on left and right. "
                "Export it again from DICOM, or copy the correct form over the other."
            )
    affine = sform if sform is not None else qform
    if affine is None:
        raise no_orientation(path, "neither qform nor sform is set")
    affine[:3] *= MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) % 8, 1.0)
    return affine


def _qform(header: nib.Nifti1Header) -> np.ndarray | None:
    pixdim = header["pixdim"]
    pixdim[0] = -1 if pixdim[0] < 0 else 1  # the standard reads 0 as 1
    pixdim[1:4] = np.abs(pixdim[1:4])
    try:
        return header.get_qform()
    except ValueError:  # not a rotation, so only the sform can place the scan
        return None


def _slices(path: Path, header: nib.Nifti1Header, shape: tuple[int, int, int]) -> Iterator[np.ndarray]:
    with _opened(path) as file:
        dtype = header.get_data_dtype()
        slope, intercept = header.get_slope_inter()
        file.seek(max(header.get_data_offset(), header.single_vox_offset))
        for _ in range(shape[2]):
            block = file.read(shape[0] * shape[1] * dtype.itemsize)
            stored = np.frombuffer(block, dtype).reshape(shape[:2], order="F")
            yield stored if slope is None or (slope, intercept) == (1, 0) else stored * slope + intercept
        file.seek(0, SEEK_END)  # gzip verifies its checksum only at the end


def write_volume(path: Path, volume: Volume) -> None:
    """Write a ``.nii.gz`` whole or not at all, with the affine in the sform.

    A qform cannot hold shear, and ITK would prefer it to a sheared sform, so it is set only where the two agree.
    """
    array = volume.array.view(np.uint8) if volume.array.dtype == bool else volume.array
    image = nib.Nifti1Image(array, volume.affine, dtype=array.dtype)
    directions = volume.affine[:3, :3] / volume.spacing
    sheared = np.abs(directions.T @ directions - np.eye(3)).max() > MAX_QFORM_SHEAR
    image.set_qform(volume.affine, code="unknown" if sheared else "scanner")
    image.set_sform(volume.affine, code="scanner")
    image.header.set_xyzt_units("mm")
    with (
        atomic_path(path) as partial,
        partial.open("wb") as file,
        gzip.GzipFile(filename="", mode="wb", compresslevel=1, fileobj=file, mtime=0) as stream,
    ):
        image.to_stream(stream)
