"""The loop over a cohort: one bad case costs only itself, and a rerun does only what has changed."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import UserError
from ..io import Source, read_json, write_json
from ..training.cache import digest_of
from ..training.ranks import rank, shared_map
from ..versions import versions
from .case_folder import CaseFolder

FORMAT_VERSION = 1
ADVICE = "Choose another --output_dir, or add --overwrite true."
Status = dict[str, Any]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """One case's work. ``key`` hashes all that its result depends on; ``work`` fills its folder and returns facts."""

    source: Source
    key: Callable[[], Any]
    work: Callable[[Path], dict[str, Any]]


@dataclass(frozen=True)
class Cohort:
    """``outputs`` are the patterns of the files that this kind of run writes for a case."""

    kind: str
    output_dir: Path
    outputs: Sequence[str]
    overwrite: bool = False

    def run(self, jobs: Sequence[Job]) -> list[Status]:
        return shared_map(self._attempt, jobs, self.kind.capitalize())

    def _attempt(self, job: Job) -> Status:
        name, started = job.source.name, time.perf_counter()
        folder = CaseFolder(self.output_dir / name, self.kind, self.outputs)
        foreign: dict[Path, int] | None = None  # by inode, which writing a file anew changes; None until it may write
        try:
            others = folder.foreign_files()
            if not self.overwrite:
                _refuse_to_replace(folder, job.source, others)
            foreign = {path: path.stat().st_ino for path in others}
            key, earlier = digest_of(FORMAT_VERSION, __version__, job.key()), folder.stamp()
            if not self.overwrite and earlier.get("key") == key and earlier["files"] == folder.digests():
                return {"case": name, "status": "done", "error": None, "reused": True, **earlier["facts"]}
            folder.clear(spare=others)  # a person's files go only once there is a result to replace them
            folder.begin(job.source)
            facts = job.work(folder.path)
            for path in _untouched(foreign):
                path.unlink()
            folder.complete(key, facts)
            seconds = round(time.perf_counter() - started, 2)
            return {"case": name, "status": "done", "error": None, "reused": False, "seconds": seconds, **facts}
        except Exception as error:  # even a fault of ours must not cost the rest of the cohort
            if foreign is not None:
                folder.clear(spare=_untouched(foreign))
            if isinstance(error, UserError):
                return {"case": name, "status": "failed", "error": str(error)}
            logger.exception("Unexpected error in %s", name)
            return {"case": name, "status": "failed", "error": f"{job.source.path}: {type(error).__name__}: {error}"}

    def record(self, statuses: Sequence[Status], **details: Any) -> None:
        """Write ``run.json``. One that another kind of run left in this folder is kept as ``<kind>_run.json``."""
        path = self.output_dir / "run.json"
        if path.is_file() and (earlier := read_json(path).get("run")) != self.kind:
            path.replace(path.with_name(f"{earlier if str(earlier).isalpha() else 'earlier'}_run.json"))
        header = {"format_version": FORMAT_VERSION, "run": self.kind, "versions": versions()}
        write_json(path, {**header, **details, "cases": list(statuses)})


def _refuse_to_replace(folder: CaseFolder, source: Source, foreign: Sequence[Path]) -> None:
    if folder.is_of_another_input(source):
        raise UserError(f"{folder.path} holds the result of another input with this name. {ADVICE}")
    if foreign:
        raise UserError(f"{folder.path} holds a {foreign[0].name} that was edited or put there by someone. {ADVICE}")


def _untouched(inodes: dict[Path, int]) -> list[Path]:
    return [path for path, inode in inodes.items() if path.exists() and path.stat().st_ino == inode]


def refuse_foreign_summaries(output_dir: Path, names: Sequence[str], overwrite: bool) -> None:
    """A run writes ``run.json`` before its tables and pages, so without one they are someone else's."""
    taken = [name for name in names if (output_dir / name).exists()]
    if taken and not overwrite and not (output_dir / "run.json").exists():
        raise UserError(f"{output_dir} holds a {taken[0]} that no run wrote. {ADVICE}")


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
