"""A scan with its label."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ..digests import opaque_key
from ..source import Source, case_name
from .discovery import source_of
from .label_files import label_of
from .references import why_unrelated

STATED = "the patient column"
Split = Literal["train", "val", "test"]
SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "tr"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "eval", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "ts", "holdout"), "test"),
}


@dataclass(frozen=True)
class LabelledCase:
    name: str
    image: Source
    label: Source
    patient: str | None = None
    """An opaque key that the scans of one patient share."""
    split: Split | None = None
    patient_rule: str = ""
    review: str = ""
    """For a case of a results folder: accepted or corrected."""


def labelled_case(image_path: Path | str, label_path: Path | str) -> LabelledCase:
    return paired(source_of(image_path), label_of(label_path))


def _own_name(source: Source) -> str:
    return case_name(source.path, source.path).casefold()


def paired(image: Source, label: Source, *, patient: str = "", split: Split | None = None) -> LabelledCase:
    folder, _, rest = image.name.casefold().partition("/")
    split = split or (SPLIT_WORDS.get(folder) if rest else None)
    # Where the scan is p1_liver too, that is the name of the case, and not of a structure.
    if _own_name(label) == _own_name(image) and len(label.structures) == 1:
        label = replace(label, structures=())
    label = replace(label, name=image.name, problem=label.problem or why_unrelated(label, image))
    # A spreadsheet may have dropped the zeros of 007 in some rows.
    if stated := re.sub(r"^0*(\d+)(\.0*)?$", r"\1", patient.casefold()):
        return LabelledCase(image.name, image, label, opaque_key(stated), split, STATED)
    return LabelledCase(image.name, image, label, image.patient, split, "their DICOM PatientID" * bool(image.patient))
