"""Keeps the readers' own complaints off the terminal: a refusal is one message, and quotes no header."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

STDERR = 2
_silencing = threading.Lock()


@contextmanager
def quiet_pydicom() -> Iterator[None]:
    """pydicom warns of every value that breaks the standard and quotes it, identifiers included."""
    logger = logging.getLogger("pydicom")
    logger.addFilter(_drop)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.removeFilter(_drop)


@contextmanager
def quiet_highdicom() -> Iterator[None]:
    """highdicom logs the UID of each image that it copies from."""
    logger = logging.getLogger("highdicom")
    level = logger.level
    logger.setLevel(logging.CRITICAL)  # a filter would not reach its modules' loggers
    try:
        with quiet_pydicom():
            yield
    finally:
        logger.setLevel(level)


def _drop(record: logging.LogRecord) -> bool:
    return False


@contextmanager
def quiet_itk() -> Iterator[None]:
    """ITK's codecs print straight to the descriptor, even for sound files such as 12-bit JPEG."""
    with ExitStack() as undo:
        # A second thread would save the silenced descriptor, and restore that one for good.
        if _silencing.acquire(blocking=False):
            undo.callback(_silencing.release)
            saved = os.dup(STDERR)
            undo.callback(os.close, saved)
            undo.callback(os.dup2, saved, STDERR)
            os.dup2(undo.enter_context(Path(os.devnull).open("wb")).fileno(), STDERR)
        yield
