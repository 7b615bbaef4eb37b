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
from .grids import SCANNER, Forms, SliceStream, by, checked_affine, checked_shape, no_orientation, not_greyscale
from .source import damaged, has_suffix
from .volume import Volume

MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}  # metres and microns; an unset unit means millimetres
LAST_FORM_CODE = 5
VOXEL_SIZE_TOLERANCE = 0.01  # relative: some tools round pixdim to two decimals, as 0.625 to 0.63


def open_nifti(path: Path, *, least: int = 2) -> SliceStream:
    with _opened(path) as file:
        header = _parse_header(file.read(nib.Nifti2Header.sizeof_hdr))
        if header.get_data_dtype().kind not in "iuf":
            raise not_greyscale(path)
        shape = checked_shape(path, header.get_data_shape(), least=least)
        forms = _forms(header)
        affine = checked_affine(path, _affine(path, forms), shape)
        _require_one_voxel_size(path, header, affine)
    return SliceStream(shape, affine, _slices(path, header, shape), forms)


def description_of(path: Path) -> str:
    with _opened(path) as file:
        return _parse_header(file.read(nib.Nifti2Header.sizeof_hdr))["descrip"].item().decode(errors="replace")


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


def _mm_per_unit(header: nib.Nifti1Header) -> float:
    return MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) % 8, 1.0)


def _forms(header: nib.Nifti1Header) -> Forms:
    to_mm = np.diag([_mm_per_unit(header)] * 3 + [1])

    def form(affine: np.ndarray | None, code: int) -> tuple[np.ndarray | None, int]:
        if code <= 0 or affine is None:
            return None, 0
        return to_mm @ affine, int(code) if code <= LAST_FORM_CODE else SCANNER

    qform = _qform(header) if header["qform_code"] > 0 else None
    return Forms(form(qform, header["qform_code"]), form(header.get_sform(), header["sform_code"]))


def _affine(path: Path, forms: Forms) -> np.ndarray:
    qform, sform = forms.qform[0], forms.sform[0]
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
    return affine


def _require_one_voxel_size(path: Path, header: nib.Nifti1Header, affine: np.ndarray) -> None:
    """The qform takes its voxel size from pixdim, and so does ITK, even where no qform is set."""
    stated = np.abs(header["pixdim"][1:4]) * _mm_per_unit(header)
    steps = np.linalg.norm(affine[:3, :3], axis=0)
    # For a tilted stack, converters state either the table's step or the distance between the slices' planes.
    distances = 1 / np.linalg.norm(np.linalg.inv(affine[:3, :3]), axis=1)
    agrees = np.isclose(stated, [steps, distances], rtol=VOXEL_SIZE_TOLERANCE, atol=0).any(axis=0)
    is_unset = ~(stated > 0) & (header["qform_code"] <= 0)
    if not (agrees | is_unset).all():
        raise UserError(
            f"{path} gives two voxel sizes: {by(steps)} mm in its sform, and {by(stated)} mm in its qform or pixdim. "
            "Every length and volume depends on which is right. Export it again from DICOM, or correct the wrong one."
        )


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


def write_volume(path: Path, volume: Volume, forms: Forms | None = None, description: str = "") -> None:
    """Write a ``.nii.gz`` whole or not at all. With its scan's ``forms``, a mask overlays that scan in any viewer."""
    array = volume.array.view(np.uint8) if volume.array.dtype == bool else volume.array
    image, forms = nib.Nifti1Image(array, None, dtype=array.dtype), forms or Forms.of(volume.affine)
    image.header.set_qform(volume.affine if forms.qform[0] is None else forms.qform[0], forms.qform[1])
    image.header.set_sform(*forms.sform)
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = description
    with (
        atomic_path(path) as partial,
        partial.open("wb") as file,
        gzip.GzipFile(filename="", mode="wb", compresslevel=1, fileobj=file, mtime=0) as stream,
    ):
        image.to_stream(stream)
