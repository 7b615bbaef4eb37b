"""Which scans belong to one patient, where only their names can say."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from ..digests import opaque_key
from .cases import SPLIT_WORDS, STATED, LabelledCase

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
    re.compile(rf"^(?:[^/\d]+/)?([^/]*?\d)[-_ ]?{VISIT}(?![a-z])"),
    re.compile(rf"^{DATE}[-_ ]([a-z]+[-_ ]?\d+)$"),
)
FIRST_FOLDER = re.compile(r"^([^/]+)/")
# These say so only if several scans share the first part, and not so many that it is the data set's name.
SHARED_STEM = {
    re.compile(rf"^(.+?)[-_ ](?:{VISIT}(?![a-z])|{DATE}(?:$|[-_ ]\D))"): BY_NAME,
    re.compile(r"^(.*?\d)(?:[-_ ][^\W\d].*|[-_ ]\d\d?|[a-z])$"): GUESSED,
}
MOST_VISITS = 12


def with_patients(cases: Sequence[LabelledCase]) -> list[LabelledCase]:
    """A stated patient outranks all else. Scans also stay together if either their headers or their names say so."""
    open_cases = [case for case in cases if case.patient_rule != STATED]
    keys, found = DisjointSet(), _patients_in_names(open_cases)
    for case in open_cases:
        own = [key for key in (case.patient, case.name in found and opaque_key(found[case.name][0])) if key]
        for key in own:
            keys.add(key)
            keys.merge(key, own[0])

    def settled(case: LabelledCase) -> LabelledCase:
        if case.patient_rule == STATED or not (case.patient or case.name in found):
            return case
        key = min(keys.subset(case.patient or opaque_key(found[case.name][0])))
        return replace(case, patient=key, patient_rule=case.patient_rule or found[case.name][1])

    return [settled(case) for case in cases]


def _patients_in_names(cases: Sequence[LabelledCase]) -> dict[str, tuple[str, str]]:
    """By case, the part of its name that is the patient, and the rule. A header outranks a folder or a guess."""
    names = {case.name: _without_split(case.name.casefold()) for case in cases}
    known = {case.name for case in cases if case.patient}
    found: dict[str, tuple[str, str]] = {}
    for case, name in names.items():
        patterns = (*NAMED_PATIENT, *([] if case in known else [FIRST_FOLDER]))
        if match := next(filter(None, (pattern.search(name) for pattern in patterns)), None):
            found[case] = match[1], BY_NAME
    for pattern, rule in SHARED_STEM.items():
        left = names.keys() - found.keys() - known
        stems = {case: match[1] for case in left if (match := pattern.search(names[case]))}
        counts = Counter([*stems.values(), *names.values(), *(stem for stem, _ in found.values())])
        for case, stem in stems.items():
            if 1 < counts[stem] <= MOST_VISITS and (rule == BY_NAME or counts[stem] < len(cases)):
                found[case] = stem, rule
    # aaa_01 names no patient by itself, but does beside aaa_01_followup.
    rules = dict(found.values())
    return {case: (name, rules[name]) for case, name in names.items() if name in rules} | found


def _without_split(name: str) -> str:
    folder, _, rest = name.partition("/")
    return rest if rest and folder in SPLIT_WORDS else name


def describe_patients(cases: Sequence[LabelledCase]) -> str:
    """How many there are, and by what rule."""
    count = len({case.patient or case.name for case in cases})
    rules = Counter(case.patient_rule or "taking each for a patient" for case in cases)
    text = f"{count} patient{'s' * (count != 1)}: " + ", ".join(
        f"{n} scan{'s' * (n != 1)} by {rule}" for rule, n in rules.items()
    )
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
