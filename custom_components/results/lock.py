"""Sharing a folder: one run at a time, and beside it a review, which takes turns with the run to write."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import BaseFileLock, FileLock, Timeout

from ..errors import Fault, UserError
from ..io.atomic import PARTIAL_PREFIX, writing

CASES_LOCK, TABLE_LOCK = ".cases.lock", ".table.lock"


class Role(NamedTuple):
    """A folder has at most one process in each role. ``scratch`` starts the names of its unfinished files."""

    lock: str
    scratch: str
    busy: str


RUN_ROLE = Role(".lock", PARTIAL_PREFIX, "Another run is writing to {}. Wait for it, or choose another folder.")
REVIEW_ROLE = Role(".review.lock", ".reviewing-", "{} is already being reviewed. Open the address that it printed.")


@contextmanager
def claim(folder: Path, role: Role = RUN_ROLE) -> Iterator[None]:
    """Keep others in this role out of the folder. The system frees the lock when this process ends, however it ends."""
    lock = FileLock(folder / role.lock, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise UserError(role.busy.format(folder), Fault.BUSY) from error
    except OSError as error:
        advice = "Choose another folder."
        raise UserError(f"Could not write to {folder}: {error.strerror}. {advice}", Fault.WRITE) from error
    try:
        for leftover in folder.glob(f"{role.scratch}*"):
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink(missing_ok=True)
        yield
    finally:
        lock.release()


def exclusive(folder: Path, name: str = CASES_LOCK) -> BaseFileLock:
    """Held for the moment in which files are moved into place. It waits for its turn, and may be nested."""
    return FileLock(folder / name, is_singleton=True)


@contextmanager
def staging(folder: Path, role: Role) -> Iterator[Path]:
    """An empty hidden folder, on the same disk as the files that it is to replace."""
    staged = folder / f"{role.scratch}{uuid.uuid4().hex[:8]}"
    with writing(folder):
        staged.mkdir()
    try:
        yield staged
    finally:
        shutil.rmtree(staged, ignore_errors=True)
