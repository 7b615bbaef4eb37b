"""A results folder as a whole. It belongs to one bundle, and its table lists every case that any run put there."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ..errors import Fault, UserError
from ..io import read_json, write_json
from ..io.layouts.tree import existing
from ..io.source import CASE_RECORD, absolute
from ..reports.case.files import MEASUREMENTS
from ..reports.cohort.listing import COHORT_FILES, write_cohort
from ..reports.evaluation.files import EVALUATION_FILES, SUMMARY
from ..reports.evaluation.surface_errors import SURFACES
from ..reports.written import RECORD, Written
from ..tasks import Task, task_for
from ..versions import versions
from .case import EARLIER, Case, own_names
from .lock import RUN_ROLE, TABLE_LOCK, Role, claim, exclusive, staging
from .migrations import STAMPS, legacy_bundle, legacy_failures
from .record import MEASURES, PAGES, Record, ScanIdentity
from .sources import SOURCES, Sources

FORMAT_VERSION = 1  # of run.json and of the list of failures
RUN, FAILURES, SCORES = "run.json", "failures.json", "scores.json"
OWN_NAMES = (RUN, "*_run.json", *COHORT_FILES, *EVALUATION_FILES, FAILURES, SOURCES, RECORD, EARLIER, ".*lock")
ADVICE = "Choose another output folder, or add --overwrite true."
OUTDATED = "Its mask, review or scan has changed since it was measured. Run aneurysm-bundles update on this folder."
BACKUP = re.compile(
    r"(.+?)(?:[-_ .(]+(?:copy|kopie|copie|copia|backup|bak|old|orig|original)[-_ ()\d]*| \(\d+\))", re.IGNORECASE
)
Status = dict[str, Any]
Bundle = tuple[str, tuple[str, ...]]  # its name, and its labels


def cases_in(folder: Path) -> dict[str, Bundle]:
    """By name, those of a results folder, but not of another results folder within it."""
    cases = {}
    for path, subfolders, files in os.walk(folder):
        is_top = Path(path) == folder
        is_other_results = not is_top and not {RUN, SOURCES, RUN_ROLE.lock}.isdisjoint(files)
        subfolders[:] = [] if is_other_results else [name for name in subfolders if not name.startswith(".")]
        if not (is_top or {CASE_RECORD, MEASUREMENTS, *STAMPS}.isdisjoint(files)) and (
            bundle := _bundle_of(Path(path))
        ):
            cases[Path(path).relative_to(folder).as_posix()] = bundle
    return {name: cases[name] for name in sorted(cases) if not _is_backup(folder, name, cases)}


def _is_backup(folder: Path, name: str, cases: Collection[str]) -> bool:
    """A person's copy of a case's folder, which would count its patient twice. It is left as it is."""
    named = BACKUP.fullmatch(name)
    if not (named and named[1] in cases and (folder / name / CASE_RECORD).is_file()):
        return False
    return read_json(folder / name / CASE_RECORD).get("name") == named[1]


def case_holding(file: Path, task: Task) -> Case | None:
    """The case of this task in whose folder a file lies, whichever results folder that is in."""
    folder = absolute(file).parent
    if (_bundle_of(folder) or [None])[0] != task.name:
        return None
    marks = (RUN, SOURCES, FAILURES)
    root = next((up for up in folder.parents if any((up / name).is_file() for name in marks)), folder.parent)
    return Case(root, folder.relative_to(root).as_posix(), task)


def _bundle_of(case: Path) -> Bundle | None:
    """None if the folder is no case of ours."""
    try:
        if (case / CASE_RECORD).is_file():
            return (stored := read_json(case / CASE_RECORD))["bundle"], tuple(stored["labels"])
        return legacy_bundle(case)
    except (KeyError, TypeError, UserError):
        return None


class Results:
    def __init__(self, path: Path, task: Task, *, overwrite: bool = False, role: Role = RUN_ROLE) -> None:
        self.path, self.task, self.overwrite, self.role = path, task, overwrite, role
        self.sources = Sources(path)

    @classmethod
    def open(cls, path: Path, role: Role = RUN_ROLE) -> "Results":
        """A folder that has results already, and so says which bundle they are of."""
        bundles = dict(cases_in(existing(path)).values())
        if not bundles:
            raise UserError(f"{path} holds no results. Give the output folder of segment or measure.")
        if len(bundles) > 1:
            raise UserError(f"{path} holds the results of {' and '.join(sorted(bundles))}. Give those of one bundle.")
        return cls(path, task_for(*bundles.popitem()), role=role)

    @contextmanager
    def claimed(self, summaries: Sequence[str] = COHORT_FILES) -> Iterator[None]:
        """Keep other runs out, and refuse at once if writing ``summaries`` would cost someone's work."""
        with claim(self.path, self.role):
            if not self.overwrite:
                self._refuse_others(summaries)
            yield

    def names(self) -> list[str]:
        return [name for name, (bundle, _) in cases_in(self.path).items() if bundle == self.task.name]

    def case(self, name: str) -> Case:
        self.require_free_name(name)
        with exclusive(self.path):  # or it might be seen halfway through another process's commit
            return Case(self.path, name, self.task).with_edit_rescued()

    def new_record(self) -> Record:
        return Record(self.task.name, list(self.task.labels.values()), outputs=[MEASURES, PAGES])

    def written(self) -> Written:
        return Written(self.path, overwrite=self.overwrite)

    @contextmanager
    def staging(self, case: Case) -> Iterator[Path]:
        with staging(self.path, self.role) as staged:
            try:
                yield staged
            except UserError as error:
                error.args = (str(error).replace(str(staged), str(case.path)),)
                raise

    def require_free_name(self, case: str) -> None:
        first, *deeper = case.casefold().split("/")
        if not absolute(self.path / case).is_relative_to(absolute(self.path)):
            raise UserError(f"The case {case} would lie outside the results.", Fault.PROTECTED)
        in_case = (*own_names(self.task), SURFACES, SCORES)
        if any(fnmatchcase(first, name) for name in OWN_NAMES) or any(
            fnmatchcase(part, name) for part in deeper for name in in_case
        ):
            raise UserError(f"The case {case} is named like a file of the results. Rename its scan.", Fault.PROTECTED)

    def record(self, kind: str, statuses: Sequence[Status], **details: Any) -> None:
        """Write ``run.json``. One that another kind of run left in this folder is kept as ``<kind>_run.json``."""
        path = self.path / RUN
        if path.is_file() and (earlier := read_json(path).get("run")) != kind:
            path.replace(path.with_name(f"{earlier if str(earlier).isalpha() else 'earlier'}_run.json"))
        header = {"format_version": FORMAT_VERSION, "run": kind, "bundle": self.task.name, "versions": versions()}
        write_json(path, {**header, **details, "cases": [self.shareable(status) for status in statuses]})

    def shareable(self, status: Status) -> Status:
        return status | {"error": status["error"] and self.sources.hide_paths(status["error"])}

    def tabulate(self, statuses: Sequence[Status] = (), run: str | None = None) -> None:
        """Write the table and the list, after noting how these cases went.

        Args:
            run: tells one folder of inputs from another. A failure lasts until its case succeeds, or has gone from
                the folder in which it was met.
        """
        with exclusive(self.path, TABLE_LOCK):
            failures, tried = self.failures(), {status["case"] for status in statuses}
            gone = {case for case, failure in failures.items() if run and failure["run"] == run}
            failures = {case: failure for case, failure in failures.items() if case not in gone | tried}
            for status in map(self.shareable, statuses):
                failures |= {status["case"]: {"run": run, "error": status["error"]}} if status["error"] else {}
            write_json(self.path / FAILURES, {"format_version": FORMAT_VERSION, "cases": failures})
            names = self.names()
            rows = [row for name in names if (row := self._row(name, failures.get(name, {}).get("error")))]
            rows += [_failed(case, failure["error"]) for case, failure in failures.items() if case not in names]
            rows.sort(key=lambda row: row["case"])
            write_cohort(self.written(), self.task.name, self.task.title, self.task.layout, rows)

    def failures(self) -> dict[str, dict[str, Any]]:
        path = self.path / FAILURES
        return read_json(path)["cases"] if path.is_file() else legacy_failures(self.path)

    def is_current(self, case: Case) -> bool:
        return case.is_current and not self.sources.has_changed(case.name, case.scan)

    def is_settled(self, name: str) -> bool:
        """Whether an update has nothing to add to what the case's files say."""
        try:
            case = self.case(name)
            is_whole = case.record is not None and not case.record.has_only_figures
            return is_whole and self.is_current(case) and case.has_stated_its_verdict
        except UserError:
            return False

    def known_scan(self, name: str) -> ScanIdentity | None:
        with suppress(UserError):
            return Case(self.path, name, self.task).scan
        return None

    def _row(self, name: str, error: str | None) -> Status | None:
        """A case has figures in the table only while they are current."""
        try:
            case = self.case(name)
            if not (case.record and self.is_current(case)):
                return _failed(name, error) if error else {"case": name, "status": "outdated", "error": OUTDATED}
        except UserError as unreadable:
            return _failed(name, error or str(unreadable))
        if MEASUREMENTS not in case.listing:
            return None
        note = error and f"These measures are an earlier run's, as the last one failed: {error}"
        stated = case.review.stated(case.record.mask)
        return {"case": name, "status": "done", "error": note, "mask_source": case.record.mask_source, **stated}

    def _refuse_others(self, summaries: Sequence[str]) -> None:
        bundles = {bundle for bundle, _ in cases_in(self.path).values()}
        if (self.path / RUN).is_file() and (self.path / SUMMARY).is_file():
            bundles.add(read_json(self.path / SUMMARY).get("bundle"))
        if others := bundles - {None, self.task.name}:
            raise UserError(f"{self.path} holds the results of {min(map(str, others))}. {ADVICE}", Fault.PROTECTED)
        written = self.written()
        taken = [name for name in summaries if (self.path / name).exists() and name not in written.files]
        if taken and not bundles and not (self.path / RUN).exists() and not (self.path / FAILURES).exists():
            raise UserError(f"{self.path} holds a {taken[0]} that no run wrote. {ADVICE}", Fault.PROTECTED)
        written.check_tables(summaries)


def _failed(case: str, error: str) -> Status:
    return {"case": case, "status": "failed", "error": error}
