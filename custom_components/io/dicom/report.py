"""Measurements as a DICOM Structured Report (TID 1500)."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...errors import UserError
from ..source import Source
from .derived import SOFTWARE, new_series, series_of, writing

if TYPE_CHECKING:
    from highdicom.sr import Measurement

UNITS = {"mm": "mm", "mm2": "mm2", "mm3": "mm3", "degrees": "deg"}  # a key's ending, and its UCUM code
SNOMED = {
    "max_diameter_mm": ("81827009", "Diameter"),
    "short_axis_mm": ("103340004", "Short Axis"),
    "length_mm": ("410668003", "Length"),
    "volume_mm3": ("118565006", "Volume"),
}
OWN_SCHEME = "99ANEURYSM"  # any other measure is coded by its key
Parts = Mapping[str, Mapping[str, Any]]


def write_dicom_report(path: Path, parts: Parts, source: Source, *, notes: Sequence[str]) -> None:
    """A measurement group for each part, with those of its numbers that have a unit."""
    from highdicom import UID, sr
    from pydicom.sr.codedict import codes

    _, images = series_of(source, "SR")
    numbers = {name: _with_units(part) for name, part in parts.items()}
    numbers = {name: part for name, part in numbers.items() if part} or {"nothing measured": {}}
    with writing(path, source, "SR") as partial:
        groups = [
            sr.MeasurementsAndQualitativeEvaluations(
                sr.TrackingIdentifier(UID(), name), measurements=[_measurement(*pair) for pair in part.items()]
            )
            for name, part in numbers.items()
        ]
        observer = sr.ObserverContext(codes.DCM.Device, sr.DeviceObserverIdentifyingAttributes(UID(), name=SOFTWARE))
        context = sr.ObservationContext(observer_device_context=observer)
        report = sr.MeasurementReport(context, codes.LN.CTUnspecifiedBodyRegion, groups)
        for note in notes:
            report[0].ContentSequence.append(sr.TextContentItem(codes.DCM.Comment, note, "CONTAINS"))
        document = sr.ComprehensiveSR(images, report, **new_series(9002, "Aneurysm measurements"))
        document.SpecificCharacterSet = "ISO_IR 192"
        document.save_as(partial)
        stored = sr.MeasurementReport.from_sequence([sr.srread(partial)]).get_image_measurement_groups()
        if [[one.value for one in group.get_measurements()] for group in stored] != [
            [*part.values()] for part in numbers.values()
        ]:
            raise UserError(f"{path} did not read back as the measurements, so it was not kept. Use measurements.json.")


def _with_units(part: Mapping[str, Any]) -> dict[str, float]:
    return {
        key: float(value)
        for key, value in part.items()
        if isinstance(value, int | float) and key.rpartition("_")[2] in UNITS
    }


def _measurement(key: str, value: float) -> "Measurement":
    from highdicom import sr

    words, _, unit = key.rpartition("_")
    code, meaning = SNOMED.get(key, (key, words.replace("_", " ").capitalize()))
    name = sr.CodedConcept(code, "SCT" if key in SNOMED else OWN_SCHEME, meaning)
    return sr.Measurement(name, value, sr.CodedConcept(UNITS[unit], "UCUM", unit))
