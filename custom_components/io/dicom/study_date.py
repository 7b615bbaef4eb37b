"""The day on which a DICOM series was scanned. It identifies the patient, so it goes into no message or result."""

from datetime import date, datetime

from ..quiet import quiet_pydicom
from ..source import Source, reading
from .archives import on_disk

# Anonymisers shift or keep the study's date most reliably. Where they blank it, some write one of these.
KEYWORDS = ("StudyDate", "SeriesDate", "AcquisitionDate")
PLACEHOLDERS = (
    date(1, 1, 1),
    date(1111, 11, 11),
    date(1800, 1, 1),
    date(1900, 1, 1),
    date(1901, 1, 1),
    date(1970, 1, 1),
)


def study_date(source: Source) -> date | None:
    if not source.is_dicom:
        return None
    import pydicom

    with reading(source), on_disk(source) as unpacked, quiet_pydicom():
        header = pydicom.dcmread(unpacked.files[0], stop_before_pixels=True, force=True)
        texts = [str(header.get(keyword) or "").replace(".", "") for keyword in KEYWORDS]
    for text in texts:
        try:
            if len(text) == len("YYYYMMDD") and (day := datetime.strptime(text, "%Y%m%d").date()) not in PLACEHOLDERS:
                return day
        except ValueError:
            continue
    return None
