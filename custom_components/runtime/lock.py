"""One run at a time in a folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import Fault, UserError
from ..io.atomic import PARTIAL_PREFIX
from .ranks import gather, rank

LOCK = ".lock"


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Keep other runs out of the folder. The system frees the lock when this process ends, however it ends."""
    lock = FileLock(folder / LOCK, timeout=0)
    if rank() == 0:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout as error:
            raise UserError(
                f"Another run is writing to {folder}. Wait for it, or choose another folder.", Fault.BUSY
            ) from error
        except OSError as error:
            raise UserError(
                f"Could not write to {folder}: {error.strerror}. Choose another folder.", Fault.WRITE
            ) from error
        for leftover in folder.glob(f"{PARTIAL_PREFIX}*"):
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
    try:
        gather(None)
        yield
    finally:
        lock.release()
