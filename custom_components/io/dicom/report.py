"""Measurements as a DICOM Structured Report (TID 1500)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...errors import UserError
from ..source import Source
from ..volume import Volume
from .derived import SOFTWARE, new_series, series_of, writing
from .seg import seg_of

if TYPE_CHECKING:
    from highdicom import sr
    from pydicom import Dataset

Term = tuple[str, str]  # a SNOMED CT code, and its meaning

UNITS = {"mm": "mm", "mm2": "mm2", "mm3": "mm3", "degrees": "deg"}  # a key's ending, and its UCUM code
SNOMED = {
    "max_diameter_mm": ("81827009", "Diameter"),
    "short_axis_mm": ("103340004", "Short Axis"),
    "length_mm": ("410668003", "Length"),
    "volume_mm3": ("118565006", "Volume"),
}
OWN_SCHEME = "99ANEURYSM"  # any other measure is coded by its key


@dataclass(frozen=True)
class Group:
    """One measured thing. ``measures`` holds None for what could not be measured, and ``labels`` names its segments."""

    measures: Mapping[str, float | None]
    labels: Sequence[str] = ()
    site: Term | None = None
    side: Term | None = None
    finding: Term | None = None


def write_dicom_report(
    path: Path, groups: Mapping[str, Group], source: Source, *, notes: Sequence[str], mask: Volume, seg_path: Path
) -> None:
    """The groups refer to the SEG at ``seg_path`` if it holds ``mask``, and otherwise to the series alone.

    Every group has the same measures in the same order, because 3D Slicer fills the rows of its table by position.
    """
    from highdicom import UID, sr
    from highdicom.coding_schemes import CodingSchemeIdentificationItem
    from pydicom.sr.codedict import codes

    stack, images = series_of(source, "SR")
    groups = {name: group for name, group in groups.items() if _known(group)} or {"nothing measured": Group({})}
    known = dict.fromkeys(key for group in groups.values() for key in _known(group))
    keys = [key for key in SNOMED | known if key in known]
    with writing(path, source, "SR") as partial:
        seg = seg_of(seg_path, mask, stack)
        items = [_group(name, group, keys, images[0].SeriesInstanceUID, seg) for name, group in groups.items()]
        observer = sr.ObserverContext(codes.DCM.Device, sr.DeviceObserverIdentifyingAttributes(UID(), name=SOFTWARE))
        context = sr.ObservationContext(observer_device_context=observer)
        report = sr.MeasurementReport(context, codes.LN.CTUnspecifiedBodyRegion, items)
        for note in notes:
            report[0].ContentSequence.append(sr.TextContentItem(codes.DCM.Comment, note, "CONTAINS"))
        scheme = CodingSchemeIdentificationItem(
            OWN_SCHEME, name="The keys of measurements.json", responsible_organization=SOFTWARE
        )
        evidence = [*images, seg] if seg else images
        series = new_series(9002, "Aneurysm measurements")
        document = sr.ComprehensiveSR(evidence, report, coding_schemes=[scheme], **series)
        _remove_stand_ins(document)
        document.save_as(partial)
        if _read_back(partial) != [group.measures.get(key) for group in groups.values() for key in keys]:
            raise UserError(f"{path} did not read back as the measurements, so it was not kept. Use measurements.json.")


def _known(group: Group) -> list[str]:
    return [key for key, value in group.measures.items() if value is not None]


def _group(name: str, group: Group, keys: Sequence[str], series_uid: str, seg: "Dataset | None") -> Any:
    from highdicom import UID, sr

    identifier, series = sr.TrackingIdentifier(UID(), name), sr.SourceSeriesForSegmentation(series_uid)
    content: dict[str, Any] = {
        "measurements": [_measurement(key, group) for key in keys],
        "finding_type": group.finding and _concept(group.finding),
        "finding_sites": group.site and [sr.FindingSite(_concept(group.site), group.side and _concept(group.side))],
    }
    if seg and (numbers := [one.SegmentNumber for one in seg.SegmentSequence if one.SegmentLabel in group.labels]):
        segment = sr.ReferencedSegment(seg.SOPClassUID, seg.SOPInstanceUID, numbers[0], source_series=series)
        segment[0].ReferencedSOPSequence[0].ReferencedSegmentNumber = numbers  # an aorta is lumen and thrombus
        return sr.VolumetricROIMeasurementsAndQualitativeEvaluations(identifier, referenced_segment=segment, **content)
    item = sr.MeasurementsAndQualitativeEvaluations(identifier, **content)
    item[0].ContentSequence.append(series)
    return item


def _concept(term: Term) -> "sr.CodedConcept":
    from highdicom import sr

    return sr.CodedConcept(term[0], "SCT", term[1])


def _measurement(key: str, group: Group) -> "sr.Measurement":
    from highdicom import sr
    from pydicom.sr.codedict import codes

    words, _, ending = key.rpartition("_")
    # An item with no value has no unit either, and its name may be the heading of a whole column.
    words = f"{words} in {ending}" if ending in UNITS else key
    own = sr.CodedConcept(key, OWN_SCHEME, words.replace("_", " ").capitalize())
    name = _concept(SNOMED[key]) if key in SNOMED else own
    unit = sr.CodedConcept(UNITS[ending], "UCUM", ending) if ending in UNITS else codes.UCUM.NoUnits
    if (value := group.measures.get(key)) is not None:
        return sr.Measurement(name, float(value), unit)
    reason = codes.DCM.MeasurementFailure if key in group.measures else codes.DCM.MeasurementNotAttempted
    return sr.Measurement(name, 0, unit, qualifier=reason)  # highdicom insists on a number, which is removed later


def _remove_stand_ins(item: "Dataset") -> None:
    """Give qualified items the standard's form for no value. dcmqi drops a report that has NaN or a blank instead."""
    if "NumericValueQualifierCodeSequence" in item:
        item.MeasuredValueSequence = []
    for child in item.get("ContentSequence", ()):
        _remove_stand_ins(child)


def _read_back(path: Path) -> list[float | None]:
    """Every number of the file, in order."""
    import pydicom

    numbers = (item.value for item in pydicom.dcmread(path).iterall() if item.keyword == "MeasuredValueSequence")
    return [number[0].FloatingPointValue if number else None for number in numbers]
