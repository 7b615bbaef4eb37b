"""What the DICOM objects that we write have in common. Like any, they carry the patient and study of their series."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import __version__
from ...errors import UserError
from ..atomic import atomic_path
from ..digests import bytes_digest
from ..quiet import quiet_highdicom, quiet_pydicom
from ..source import Source, reading
from .archives import on_disk
from .headers import Frame
from .stack import Stack, read_stack

if TYPE_CHECKING:
    from pydicom import Dataset

SOFTWARE = "aneurysm-bundles"
MAX_NAME_LENGTH = 64  # DICOM's long string
# DICOM lets these be empty but not absent, and anonymisers remove them.
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
SHARED_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")


def series_of(source: Source, kind: str) -> tuple[Stack, list["Dataset"]]:
    """Its slices' places, and their headers in slice order."""
    if not source.is_dicom:
        raise UserError(f"{source.path} is not DICOM, and a DICOM {kind} must refer to a series. Use the NIfTI mask.")
    with reading(source), on_disk(source) as unpacked, quiet_pydicom():
        stack = read_stack(unpacked)
        return stack, _source_images([copies[0] for copies in stack.frames])


@contextmanager
def writing(path: Path, source: Source, kind: str) -> Iterator[Path]:
    with atomic_path(path) as partial, quiet_highdicom():
        try:
            yield partial
        except (ValueError, TypeError, AttributeError, KeyError) as error:  # its text may quote the patient's header
            raise UserError(
                f"{source.path} has headers from which no valid DICOM {kind} can be made. Run it without that flag."
            ) from error


def new_series(number: int, description: str) -> dict[str, Any]:
    """The arguments that every constructor of highdicom takes."""
    from pydicom.uid import generate_uid

    return {
        "series_instance_uid": generate_uid(),
        "series_number": number,
        "sop_instance_uid": generate_uid(),
        "instance_number": 1,
        "manufacturer": SOFTWARE,
        "manufacturer_model_name": SOFTWARE,
        "software_versions": __version__,
        "device_serial_number": "0",
        "series_description": f"{description}, for research only",
        "specific_character_set": "ISO_IR 192",  # UTF-8, as labels and warnings may be in any script
    }


def _source_images(frames: list[Frame]) -> list["Dataset"]:
    """With what an anonymiser removed filled in."""
    import pydicom
    from pydicom.uid import CTImageStorage, generate_uid

    by_file = {frame.file: frame for frame in frames}

    @cache
    def content() -> list[str]:
        return [bytes_digest(file).hex() for file in by_file]

    def stand_in(name: str) -> str:
        """The same UID each time, so that a SEG and an SR of one series share their study."""
        return generate_uid(entropy_srcs=[name, *content()])

    images: list[Dataset] = [pydicom.dcmread(file, stop_before_pixels=True, force=True) for file in by_file]
    shared = {keyword: images[0].get(keyword) or stand_in(keyword) for keyword in SHARED_UIDS}
    has_own_uids = len({image.get("SOPInstanceUID") for image in images} - {None, ""}) == len(images)
    for index, image in enumerate(images):
        for keyword, value in (shared | {keyword: "" for keyword in MAY_BE_EMPTY if keyword not in image}).items():
            setattr(image, keyword, value)
        image.SOPClassUID = image.get("SOPClassUID") or CTImageStorage
        if not has_own_uids:
            image.SOPInstanceUID = stand_in(f"image {index}")
        if "ImageOrientationPatient" in image:  # highdicom wants these equal to the last digit
            image.ImageOrientationPatient = images[0].ImageOrientationPatient
            image.PixelSpacing = images[0].PixelSpacing
            image.SliceThickness = image.get("SliceThickness") or _step_mm(frames[0], frames[1])
    return images


def _step_mm(one: Frame, other: Frame) -> float:
    return round(float(np.linalg.norm(np.subtract(one.position, other.position))), 4)
