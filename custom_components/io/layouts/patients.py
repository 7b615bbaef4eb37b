"""Which scans belong to one patient, where only their names can say."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ..digests import opaque_key
from .cases import SPLIT_WORDS, LabelledCase

BY_NAME, GUESSED = "their names", "a guess from their names"
ASK = "Give a CSV with a patient column to settle it."
VISIT = (
    r"(?:ses|session|scan|visit|study|series|acquisition|phase|tp|baseline|bl|follow-?_?up|fu|(?:pre|post)(?:-?op|-?evar)?|"
    r"before|after|art|arterial|ven|venous|portal|delayed|late|plain|native|non-?con(?:trast)?)"
)
DATE = r"(?:19|20)\d\d(?:[-_.]?[01]\d(?:[-_.]?[0-3]\d)?)?"
NAMED_PATIENT = (
    re.compile(r"(?:^|/)(sub-[a-z0-9]+)(?:[_/]|$)"),
    re.compile(r"^(.*?(?<![a-z])(?:patient|pat|pt|subject|subj)[-_ ]?\d+)"),
    re.compile(rf"^(?:{VISIT}[-_ ]?\d*|{DATE})/([^/]+)"),
    re.compile(r"^([^/]+)/"),
    re.compile(rf"^(.*?\d)[-_ ]{VISIT}(?![a-z])"),
)
# These say so only if several scans share the first part, and not so many that it is the data set's name.
SHARED_STEM = {
    re.compile(rf"^(.+?)[-_ ](?:{VISIT}(?![a-z])|{DATE}(?!\d))"): BY_NAME,
    re.compile(r"^(.*?\d)[-_ ](?:[^\W\d].*|\d\d?)$"): GUESSED,
}
MOST_VISITS = 12


def with_patients(cases: Sequence[LabelledCase]) -> list[LabelledCase]:
    """A stated patient outranks the DICOM header, which outranks the case's name."""
    names = {case.name: _without_split(case.name.casefold()) for case in cases if not case.patient}
    found: dict[str, tuple[str, str]] = {}
    for case, name in names.items():
        if match := next(filter(None, (pattern.search(name) for pattern in NAMED_PATIENT)), None):
            found[case] = match[1], BY_NAME
    for pattern, rule in SHARED_STEM.items():
        stems = {
            case: match[1] for case, name in names.items() if case not in found and (match := pattern.search(name))
        }
        counts = Counter(stems.values()) + Counter(names.values()) + Counter(stem for stem, _ in found.values())
        for case, stem in stems.items():
            if 1 < counts[stem] <= MOST_VISITS and (rule == BY_NAME or counts[stem] < len(cases)):
                found[case] = stem, rule
    # aaa_01 names no patient by itself, but does beside aaa_01_followup.
    rules = dict(found.values())
    found |= {case: (name, rules[name]) for case, name in names.items() if case not in found and name in rules}
    return [
        replace(case, patient=opaque_key(found[case.name][0]), patient_rule=found[case.name][1])
        if case.name in found
        else case
        for case in cases
    ]


def _without_split(name: str) -> str:
    folder, _, rest = name.partition("/")
    return rest if rest and folder in SPLIT_WORDS else name


def describe_patients(cases: Sequence[LabelledCase]) -> str:
    """How many there are, and by what rule."""
    count = len({case.patient or case.name for case in cases})
    rules = Counter(case.patient_rule or "taking each for a patient" for case in cases)
    text = f"{count} patient{'s' * (count != 1)}: " + ", ".join(f"{n} scans by {rule}" for rule, n in rules.items())
    if guessed := [case for case in cases if case.patient_rule == GUESSED]:
        alike = [case.name for case in cases if case.patient == guessed[0].patient]
        return f"{text}. Names such as {' and '.join(alike[:2])} may be one patient's, so they stay together. {ASK}"
    return f"{text}."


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
