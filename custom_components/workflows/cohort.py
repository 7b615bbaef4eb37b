"""The loop over a cohort: one bad case costs only itself, and a rerun does only what has changed."""

import hashlib
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import UserError
from ..io import Source, read_json, write_json
from ..io.atomic import PARTIAL_PREFIX
from ..training.cache import digest_of
from ..training.ranks import rank, shared_map
from ..versions import versions

FORMAT_VERSION = 1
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
    """``outputs`` are the patterns of the files that this kind of run writes for a case, and so may replace.

    Those in ``guarded`` may be a person's work, and are replaced only if they are still as a run left them.
    """

    kind: str
    output_dir: Path
    outputs: Sequence[str]
    overwrite: bool = False
    guarded: Sequence[str] = ()

    def run(self, jobs: Sequence[Job]) -> list[Status]:
        return shared_map(self._attempt, jobs, self.kind.capitalize())

    def _attempt(self, job: Job) -> Status:
        name, started = job.source.name, time.perf_counter()
        folder = self.output_dir / name
        stamp = _stamp(self.kind, folder)
        replaceable = False
        try:
            earlier = read_json(stamp) if stamp.is_file() else {}
            obstacle = None if self.overwrite else self._obstacle(folder, earlier, job.source)
            replaceable = obstacle is None
            key = digest_of(FORMAT_VERSION, __version__, job.key())
            if not self.overwrite and earlier.get("key") == key and _is_intact(folder, earlier):
                return {"case": name, "status": "done", "error": None, "reused": True, **earlier["facts"]}
            if not replaceable:
                raise UserError(f"{folder} holds {obstacle}. Choose another --output_dir, or add --overwrite true.")
            self._clear(folder, stamp)
            begun = {"input": str(job.source.path.resolve())}
            write_json(stamp, begun)  # so that what a kill leaves behind is known to be ours
            facts = job.work(folder)
            files = [path.name for path in self._files(folder)]
            write_json(stamp, begun | {"key": key, "files": files, "guarded": self._digests(folder), "facts": facts})
            seconds = round(time.perf_counter() - started, 2)
            return {"case": name, "status": "done", "error": None, "reused": False, "seconds": seconds, **facts}
        except Exception as error:  # even a fault of ours must not cost the rest of the cohort
            if replaceable:
                self._clear(folder, stamp)
            if isinstance(error, UserError):
                return {"case": name, "status": "failed", "error": str(error)}
            logger.exception("Unexpected error in %s", name)
            return {"case": name, "status": "failed", "error": f"{job.source.path}: {type(error).__name__}: {error}"}

    def _obstacle(self, folder: Path, stamp: dict[str, Any], source: Source) -> str | None:
        # Two folders may each hold a ct.nii.gz. A file that has merely moved is not another.
        if stamp and Path(stamp["input"]) != source.path.resolve() and Path(stamp["input"]).exists():
            return f"the result of another input, {stamp['input']}"
        if stamp and "key" not in stamp:
            return None
        changed = [name for name, now in self._digests(folder).items() if stamp.get("guarded", {}).get(name) != now]
        return f"a {changed[0]} that was edited or put there by someone else" if changed else None

    def _digests(self, folder: Path) -> dict[str, str]:
        paths = (folder / name for name in self.guarded)
        return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths if path.is_file()}

    def _files(self, folder: Path) -> list[Path]:
        return [path for pattern in self.outputs for path in folder.glob(pattern)]

    def _clear(self, folder: Path, stamp: Path) -> None:
        if folder.is_dir():
            for path in (stamp, *self._files(folder), *folder.glob(f"{PARTIAL_PREFIX}*")):
                path.unlink(missing_ok=True)
            if not any(folder.iterdir()):
                folder.rmdir()

    def record(self, statuses: Sequence[Status], **details: Any) -> None:
        """Write ``run.json``. One that another kind of run left in this folder is kept as ``<kind>_run.json``."""
        path = self.output_dir / "run.json"
        if path.is_file() and (earlier := read_json(path).get("run")) != self.kind:
            path.replace(path.with_name(f"{earlier if str(earlier).isalpha() else 'earlier'}_run.json"))
        header = {"format_version": FORMAT_VERSION, "run": self.kind, "versions": versions()}
        write_json(path, {**header, **details, "cases": list(statuses)})


def _stamp(kind: str, folder: Path) -> Path:
    """It has a key only once the case is complete."""
    return folder / f".{kind}.json"


def stored_facts(kind: str, folder: Path) -> dict[str, Any]:
    return read_json(_stamp(kind, folder)).get("facts", {}) if _stamp(kind, folder).is_file() else {}


def _is_intact(folder: Path, stamp: dict[str, Any]) -> bool:
    return all((folder / name).is_file() for name in stamp["files"])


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
