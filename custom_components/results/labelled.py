"""A reviewed results folder as a data set: its accepted and corrected cases, each with its scan."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

from ..errors import UserError
from ..io import LabelledCase, read_json
from ..io.labels.partial import OUTER_WALL
from ..io.layouts.cases import paired
from ..io.layouts.folders import has_layout
from ..io.layouts.patients import with_patients
from ..io.layouts.tree import file_source
from ..io.source import RESULT_MASK
from ..reports.case.files import MEASUREMENTS
from ..reports.case.result import CORRECTED
from ..tasks import Task
from ..tasks.base import NO_CONTRAST, WRONG_BODY_PART
from .case import Case
from .folder import RUN, Results, cases_in
from .review import ACCEPTED, EXCLUDED
from .sources import SOURCES

NOT_REVIEWED = "not reviewed"

logger = logging.getLogger(__name__)


def is_results_folder(root: Path) -> bool:
    """Results that were written into a labelled data set do not hide its labels."""
    has_run = any((root / name).is_file() for name in (SOURCES, RUN))
    return has_run and not has_layout(root) and bool(cases_in(root))


def reviewed_cases(root: Path, task: Task) -> tuple[list[LabelledCase], list[str]]:
    """The cases, and every problem with them. A mask that nobody has looked at would only teach a model itself."""
    results, cases, problems, kinds = Results.open(root), [], [], Counter[str]()
    if results.task.name != task.name:
        return [], [f"{root} holds the results of {results.task.name}, and not of {task.name}."]
    for name in results.names():
        try:
            case = Case(root, name, task)
            kinds[kind := _kind_of(case)] += 1
            cases += [_labelled(results, case, kind)] if kind in (ACCEPTED, CORRECTED) else []
        except UserError as error:
            problems.append(str(error))
    logger.info("%s is a results folder. Its cases: %s.", root, ", ".join(f"{n} {kind}" for kind, n in kinds.items()))
    if not (cases or problems):
        problems.append(f"No case in {root} is accepted or corrected. Review it first: aneurysm-bundles review {root}")
    return with_patients(cases), problems


def _kind_of(case: Case) -> str:
    if not (case.record and (case.corrections or case.review.verdict or case.record.is_elsewhere)):
        return NOT_REVIEWED
    if case.review.verdict == EXCLUDED:  # also if it has lapsed, as its reason may have been the scan
        return EXCLUDED
    case.require_current_mask()
    if WRONG_BODY_PART in _warning_codes(case):
        return "of the wrong part of the body"
    return CORRECTED if case.record.mask_source == CORRECTED else case.verdict or NOT_REVIEWED


def _labelled(results: Results, case: Case, kind: str) -> LabelledCase:
    if not (case.record and (scan := results.sources.scan(case.name, case.record.scan))):
        raise UserError(
            f"The scan of {case.name} is not known. Give it with: aneurysm-bundles update {case.root} --image_dir SCANS"
        )
    label = file_source(case.path / RESULT_MASK, case.name)
    if case.task.is_long_vessel and NO_CONTRAST in _warning_codes(case):
        label = replace(label, structures=(OUTER_WALL,))  # without contrast, its one label is not the lumen
    return replace(paired(replace(scan.source, name=case.name), label), review=kind)


def _warning_codes(case: Case) -> list[str]:
    return read_json(case.path / MEASUREMENTS).get("warning_codes", []) if MEASUREMENTS in case.listing else []
