"""What one DICOM file says about itself and where its frames lie."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..digests import opaque_key
from ..quiet import quiet_pydicom
from ..source import DICOM_SUFFIXES, has_suffix
from .spectral import spectral_kind
from .tags import groups_of_frames, lookup, text
from .timing import Timing, timing_of

if TYPE_CHECKING:
    from pydicom import Dataset

CT_STORAGE = re.compile(r"1\.2\.840\.10008\.5\.1\.4\.1\.1\.2(\.[12])?")  # classic, enhanced and legacy converted
LABEL_MODALITIES = ("SEG", "RTSTRUCT")
PROJECTION = re.compile(r"(?<![A-Z])(MIP|MINIP|MAXIP|VRT|PROJECTION)(?![A-Z])")
REFORMAT = re.compile(r"DERIVED|MPR|REFORMAT")
HOUNSFIELD = re.compile(r"|US|HU.*|HOUNSFIELD.*|HOUNDSFIELD.*")  # US is "unspecified", which converters write for HU
RESCALE = "PixelValueTransformationSequence"
REFERRING = ("ReferencedSeries", "ReferencedFrameOfReference", "SourceImage", "SourceInstance")
REFERENCES = ("ReferencedSOPInstanceUID", "SeriesInstanceUID")
PLACEHOLDER_PATIENT = re.compile(r"|anon[a-z]*|unknown|none|null|n/?a|removed|de-?identified|patient|id|0+|x+|\W+")
# Anonymisers blank the series UID, so these must tell two series apart in its place.
SERIES_TRAITS = ("SeriesDescription", "SeriesTime", "ConvolutionKernel", "PixelSpacing", "Rows", "Columns")


@dataclass(frozen=True)
class Frame:
    """One slice. Coordinates are DICOM's: LPS millimetres."""

    file: Path
    index: int
    size: tuple[int, int]  # (X, Y): columns, then rows
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    spacing: tuple[float, ...]  # (X, Y)
    thickness: float
    slope: float
    intercept: float
    timing: Timing

    @property
    def normal(self) -> np.ndarray:
        return np.cross(self.orientation[:3], self.orientation[3:])


@dataclass(frozen=True)
class Header:
    """Identifiers are kept only as hashes, which are empty where the file has none."""

    file: Path
    patient: str = ""
    study: str = ""
    series: str = ""
    has_series_uid: bool = False
    series_number: int | None = None
    is_ct: bool = True
    is_picture: bool = False  # a scout or a screen capture
    is_damaged: bool = False
    frames: tuple[Frame, ...] = ()
    traits: str = ""  # ``series`` without the UIDs
    uids: frozenset[str] = frozenset()
    refers_to: frozenset[str] = frozenset()
    frame_of_reference: str = ""
    label_kind: str = ""  # SEG or RTSTRUCT
    unusable: str = ""  # why its values are no CT slice's
    spectral: str = ""  # the kind of spectral image
    is_derived: bool = False  # computed from other images, and not from the raw data


def read_header(file: Path) -> Header | None:
    """``None`` for a file that is no DICOM image or label. Never raises: a broken file is marked damaged."""
    try:
        if not may_be_dicom(file):
            return None
        import pydicom

        with quiet_pydicom():
            return _header(file, pydicom.dcmread(file, stop_before_pixels=True, force=True))
    except Exception:  # pydicom has no one type for a broken file
        return Header(file, is_damaged=True)


def may_be_dicom(file: Path) -> bool:
    if has_suffix(file, DICOM_SUFFIXES):
        return True
    try:
        if not file.is_file():
            return False
        with file.open("rb") as stream:
            start = stream.read(132)
    except OSError:
        return False
    return starts_as_dicom(file, start)


def starts_as_dicom(file: Path, start: bytes) -> bool:
    # Old archives omit the preamble, and begin with an early element of group 2 or 8. So may a .raw file, by chance.
    lacks_preamble = not file.suffix[1:].isalpha() and re.match(rb"[\x02\x08]\x00[\x00-\x16]\x00", start) is not None
    return start[128:] == b"DICM" or lacks_preamble


def _header(file: Path, dataset: "Dataset") -> Header | None:
    sop_class = str(dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or "")
    modality = text(dataset, "Modality").upper()
    is_ct_storage = CT_STORAGE.fullmatch(sop_class) is not None
    if modality in LABEL_MODALITIES:
        return Header(file, label_kind=modality, refers_to=_references(dataset), frame_of_reference=_frame(dataset))
    if "BitsAllocated" not in dataset:
        # A report or a DICOMDIR has no image, and neither has a slice that was cut short.
        is_whole = not is_ct_storage and (
            "SOPInstanceUID" in dataset or "DirectoryRecordSequence" in dataset or modality
        )
        return None if is_whole else Header(file, is_damaged=True)
    if modality == "RTDOSE":
        return None
    image_type = text(dataset, "ImageType").upper()
    is_picture = any(word in image_type for word in ("LOCALIZER", "SCREEN")) or dataset.get("SamplesPerPixel", 1) != 1
    frames = () if is_picture else frames_of(file, dataset)
    patient, study, series = (text(dataset, key) for key in ("PatientID", "StudyInstanceUID", "SeriesInstanceUID"))
    number = text(dataset, "SeriesNumber")
    groups = groups_of_frames(dataset)[0]
    full_type = f"{image_type} {lookup(dataset, groups, 'CTImageFrameTypeSequence', 'FrameType') or ''}".upper()
    traits = [text(dataset, keyword) for keyword in SERIES_TRAITS]
    return Header(
        file,
        patient="" if PLACEHOLDER_PATIENT.fullmatch(patient.lower()) else opaque_key(patient),
        study=study and opaque_key(study),
        series=opaque_key(str((patient, study, number, modality, series or traits))),
        has_series_uid=bool(series),
        series_number=int(number) if number.isdecimal() else None,
        is_ct=modality in ("CT", "OT", ""),
        is_picture=is_picture or (len(frames) < 2 and "SECONDARY" in image_type) or not (frames or is_ct_storage),
        frames=frames,
        traits=opaque_key(str((patient, number, modality, traits))),
        uids=frozenset(opaque_key(uid) for uid in (series, text(dataset, "SOPInstanceUID")) if uid),
        refers_to=_references(dataset),
        frame_of_reference=_frame(dataset),
        unusable=_why_unusable(dataset, groups, full_type),
        spectral=spectral_kind(dataset, groups, full_type),
        is_derived=REFORMAT.search(full_type) is not None,
    )


def _why_unusable(dataset: "Dataset", groups: list["Dataset"], image_type: str) -> str:
    described = text(dataset, "SeriesDescription").upper() * ("ORIGINAL" not in image_type)
    if PROJECTION.search(f"{image_type} {described}"):
        return "is a projection (such as a MIP), not a series of slices"
    if not HOUNSFIELD.fullmatch(str(lookup(dataset, groups, RESCALE, "RescaleType") or "").strip().upper()):
        return "has a RescaleType other than HU, as an iodine map or another spectral result has"
    return ""


def _references(dataset: "Dataset") -> frozenset[str]:
    """The series and slices that are named anywhere within its sequences."""
    items = (item for key in dataset.dir("Sequence") if key.startswith(REFERRING) for item in dataset[key].value)
    elements = (element for item in items for element in item.iterall())
    return frozenset(opaque_key(str(one.value)) for one in elements if one.keyword in REFERENCES and one.value)


def _frame(dataset: "Dataset") -> str:
    uid = text((dataset.get("ReferencedFrameOfReferenceSequence") or [dataset])[0], "FrameOfReferenceUID")
    return uid and opaque_key(uid)


def frames_of(file: Path, dataset: "Dataset") -> tuple[Frame, ...]:
    """Every frame, or none if any lacks its geometry."""
    per_frame = groups_of_frames(dataset)
    if len(per_frame) != int(dataset.get("NumberOfFrames") or 1):
        return ()
    frames = []
    for index, groups in enumerate(per_frame):
        position = lookup(dataset, groups, "PlanePositionSequence", "ImagePositionPatient") or ()
        orientation = lookup(dataset, groups, "PlaneOrientationSequence", "ImageOrientationPatient") or ()
        spacing = list(lookup(dataset, groups, "PixelMeasuresSequence", "PixelSpacing") or ())
        if (len(position), len(orientation), len(spacing)) != (3, 6, 2):
            return ()
        frames.append(
            Frame(
                file,
                index,
                size=(int(dataset.Columns), int(dataset.Rows)),
                position=tuple(map(float, position)),
                orientation=tuple(map(float, orientation)),
                spacing=(float(spacing[1]), float(spacing[0])),
                thickness=float(lookup(dataset, groups, "PixelMeasuresSequence", "SliceThickness") or 0),
                slope=float(lookup(dataset, groups, RESCALE, "RescaleSlope") or 1),
                intercept=float(lookup(dataset, groups, RESCALE, "RescaleIntercept") or 0),
                timing=timing_of(dataset, groups),
            )
        )
    return tuple(frames)
