"""A results folder as a whole. It belongs to one bundle, and its table lists every case that any run put there."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ..errors import Fault, UserError
from ..io import read_json, write_json
from ..io.source import RESULT_MASK, RESULT_SCAN
from ..reports.case import MEASUREMENTS, REPORT, THUMBNAIL
from ..reports.cohort import COHORT_FILES, write_cohort
from ..reports.dicom import DICOM_SEG, DICOM_SR
from ..reports.evaluation import EVALUATION_FILES, SUMMARY
from ..reports.surface_errors import SURFACES
from ..reports.written import RECORD, Written
from ..tasks import Task
from ..versions import versions
from .case_folder import EARLIER, INFERENCE, KINDS, MEASUREMENT, CaseFolder, path_key, stamp_name
from .dataset import required_path
from .lock import LOCK, claim
from .ranks import rank

FORMAT_VERSION = 1  # of run.json and of the list of failures
RUN, FAILURES = "run.json", ".failures.json"
OWN_NAMES = (RUN, "*_run.json", *COHORT_FILES, *EVALUATION_FILES, FAILURES, RECORD, EARLIER, LOCK)
ADVICE = "Choose another --output_dir, or add --overwrite true."
STOPPED = "A run was stopped while it wrote this case. Run it again."
Status = dict[str, Any]


class Results:
    def __init__(self, output_dir: Path | str | None, task: Task, *, overwrite: bool = False) -> None:
        self.path = required_path(output_dir, "output_dir", "a folder for the results")
        self.task, self.overwrite = task, overwrite
        self.measure_files = (MEASUREMENTS, REPORT, THUMBNAIL, DICOM_SR, *task.geometry_files)
        self.inference_files = (RESULT_MASK, RESULT_SCAN, DICOM_SEG, *self.measure_files)

    @contextmanager
    def claimed(self, summaries: Sequence[str]) -> Iterator[None]:
        """Keep other runs out, and refuse at once if writing ``summaries`` would cost someone's work."""
        with claim(self.path):
            if not self.overwrite:
                self._refuse_others(summaries)
            yield

    def written(self) -> Written:
        return Written(self.path, overwrite=self.overwrite)

    def require_free_name(self, case: str) -> None:
        first, *deeper = case.casefold().split("/")
        in_case = (*self.inference_files, SURFACES, *map(stamp_name, KINDS))
        if any(fnmatchcase(first, name) for name in OWN_NAMES) or any(
            fnmatchcase(part, name) for part in deeper for name in in_case
        ):
            raise UserError(f"The case {case} is named like a file of the results. Rename its scan.", Fault.PROTECTED)

    def cases(self) -> list[CaseFolder]:
        found = []
        for folder, subfolders, files in os.walk(self.path):
            is_other_results = Path(folder) != self.path and (RUN in files or LOCK in files)
            subfolders[:] = [] if is_other_results else [name for name in subfolders if not name.startswith(".")]
            if Path(folder) != self.path and any(stamp_name(kind) in files for kind in KINDS):
                found.append(CaseFolder(self.path, Path(folder).relative_to(self.path).as_posix()))
        return found

    def record(self, kind: str, statuses: Sequence[Status], **details: Any) -> None:
        """Write ``run.json``. One that another kind of run left in this folder is kept as ``<kind>_run.json``."""
        path = self.path / RUN
        if path.is_file() and (earlier := read_json(path).get("run")) != kind:
            path.replace(path.with_name(f"{earlier if str(earlier).isalpha() else 'earlier'}_run.json"))
        header = {"format_version": FORMAT_VERSION, "run": kind, "bundle": self.task.name, "versions": versions()}
        write_json(path, {**header, **details, "cases": list(statuses)})

    @contextmanager
    def tabulating(self, kind: str, inputs: Path | str | None) -> Iterator[list[Status]]:
        """Add this run's statuses to the list. The table follows the cases' files even if the run is stopped."""
        failures = self._failures()
        statuses: list[Status] = []
        try:
            yield statuses
        finally:
            if rank() == 0 and (statuses or self.cases()):
                run = f"{kind} {path_key(Path(inputs))}" if inputs else None
                # A failure lasts until its case succeeds, or has gone from the folder in which it was met.
                gone = {case for case, failure in failures.items() if statuses and run and failure["run"] == run}
                failures = {
                    case: one for case, one in failures.items() if case not in gone | {s["case"] for s in statuses}
                }
                failures |= {s["case"]: {"run": run, "error": s["error"]} for s in statuses if s["error"]}
                write_json(self.path / FAILURES, {"format_version": FORMAT_VERSION, "cases": failures})
                write_cohort(self.written(), self.task.name, self.task.title, self.task.layout, self._rows(failures))

    def _failures(self) -> dict[str, dict[str, Any]]:
        if (self.path / FAILURES).is_file():
            return read_json(self.path / FAILURES)["cases"]
        # Release 0.1.0 kept them in run.json alone.
        record = read_json(self.path / RUN) if (self.path / RUN).is_file() else {}
        cases = record["cases"] if record.get("run") in (INFERENCE, MEASUREMENT) else []
        return {case["case"]: {"run": None, "error": case["error"]} for case in cases if case["error"]}

    def _rows(self, failures: dict[str, dict[str, Any]]) -> list[Status]:
        rows = {
            case: {"case": case, "status": "failed", "error": failure["error"]} for case, failure in failures.items()
        }
        for folder in self.cases():
            stamps = [stamp for kind, stamp in folder.stamps().items() if kind in (INFERENCE, MEASUREMENT)]
            if folder.bundle() != self.task.name or not stamps:
                continue
            if any(stamp.key is None for stamp in stamps):
                rows.setdefault(folder.name, {"case": folder.name, "status": "failed", "error": STOPPED})
            elif (folder.path / MEASUREMENTS).is_file():
                failure = failures.get(folder.name)
                note = failure and f"These measures are an earlier run's, as the last one failed: {failure['error']}"
                rows[folder.name] = {"case": folder.name, "status": "done", "error": note}
        return [rows[case] for case in sorted(rows)]

    def _refuse_others(self, summaries: Sequence[str]) -> None:
        bundles = {folder.bundle() for folder in self.cases()}
        if (self.path / RUN).is_file() and (self.path / SUMMARY).is_file():
            bundles.add(read_json(self.path / SUMMARY).get("bundle"))
        if others := bundles - {None, self.task.name}:
            raise UserError(f"{self.path} holds the results of {min(map(str, others))}. {ADVICE}", Fault.PROTECTED)
        written = self.written()
        taken = [name for name in summaries if (self.path / name).exists() and name not in written.files]
        if taken and not (self.path / RUN).exists() and not (self.path / FAILURES).exists():
            raise UserError(f"{self.path} holds a {taken[0]} that no run wrote. {ADVICE}", Fault.PROTECTED)
        written.check_tables(summaries)
