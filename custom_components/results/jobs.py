"""The loop over a cohort. If one case fails, the others continue."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from .. import ranks
from ..errors import Fault, UserError
from ..io import read_json
from ..io.digests import opaque_key
from ..memory import is_out_of_memory, out_of_memory
from ..reports.case.files import MEASUREMENTS
from .case import Case, Changed
from .folder import Results, Status
from .outliner import stored_outliner
from .threads import finished_in_threads
from .update import Request, update_case

ATTEMPTS = 3  # for a case whose files a person or a review changes while it is computed

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """``facts`` go into ``run.json``, and ``data`` to the run's handlers."""

    facts: dict[str, Any]
    data: dict[str, Any] | None = None

    @classmethod
    def of(cls, case: Case, was_computed: bool, data: dict[str, Any] | None = None) -> "Outcome":
        values = read_json(case.path / MEASUREMENTS) if MEASUREMENTS in case.listing else {}
        facts = {key: values[key] for key in ("model", "finding", "warnings") if key in values}
        if case.record and case.record.segmentation:
            facts["inference_seconds"] = case.record.segmentation.inference_seconds
        if case.record and case.record.scan:
            facts["hu_offset"] = case.record.scan.hu_offset
        return cls({"reused": not was_computed, **facts}, data)


# A job does one case. If it returns a function instead, that is the rest, which may run beside the next job.
Job = Callable[[], Outcome | Callable[[], Outcome]]
Finished = tuple[Status, dict[str, Any] | None]


def run_jobs(
    results: Results, jobs: Mapping[str, Job], title: str, on_data: Callable[[dict[str, Any]], None] = lambda _: None
) -> list[Status]:
    """Share the jobs among the ranks, and return every case's status."""

    def statuses(names: Sequence[str]) -> Iterator[Status]:
        # If a handler fails, the cases under way must end before the folder is given up.
        with closing(finished_in_threads(_begin(results, name, jobs[name]) for name in names)) as finished:
            for status, data in finished:
                if data:
                    on_data(data)
                yield status

    return ranks.shared(statuses, list(jobs), title)


def _begin(results: Results, name: str, job: Job) -> Finished | Callable[[], Finished]:
    started = time.perf_counter()

    def finish(step: Job, attempts: int = ATTEMPTS) -> Finished:
        try:
            outcome = step()
            outcome = outcome() if callable(outcome) else outcome
        except Exception as error:  # even a fault of ours must not cost the rest of the cohort
            return (
                finish(job, attempts - 1)
                if isinstance(error, Changed) and attempts
                else (fail(results, name, error), None)
            )
        seconds = round(time.perf_counter() - started, 2)
        return {"case": name, "status": "done", "error": None, "seconds": seconds, **outcome.facts}, outcome.data

    try:
        first = job()
    except Changed:
        return finish(job)
    except Exception as error:
        return fail(results, name, error), None
    return partial(finish, first) if callable(first) else finish(lambda: first)


def fail(results: Results, name: str, error: Exception) -> Status:
    """The status of a case that failed. Its earlier outputs stay only if they are still current."""
    if is_out_of_memory(error):
        error = out_of_memory(f"process {name}")
    if not isinstance(error, UserError):
        logger.error("Unexpected error in %s", name, exc_info=error)
        error = UserError(f"{name}: {type(error).__name__}: {error}", Fault.UNEXPECTED)
    with suppress(UserError):
        if not results.is_current(case := results.case(name)):
            case.withdraw()
    return {"case": name, "status": "failed", "error": str(error), "error_code": error.code}


def update_job(results: Results, name: str, request: Request | None = None) -> Job:
    request = request or Request(outliner=partial(stored_outliner, results))

    def finish() -> Outcome:
        own = replace(request, scan=request.scan and request.scan.unread())
        return Outcome.of(*update_case(results, results.case(name), own))

    return lambda: finish


@contextmanager
def running(
    results: Results, summaries: Sequence[str], device: Any = "cpu", *, distributed: bool = False
) -> Iterator[None]:
    """Join the other ranks, of which the first claims the folder."""
    with ranks.process_group(torch.device(device), required=distributed), ranks.first_only(results.claimed(summaries)):
        yield


@contextmanager
def tabulating(results: Results, kind: str, inputs: Path | None) -> Iterator[list[Status]]:
    """Add this run's statuses to the list. The folder's other cases are then updated, and the table is written."""
    statuses: list[Status] = []
    others: list[Status] = []
    try:
        yield statuses
        names = set(results.names()) - {status["case"] for status in statuses}
        if waiting := ranks.gather([name for name in sorted(names) if not results.is_settled(name)])[0]:
            others = run_jobs(results, {name: update_job(results, name) for name in waiting}, "Updating")
        for status in others:
            if status["error"] and ranks.rank() == 0:
                logger.warning("%s could not be updated: %s", status["case"], status["error"])
    finally:
        if ranks.rank() == 0 and (statuses or results.names()):
            run = f"{kind} {opaque_key(str(inputs.resolve()))}" if inputs and statuses else None
            results.tabulate([*statuses, *others], run)


def conclude(statuses: Sequence[Status], output_dir: Path) -> None:
    """Say how the run went, and end with an error if any case failed."""
    failed = [status for status in statuses if status["status"] == "failed"]
    if ranks.rank() > 0:
        return
    reused = sum(status.get("reused", False) for status in statuses)
    logger.info(
        "%d cases done (%d unchanged since the last run). Results: %s", len(statuses) - len(failed), reused, output_dir
    )
    if failed:
        lines = (f"- {status['case']}: {status['error']}" for status in failed)
        raise UserError("\n".join([f"{len(failed)} of {len(statuses)} cases failed:", *lines]))
