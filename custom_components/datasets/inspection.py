"""Reading a labelled data set for every problem in one pass, as checking and training both do."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import Fault, UserError
from ..io import LabelledCase, Volume, content_digest
from ..io.labels.own_masks import is_models_own
from ..io.labels.partial import ALONE, OUTER_WALL, as_drawn
from ..io.layouts.patients import describe_patients
from ..ranks import shared_map
from .inputs import Inputs

Facts = dict[str, Any]


def read_case(inputs: Inputs, case: LabelledCase) -> tuple[Volume, Volume, Facts]:
    """The scan, its label and what a summary needs. A bad scan does not hide a problem with its label."""
    try:
        scan = inputs.scan(case.image)
    except UserError as scan_error:
        try:
            inputs.mask(case.label)
        except UserError as label_error:
            raise UserError(f"{scan_error}\n  {label_error}") from scan_error
        raise
    label = inputs.label(case.label, like=scan)
    drawn = as_drawn(label.array)
    volumes = {name: np.count_nonzero(drawn == value) * label.voxel_mm3 for value, name in inputs.task.labels.items()}
    facts = {"digest": content_digest(scan), "shape": scan.array.shape, "spacing": scan.spacing.tolist()}
    is_unreviewed = is_models_own(case.label) and not case.review
    return scan, label, facts | {"volumes_mm3": volumes, "partial": label.drawn, "unreviewed": is_unreviewed}


def inspect_all(
    cases: Sequence[LabelledCase], problems: Sequence[str], inspect: Callable[[LabelledCase], Facts]
) -> tuple[list[Facts], list[str]]:
    """The facts of the good cases, and the given problems with those of the bad ones."""

    def attempt(case: LabelledCase) -> Facts | str:
        try:
            return inspect(case)
        except UserError as error:
            if error.code == Fault.WRITE:
                raise  # a full disk is no fault of the data, and would repeat for every case
            return str(error)

    results = shared_map(attempt, cases, "Checking")
    found = [*problems, *(result for result in results if isinstance(result, str))]
    if not cases and not found:
        found.append("There are no labelled scans, and training needs at least one.")
    return [result for result in results if not isinstance(result, str)], found


def is_outer_wall(case: Facts) -> bool:
    return ALONE[OUTER_WALL] in case["partial"]


def undeclared_labels(inputs: Inputs, facts: Sequence[Facts]) -> list[str]:
    """The problem, if any, of labels that may leave something out when no flag says so. It needs every case's facts."""
    complete = [case["volumes_mm3"] for case in facts if not is_outer_wall(case)]
    if inputs.partial_labels or not (problem := inputs.task.data_set_problem(complete)):
        return []
    walls = len(facts) - len(complete)
    return [problem + f" Scans or names show that {walls} of {len(facts)} are of the outer wall." * bool(walls)]


def refuse(problems: Sequence[str]) -> None:
    if problems:
        count = f"{len(problems)} problems" if len(problems) > 1 else "a problem"
        raise UserError("\n".join([f"The data set has {count}:", *(f"- {problem}" for problem in problems)]))


def summarise(facts: Sequence[Facts], cases: Sequence[LabelledCase]) -> str:
    """The smallest, median and largest of the spacings, sizes and label volumes; partial labels; and the patients."""

    def spread(values: Any, digits: int) -> str:
        rows = np.percentile(values, [0, 50, 100], axis=0).reshape(3, -1)
        return "  |  ".join(" × ".join(f"{value:,.{digits}f}" for value in row) for row in rows)

    lines = [f"{len(facts)} usable cases (smallest  |  median  |  largest)"]
    if facts:
        lines.append(f"  spacing, mm: {spread([case['spacing'] for case in facts], 2)}")
        lines.append(f"  size, voxels: {spread([case['shape'] for case in facts], 0)}")
        for name in facts[0]["volumes_mm3"]:
            present = [volume for case in facts if (volume := case["volumes_mm3"][name])]
            volumes = f"{spread(present, 0)}, " if present else ""
            lines.append(f"  {name} volume, mm³: {volumes}in {len(present)} of {len(facts)} cases")
        for part, count in Counter(part for case in facts for part in case["partial"]).items():
            lines.append(f"  partial: {count} of {len(facts)} labels are of {part}, and the rest is ignored")
        if count := sum(case["unreviewed"] for case in facts):
            lines.append(
                f"  not reviewed: {count} of {len(facts)} labels are a model's own masks, which nobody accepted"
            )
        lines.append(f"  {describe_patients(cases)}")
    return "\n".join(lines)
