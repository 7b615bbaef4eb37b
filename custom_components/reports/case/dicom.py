"""A case's result as DICOM objects: its mask as a Segmentation, and its measures as a Structured Report."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from ...errors import Notice
from ...io import Source, Volume, write_dicom_report, write_dicom_seg
from .dicom_groups import Groups
from .result import CaseResult

DICOM_SEG, DICOM_SR = "segmentation.dcm", "measurements.dcm"


@dataclass(frozen=True)
class Maker:
    """What made a mask. ``is_edited`` says that a person has changed the model's mask."""

    algorithm: str
    trained_on: str
    is_edited: bool = False


def write_seg(folder: Path, source: Source, mask: Volume, labels: Mapping[int, str], maker: Maker) -> list[Notice]:
    """Returns the warnings that belong in the case's result."""
    return write_dicom_seg(folder / DICOM_SEG, mask, source, labels=labels, **asdict(maker))


def write_sr(folder: Path, source: Source, result: CaseResult, groups: Groups) -> None:
    """Call it after ``write_seg``, so that the groups can refer to their segments.

    If the folder has no SEG of this mask, they refer to the series alone.
    """
    notes = [result.finding, *(": ".join(row) for row in (result.model or {}).items()), *result.warnings]
    notes += result.morphometry.notes
    write_dicom_report(folder / DICOM_SR, groups, source, notes=notes, mask=result.mask, seg_path=folder / DICOM_SEG)
