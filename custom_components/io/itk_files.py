"""NRRD and MetaImage. SimpleITK reads them; the text header supplies what it ignores or would guess."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..errors import UserError
from .grids import LPS_TO_RAS, SliceStream, checked_affine, checked_shape, no_orientation, not_greyscale
from .quiet import quiet_itk
from .source import NRRD_SUFFIXES, damaged, has_suffix

if TYPE_CHECKING:
    import SimpleITK as sitk

MAX_HEADER_BYTES = 2**20
ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS
MM_PER_UNIT = {"m": 1000.0, "cm": 10.0, "um": 0.001, "µm": 0.001, "micron": 0.001, "microns": 0.001}
ANATOMICAL_SPACE = re.compile(r"(right.anterior.superior|left.(anterior|posterior).superior|ras|las|lps)(.time|t)?")


def text_header(path: Path) -> dict[str, str]:
    """The header's fields, by their names in lower case without spaces."""
    separator = ":" if has_suffix(path, NRRD_SUFFIXES) else "="
    lines = (line.decode(errors="replace").partition(separator) for line in _header_bytes(path).splitlines())
    return {key.replace(" ", "").lower(): value.removeprefix("=").strip() for key, _, value in lines}


def _header_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(MAX_HEADER_BYTES)
    end = re.search(rb"\n\r?\n" if has_suffix(path, NRRD_SUFFIXES) else rb"ElementDataFile.*\n", start)
    return start[: end.end()] if end else start


def data_files(path: Path) -> tuple[Path, ...]:
    """The files that hold the voxels of a detached header."""
    fields = text_header(path)
    name = fields.get("elementdatafile") or fields.get("datafile") or "LOCAL"
    if name.upper() == "LOCAL":
        return ()
    if name.startswith("LIST") or re.search(r"%\d*d\S*\s+\d", name):
        raise UserError(f"{path} spreads its voxels over a list of files. Save it as one .mha, .nrrd or .nii.gz file.")
    return (path.parent / name,)


def open_itk(path: Path, *, layered: bool = False, least: int = 2) -> SliceStream:
    """With ``layered``, slices are (layer, X, Y), as Slicer's segmentations need. No side may be under ``least``."""
    import SimpleITK as sitk

    if re.search("[\ud800-\udfff]", str(path)):  # SimpleITK would abort the whole process
        raise UserError(f"{path} has a path that is not valid UTF-8. Rename its file or folder.")
    fields = text_header(path)
    for file in data_files(path):
        file.stat()  # so that a missing .raw is named
    is_nrrd = has_suffix(path, NRRD_SUFFIXES)
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if is_nrrd else "MetaImageIO")
    try:
        sizes = [int(size) for size in fields["sizes" if is_nrrd else "dimsize"].split()]
        # From the text, because ITK's NRRD reader cannot report a size that it could not allocate.
        checked_shape(path, sorted(sizes, reverse=True)[:3] if len(sizes) > 3 else sizes, least=least)
        slope = float(fields.get("elementtointensityfunctionslope", 1))
        intercept = float(fields.get("elementtointensityfunctionoffset", 0))
        reader.SetFileName(str(path))
        with quiet_itk():
            reader.ReadImageInformation()
    except (KeyError, ValueError, RuntimeError) as error:
        raise _damaged(path) from error
    if reader.GetNumberOfComponents() > 1 and not layered:
        raise not_greyscale(path)
    shape = checked_shape(path, reader.GetSize(), least=least)
    _require_geometry(path, fields, is_nrrd=is_nrrd)
    affine = checked_affine(path, _affine(reader, fields), shape)
    slices = _slices(path, reader, shape, layered=layered)
    return SliceStream(
        shape, affine, slices if (slope, intercept) == (1, 0) else (s * slope + intercept for s in slices)
    )


def _require_geometry(path: Path, fields: dict[str, str], *, is_nrrd: bool) -> None:
    if is_nrrd:
        # ITK writes (X, Y, Z, 1) in LPS, but cannot name a space with four axes.
        anatomical = ANATOMICAL_SPACE.fullmatch(fields.get("space", "").lower()) or fields.get("spacedimension") == "4"
        if not anatomical or "spacedirections" not in fields:
            raise no_orientation(path, "its header lacks an anatomical space or its directions")
    elif not fields.keys() & {"elementspacing", "elementsize"}:
        raise UserError(f"{path} does not give its voxel size. Add ElementSpacing to its header, or export it again.")


def _affine(reader: "sitk.ImageFileReader", fields: dict[str, str]) -> np.ndarray:
    directions = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1))
    affine = np.eye(4)
    affine[:3, :3] = directions[:3, :3] * reader.GetSpacing()[:3]
    affine[:3, 3] = reader.GetOrigin()[:3]
    units = re.findall(r"\w+", fields.get("spaceunits") or fields.get("distanceunits") or "")[:3] or ["mm"]
    affine[:3] *= np.array([[MM_PER_UNIT.get(unit.lower(), 1.0)] for unit in units])
    return LPS_TO_RAS @ affine


def _slices(
    path: Path, reader: "sitk.ImageFileReader", shape: tuple[int, int, int], *, layered: bool
) -> Iterator[np.ndarray]:
    import SimpleITK as sitk

    try:
        _verify_checksum(path)
        with quiet_itk():
            image = reader.Execute()
    except (RuntimeError, zlib.error) as error:
        raise _damaged(path) from error
    for plane in sitk.GetArrayViewFromImage(image).reshape(*shape[::-1], -1):
        layers = plane.copy().T  # the view dies with ``image``
        yield layers if layered else layers[0]


def _verify_checksum(path: Path) -> None:
    """ITK stops inflating once it has enough bytes, and returns those of a corrupted stream as voxels."""
    fields = text_header(path)
    is_compressed = fields.get("compresseddata", "").lower() == "true" or fields.get("encoding") in ("gz", "gzip")
    if not is_compressed or fields.keys() & {"lineskip", "headersize"}:
        return
    inflater = zlib.decompressobj(ZLIB_OR_GZIP)
    detached = data_files(path)
    with (detached[0] if detached else path).open("rb") as file:
        file.seek(0 if detached else len(_header_bytes(path)))
        while not inflater.eof and (block := file.read(2**16)):
            inflater.decompress(block)
    if not inflater.eof:
        raise _damaged(path)


def _damaged(path: Path) -> UserError:
    return damaged(path, "NRRD" if has_suffix(path, NRRD_SUFFIXES) else "MetaImage")
