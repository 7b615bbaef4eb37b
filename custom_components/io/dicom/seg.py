"""A mask as a DICOM Segmentation on the slices that it was made from."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ... import __version__
from ...errors import UserError
from ..atomic import atomic_path
from ..grids import onto_grid
from ..quiet import quiet_highdicom, quiet_pydicom
from ..source import Source, reading
from ..volume import Volume
from .headers import Frame
from .stack import read_stack

if TYPE_CHECKING:
    from highdicom.seg import SegmentDescription
    from pydicom import Dataset

SOFTWARE = "aneurysm-bundles"
MAX_NAME_LENGTH = 64  # DICOM's long string
# SNOMED CT: each label's category, then its type.
_ALTERED, _ANATOMY = ("49755003", "Morphologically Abnormal Structure"), ("123037004", "Anatomical Structure")
_TISSUE = ("85756007", "Tissue")
CODES = {
    "aneurysm": (_ALTERED, ("85659009", "Aneurysm")),
    "lumen": (_ANATOMY, ("91747007", "Lumen of blood vessel")),
    "thrombus": (_ALTERED, ("396339007", "Thrombus")),
}
# DICOM lets these be empty but not absent, and anonymisers remove them.
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
SHARED_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")


def write_dicom_seg(path: Path, mask: Volume, source: Source, *, labels: Mapping[int, str], algorithm: str) -> None:
    """Write ``mask``, which is on the grid of ``read_scan(source)``, as one BINARY segment a label.

    Like any DICOM object, the file carries the patient and study of its series.
    """
    try:
        import highdicom as hd
    except ImportError as error:
        raise UserError("DICOM SEG needs highdicom. Install it: pip install 'aneurysm-bundles[dicom-seg]'") from error
    if not source.is_dicom:
        raise UserError(f"{source.path} is not DICOM, and a DICOM SEG must refer to a series. Use the NIfTI mask.")
    with reading(source), quiet_pydicom():
        stack = read_stack(source)
        grid = Volume(np.broadcast_to(np.uint8(0), stack.shape), stack.affine)
        frames = [copies[0] for copies in stack.frames]
        planes = stack.to_slices(onto_grid(path, mask, grid).array).T
        images = _source_images(frames)
    if len(images) < len(frames):
        if len(images) > 1 or len(frames) != images[0].NumberOfFrames:
            raise UserError(
                f"{source.path} spreads or repeats its frames over multi-frame files, so no DICOM SEG can be written "
                "for it. Use the NIfTI mask, or export the series as single slices."
            )
        planes = planes[np.argsort([frame.index for frame in frames])]
    numbers = np.zeros(256, np.uint8)  # segments must be numbered from 1 with no gaps
    numbers[sorted(labels)] = np.arange(1, len(labels) + 1)
    planes = np.ascontiguousarray(numbers[planes])

    with atomic_path(path) as partial, quiet_highdicom():
        try:
            hd.seg.Segmentation(
                source_images=images,
                pixel_array=planes,
                segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
                segment_descriptions=[_segment(int(numbers[key]), labels[key], algorithm) for key in sorted(labels)],
                series_instance_uid=hd.UID(),
                omit_empty_frames=bool(planes.any()),
                series_number=9001,
                sop_instance_uid=hd.UID(),
                instance_number=1,
                manufacturer=SOFTWARE,
                manufacturer_model_name=SOFTWARE,
                software_versions=__version__,
                device_serial_number="0",
                series_description="Aneurysm segmentation, for research only",
            ).save_as(partial)
        except (ValueError, TypeError, AttributeError, KeyError) as error:  # its text may quote the patient's header
            raise UserError(
                f"{source.path} has headers from which no valid DICOM SEG can be made. Use the NIfTI mask."
            ) from error
        if not np.array_equal(_read_back(partial, images, len(planes)), planes):
            raise UserError(f"{path} did not read back as the mask, so it was not kept. Use the NIfTI mask.")


def _source_images(frames: list[Frame]) -> list["Dataset"]:
    """The series' headers in slice order, with what an anonymiser removed filled in."""
    import pydicom
    from pydicom.uid import CTImageStorage, generate_uid

    by_file = {frame.file: frame for frame in frames}
    images: list[Dataset] = [pydicom.dcmread(file, stop_before_pixels=True, force=True) for file in by_file]
    shared = {keyword: images[0].get(keyword) or generate_uid() for keyword in SHARED_UIDS}
    has_own_uids = len({image.get("SOPInstanceUID") for image in images} - {None, ""}) == len(images)
    for image in images:
        for keyword, value in (shared | {keyword: "" for keyword in MAY_BE_EMPTY if keyword not in image}).items():
            setattr(image, keyword, value)
        image.SOPClassUID = image.get("SOPClassUID") or CTImageStorage
        if not has_own_uids:
            image.SOPInstanceUID = generate_uid()
        if "ImageOrientationPatient" in image:  # highdicom wants these equal to the last digit
            image.ImageOrientationPatient = images[0].ImageOrientationPatient
            image.PixelSpacing = images[0].PixelSpacing
            image.SliceThickness = image.get("SliceThickness") or _step_mm(frames[0], frames[1])
    return images


def _step_mm(one: Frame, other: Frame) -> float:
    return round(float(np.linalg.norm(np.subtract(one.position, other.position))), 4)


def _segment(number: int, name: str, algorithm: str) -> "SegmentDescription":
    import highdicom as hd
    from pydicom.sr.coding import Code

    category, kind = (Code(value, "SCT", meaning) for value, meaning in CODES.get(name, (_TISSUE, _TISSUE)))
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=name,
        segmented_property_category=category,
        segmented_property_type=kind,
        algorithm_type=hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            name=algorithm[:MAX_NAME_LENGTH],
            family=Code("123110", "DCM", "Artificial Intelligence"),
            version=__version__,
        ),
    )


def _read_back(path: Path, images: list["Dataset"], count: int) -> np.ndarray:
    import highdicom as hd

    written = hd.seg.segread(path)
    uids = [image.SOPInstanceUID for image in images]
    if len(images) == count:
        return written.get_pixels_by_source_instance(uids, combine_segments=True, assert_missing_frames_are_empty=True)
    return written.get_pixels_by_source_frame(
        uids[0], list(range(1, count + 1)), combine_segments=True, assert_missing_frames_are_empty=True
    )
