"""DICOM pixel data, decoded file by file and rescaled frame by frame."""

import re
import tempfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...errors import UserError
from ..quiet import quiet_itk, quiet_pydicom
from ..source import Source, damaged
from .headers import Frame
from .stack import SAME_POSITION_MM, Stack, describe_position

if TYPE_CHECKING:
    from pydicom import Dataset

UNCOMPRESSED = re.compile(r"1\.2\.840\.10008\.1\.2(\.1|\.1\.99|\.2)?")
DECODED = re.compile(r"1\.2\.840\.10008\.1\.2\.(5|4\.(5[017]|70|8[01]|9[01]))")  # RLE, JPEG, JPEG-LS and JPEG 2000
UNDECODED = {r".*\.4\.11[012]": "JPEG XL", r".*\.4\.20[123]": "high-throughput JPEG 2000", r".*\.4\.10\d.*": "MPEG"}
PIXEL_KEYWORDS = ("Rows", "Columns", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation", "PixelData")


def read_slices(source: Source, stack: Stack) -> Iterator[np.ndarray]:
    """The rescaled (X, Y) values at each of the stack's positions."""
    decode = lru_cache(maxsize=2)(_pixels_and_padding)

    def values(frame: Frame) -> np.ndarray:
        pixels, padding = decode(frame.file)
        plane = pixels[frame.index].T
        rescaled = plane * frame.slope + frame.intercept
        if padding:
            rescaled[_at_the_rim((plane >= padding[0]) & (plane <= padding[1]))] = np.nan
        return rescaled

    for first, *copies in stack.frames:
        plane = values(first)
        for copy in copies:
            same_place = np.allclose(copy.position, first.position, rtol=0, atol=2 * SAME_POSITION_MM)
            if not (same_place and np.array_equal(values(copy), plane, equal_nan=True)):
                raise UserError(
                    f"{source.path} has two different slices at {describe_position(first)} ({first.file.name} and "
                    f"{copy.file.name}). Export each phase or reconstruction to a folder of its own."
                )
        yield plane


def _at_the_rim(padded: np.ndarray) -> np.ndarray:
    """Metal saturates at 4095 too, so only what lies outside the field of view counts as padding."""
    from scipy import ndimage

    pieces = ndimage.label(np.pad(padded, 1, constant_values=True))[0]
    return pieces[1:-1, 1:-1] == pieces[0, 0]


def stored_pixels(file: Path) -> np.ndarray:
    """(frames, rows, columns), before any rescale."""
    return _pixels_and_padding(file)[0]


def _pixels_and_padding(file: Path) -> tuple[np.ndarray, list[int]]:
    """With the lowest and highest stored value of the declared padding, if there is any."""
    import pydicom

    syntax = ""
    try:
        with quiet_pydicom():
            dataset = pydicom.dcmread(file, force=True)
            # A file with no meta header is in DICOM's default encoding.
            if not dataset.file_meta.get("TransferSyntaxUID"):
                dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
            syntax = dataset.file_meta.TransferSyntaxUID
            pixels = _without_spare_bits(dataset) if UNCOMPRESSED.fullmatch(syntax) else _decompressed(dataset)
            ends = [dataset.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
            # Scanners write -2000 as 63536, so it is the bits that count.
            padding = np.array([end for end in ends if isinstance(end, int)], int).astype(pixels.dtype).tolist()
            shape = int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns
            return pixels.reshape(shape), padding and [min(padding), max(padding)]
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # neither pydicom nor ITK has one type for a broken file
        if syntax and not (UNCOMPRESSED.fullmatch(syntax) or DECODED.fullmatch(syntax)):
            name = next((name for pattern, name in UNDECODED.items() if re.fullmatch(pattern, syntax)), "a rare method")
            raise UserError(
                f"{file} is compressed with {name}, which cannot be decoded here (transfer syntax {syntax}). "
                "Export it uncompressed, or as lossless JPEG or JPEG 2000."
            ) from error
        raise damaged(file, "DICOM") from error


def _without_spare_bits(dataset: "Dataset") -> np.ndarray:
    """Bits above BitsStored may hold an overlay or lack the sign; pydicom 2 leaves them in."""
    spare = dataset.BitsAllocated - dataset.BitsStored
    return (dataset.pixel_array << spare) >> spare if spare else dataset.pixel_array


def _decompressed(dataset: "Dataset") -> np.ndarray:
    """ITK gets the pixels alone: given the whole file, it would apply one frame's rescale to all."""
    import pydicom
    import SimpleITK as sitk

    bare = pydicom.Dataset()
    for keyword in PIXEL_KEYWORDS:
        bare.add(dataset[keyword])
    bare.SOPClassUID = pydicom.uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    bare.SOPInstanceUID = "1.2"
    bare.SamplesPerPixel = 1
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.NumberOfFrames = int(dataset.get("NumberOfFrames") or 1)
    bare.preamble = bytes(128)
    bare.file_meta = pydicom.dataset.FileMetaDataset()
    bare.file_meta.MediaStorageSOPClassUID = bare.SOPClassUID
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    if pydicom.__version__.startswith("2."):
        bare.is_little_endian, bare.is_implicit_VR = True, False
    with tempfile.TemporaryDirectory() as folder, quiet_itk():
        path = Path(folder, "pixels.dcm")
        bare.save_as(path)
        return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))
