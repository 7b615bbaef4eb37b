"""A scan with its label, and which scans belong to one patient."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ..digests import opaque_key
from ..source import Source
from .discovery import source_of

Split = Literal["train", "val", "test"]
SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "tr"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "eval", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "ts", "holdout"), "test"),
}
PATIENT_IN_NAME = (
    re.compile(r"(?:^|/)(sub-[a-z0-9]+)(?:[_/]|$)"),
    re.compile(r"^(.*?(?<![a-z])(?:patient|pat|pt|subject|subj)[-_ ]?\d+)"),
    re.compile(r"^([^/]+)/"),
    re.compile(r"^(.*\d)[-_ ](?:ses|session|scan|visit|study|series|tp|baseline|follow-?up|pre|post)(?![a-z])"),
)


@dataclass(frozen=True)
class LabelledCase:
    name: str
    image: Source
    label: Source
    patient: str | None = None
    """An opaque key that the scans of one patient share."""
    split: Split | None = None


def labelled_case(image_path: Path | str, label_path: Path | str) -> LabelledCase:
    return paired(source_of(image_path), source_of(label_path))


def paired(image: Source, label: Source, *, patient: str = "", split: Split | None = None) -> LabelledCase:
    """A stated ``patient`` outranks the DICOM header, which outranks the case's name."""
    name = image.name.casefold()
    folder, _, rest = name.partition("/")
    if rest and folder in SPLIT_WORDS:
        name, split = rest, split or SPLIT_WORDS[folder]
    # A spreadsheet may have dropped the zeros of 007 in some rows.
    stated = re.sub(r"^0*(\d+)(\.0*)?$", r"\1", patient.casefold())
    key = opaque_key(stated) if stated else image.patient or _patient_in(name)
    return LabelledCase(image.name, image, replace(label, name=image.name), key, split)


def _patient_in(name: str) -> str | None:
    return next((opaque_key(match[1]) for pattern in PATIENT_IN_NAME if (match := pattern.search(name))), None)


def with_first_visits(cases: Sequence[LabelledCase]) -> list[LabelledCase]:
    """``aaa_01`` names no patient by itself, but does beside ``aaa_01_followup``."""
    patients = {case.patient for case in cases}
    return [
        replace(case, patient=key)
        if not case.patient and (key := opaque_key(case.name.casefold())) in patients
        else case
        for case in cases
    ]


def split_leaks(cases: Sequence[LabelledCase]) -> list[str]:
    by_patient = defaultdict(list)
    for case in cases:
        if case.patient and case.split:
            by_patient[case.patient].append(case)
    return [
        f"One patient is on two sides of the split: {', '.join(f'{case.name} ({case.split})' for case in own)}. "
        "Move these scans to one side, or tell the patients apart in a CSV's patient column."
        for own in by_patient.values()
        if len({case.split for case in own}) > 1
    ]
