"""DICOM pixel data, decoded file by file and rescaled frame by frame."""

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

PIXEL_KEYWORDS = ("Rows", "Columns", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation", "PixelData")


def read_slices(source: Source, stack: Stack) -> Iterator[np.ndarray]:
    """The rescaled (X, Y) values at each of the stack's positions."""
    decode = lru_cache(maxsize=2)(stored_pixels)

    def values(frame: Frame) -> np.ndarray:
        return decode(frame.file)[frame.index].T * frame.slope + frame.intercept

    for first, *copies in stack.frames:
        plane = values(first)
        for copy in copies:
            same_place = np.allclose(copy.position, first.position, rtol=0, atol=2 * SAME_POSITION_MM)
            if not (same_place and np.array_equal(values(copy), plane)):
                raise UserError(
                    f"{source.path} has two different slices at {describe_position(first)} ({first.file.name} and "
                    f"{copy.file.name}). Export each phase or reconstruction to a folder of its own."
                )
        yield plane


def stored_pixels(file: Path) -> np.ndarray:
    """(frames, rows, columns), before any rescale."""
    import pydicom

    try:
        with quiet_pydicom():
            dataset = pydicom.dcmread(file, force=True)
            # A file with no meta header is in DICOM's default encoding.
            if not dataset.file_meta.get("TransferSyntaxUID"):
                dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
            is_compressed = dataset.file_meta.TransferSyntaxUID.is_compressed
            pixels = _decompressed(dataset) if is_compressed else _without_spare_bits(dataset)
            return pixels.reshape(int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # neither pydicom nor ITK has one type for a broken file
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
