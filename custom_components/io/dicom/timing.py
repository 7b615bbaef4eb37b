"""When a slice was scanned: in which pass over the patient, and in which phase of the heartbeat."""

import re
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from .tags import lookup, text

if TYPE_CHECKING:
    from pydicom import Dataset

# Siemens writes TP70PC or TP300MS into ScanOptions. Others write "70%" or "300 ms" into a comment or the description.
FREE_TEXT = ("ScanOptions", "ImageComments", "SeriesDescription")
PERCENT = re.compile(r"(?:TP|(?<![\w.]))(\d{1,3}(?:\.\d+)?) ?(?:PC|%)", re.IGNORECASE)
MILLISECONDS = re.compile(r"(?:TP|(?<![\w.]))(-?\d{1,4}) ?MS", re.IGNORECASE)
DATE_AND_TIME = re.compile(r"\d{8}(\d\d)(\d\d)(\d\d)")


@dataclass(frozen=True)
class Timing:
    """A number is 0, and a text is empty, where the header does not give it."""

    acquisition: tuple[int, int]  # the time point, and the acquisition's number
    time: str  # YYYYMMDDHHMMSS
    phases: tuple[str, ...]  # each way in which a header may name the phase, the best first

    @property
    def seconds(self) -> int | None:
        """Since midnight."""
        parts = DATE_AND_TIME.match(self.time)
        return 3600 * int(parts[1]) + 60 * int(parts[2]) + int(parts[3]) if parts else None


def timing_of(dataset: "Dataset", groups: list["Dataset"]) -> Timing:
    content, cardiac, respiratory = (
        partial(lookup, dataset, groups, sequence)
        for sequence in ("FrameContentSequence", "CardiacSynchronizationSequence", "RespiratorySynchronizationSequence")
    )
    time_point = content("TemporalPositionIndex") or dataset.get("TemporalPositionIdentifier")
    number = content("FrameAcquisitionNumber") or dataset.get("AcquisitionNumber")
    date, clock = text(dataset, "AcquisitionDate"), text(dataset, "AcquisitionTime")
    time = content("FrameAcquisitionDateTime") or (not clock and dataset.get("AcquisitionDateTime"))
    described = " ".join(text(dataset, keyword) for keyword in FREE_TEXT)
    percent = cardiac("NominalPercentageOfCardiacPhase"), respiratory("NominalPercentageOfRespiratoryPhase")
    delay = cardiac("NominalCardiacTriggerDelayTime"), dataset.get("TriggerTime")
    phases = (
        _first_number(*percent, *PERCENT.findall(described)),
        _first_number(*delay, *MILLISECONDS.findall(described), unit="ms"),
        # A multi-frame file that repeats the range of another is a time point, even if it says no more.
        _first_number(dataset.get("InstanceNumber")) if groups else "",
    )
    return Timing((_count(time_point), _count(number)), str(time or date.zfill(8) + clock.replace(":", "")), phases)


def _count(value: Any) -> int:
    return int(value) if str(value).strip().isdecimal() else 0


def _first_number(*values: Any, unit: str = "") -> str:
    numbers = (value for value in values if re.fullmatch(r"-?\d+(\.\d*)?", str(value).strip()))
    return next((f"{float(number):g}{unit}" for number in numbers), "")
