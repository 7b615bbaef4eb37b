"""The loop over a cohort: one bad case costs only itself, and a rerun does only what has changed."""

import logging
import shutil
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import Fault, UserError
from ..io import Source, file_digest
from ..io.atomic import PARTIAL_PREFIX
from ..io.digests import digest_of
from .case_folder import MEASUREMENT, CaseFolder, path_key
from .overlap import overlapped
from .ranks import rank, shared
from .results import ADVICE, Results, Status
from .stamps import FORMAT_VERSION, Stamp

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """One case's work.

    Args:
        key: gives all that the result depends on, besides the source's own bytes.
        work: fills an empty folder, and returns the facts to record.
        begin: does what comes before ``work``, and says whether that may then go on beside the next job.
        needs: the files without which an earlier result will not do.
        stands: gives the facts of another kind of run's result, if that already answers this job.
        objection: says why this job must not replace what the folder holds.
    """

    source: Source
    key: Callable[[], Any]
    work: Callable[[Path], dict[str, Any]]
    begin: Callable[[], bool] = lambda: False
    needs: Collection[str] = ()
    stands: Callable[[CaseFolder], dict[str, Any] | None] = lambda _: None
    objection: Callable[[CaseFolder], str | None] = lambda _: None


@dataclass(frozen=True)
class Cohort:
    """``outputs`` are the patterns of the files that this kind of run writes for a case."""

    kind: str
    results: Results
    outputs: Sequence[str]

    def run(self, jobs: Sequence[Job], after_each: Callable[[Status], None] = lambda _: None) -> list[Status]:
        def statuses(own: Sequence[Job]) -> Iterator[Status]:
            # If a handler fails, the cases under way must end before the folder is given up.
            with closing(overlapped(map(self._begin, own))) as finished:
                for status in finished:
                    after_each(status)
                    yield status

        return shared(statuses, jobs, self.kind.capitalize())

    def _begin(self, job: Job) -> Status | Callable[[], Status]:
        folder, started = CaseFolder(self.results.path, job.source.name), time.perf_counter()
        try:
            self.results.require_free_name(folder.name)
            self._refuse_edits(folder)
            settings, content = job.key(), file_digest(job.source)
            key = digest_of(FORMAT_VERSION, __version__, content, settings)
            if not self.results.overwrite and (facts := self._reusable(folder, job, key) or job.stands(folder)):
                return _done(folder, facts, reused=True)
            self._refuse(folder, job.objection(folder))
            stamp = Stamp(path_key(job.source.path), content, self.results.task.name, key)
            finish = partial(self._finish, job, folder, stamp, started)
            return finish if job.begin() else finish()
        except Exception as error:  # even a fault of ours must not cost the rest of the cohort
            return self._failed(job, folder, error)

    def _finish(self, job: Job, folder: CaseFolder, stamp: Stamp, started: float) -> Status:
        staged = self.results.path / f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:8]}"
        try:
            facts = job.work(staged)
            self._refuse_edits(folder)  # someone may have saved an edit meanwhile
            folder.commit(self.kind, staged, replace(stamp, facts=facts), self.outputs)
            return _done(folder, facts, reused=False, seconds=round(time.perf_counter() - started, 2))
        except Exception as error:
            status = self._failed(job, folder, error)
            return status | {"error": status["error"].replace(str(staged), str(folder.path))}
        finally:
            shutil.rmtree(staged, ignore_errors=True)

    def _failed(self, job: Job, folder: CaseFolder, error: Exception) -> Status:
        if not isinstance(error, UserError):
            logger.error("Unexpected error in %s", folder.name, exc_info=error)
            error = UserError(f"{job.source.path}: {type(error).__name__}: {error}", Fault.UNEXPECTED)
        if error.code != Fault.PROTECTED:
            self._retire_if_outdated(folder, job.source)
        return {"case": folder.name, "status": "failed", "error": str(error), "error_code": error.code}

    def _refuse_edits(self, folder: CaseFolder) -> None:
        foreign = folder.foreign_files(self.outputs)
        self._refuse(folder, f"a {foreign[0]} that was edited or put there by someone" if foreign else None)

    def _refuse(self, folder: CaseFolder, content: str | None) -> None:
        if content and not self.results.overwrite:
            raise UserError(f"{folder.path} holds {content}. {ADVICE}", Fault.PROTECTED)

    def _reusable(self, folder: CaseFolder, job: Job, key: str) -> dict[str, Any] | None:
        stamps = folder.stamps()
        own, later = stamps.get(self.kind), stamps.get(MEASUREMENT)
        if own is None or own.key != key or (later and later.key is None):
            return None
        expected = own.files
        if later and later is not own:  # measuring has since replaced some of the files, as it was asked to
            measured = self.results.measure_files
            expected = {
                name: digest for name, digest in expected.items() if not any(fnmatchcase(name, p) for p in measured)
            }
            expected |= {
                name: digest for name, digest in later.files.items() if any(fnmatchcase(name, p) for p in self.outputs)
            }
        return own.facts if expected == folder.digests(self.outputs) and set(job.needs) <= expected.keys() else None

    def _retire_if_outdated(self, folder: CaseFolder, source: Source) -> None:
        """A result stays for as long as its input is what it was, whatever else went wrong."""
        stamp = folder.stamp(self.kind)
        if stamp is None or stamp.path != path_key(source.path):
            return
        try:
            outdated = file_digest(source) != stamp.content
        except UserError:
            outdated = True
        if outdated:
            folder.retire(self.kind, self.outputs)


def is_of_another_input(folder: CaseFolder, kind: str, source: Source) -> bool:
    """Two folders may each hold a ct.nii.gz. A file that has only moved, or only changed, is not another."""
    stamp = folder.stamp(kind)
    return stamp is not None and stamp.path != path_key(source.path) and stamp.content != file_digest(source)


def _done(folder: CaseFolder, facts: dict[str, Any], **how: Any) -> Status:
    public = {name: value for name, value in facts.items() if name not in ("lasting_warnings", "grid", "measured_with")}
    return {"case": folder.name, "status": "done", "error": None, **how, **public}


def conclude(statuses: Sequence[Status], output_dir: Path) -> None:
    """Say how the run went, and end with an error if any case failed."""
    failed = [status for status in statuses if status["status"] == "failed"]
    if rank() > 0:
        return
    reused = sum(status.get("reused", False) for status in statuses)
    logger.info(
        "%d cases done (%d unchanged since the last run). Results: %s", len(statuses) - len(failed), reused, output_dir
    )
    if failed:
        lines = (f"- {status['case']}: {status['error']}" for status in failed)
        raise UserError("\n".join([f"{len(failed)} of {len(statuses)} cases failed:", *lines]))
