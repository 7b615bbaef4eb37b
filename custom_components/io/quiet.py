"""Keeps the readers' own complaints off the terminal: a refusal is one message, and quotes no header."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..memory import is_out_of_memory

STDERR = 2
_silencing, _using_highdicom = threading.Lock(), threading.RLock()


@contextmanager
def quiet_pydicom() -> Iterator[None]:
    """pydicom warns of every value that breaks the standard and quotes it, identifiers included."""
    logger = logging.getLogger("pydicom")
    drop = logging.Filter("no logger of pydicom's")  # each caller has its own, as another thread may end first
    logger.addFilter(drop)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.removeFilter(drop)


@contextmanager
def quiet_highdicom() -> Iterator[None]:
    """highdicom logs the UID of each image that it copies from."""
    logger = logging.getLogger("highdicom")
    with _using_highdicom, ExitStack() as undo, quiet_pydicom():
        undo.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)  # a filter would not reach its modules' loggers
        yield


@contextmanager
def quiet_itk() -> Iterator[None]:
    """ITK's codecs print straight to the descriptor, even for sound files such as 12-bit JPEG.

    A failed allocation leaves as ``MemoryError``, so that no reader takes it for a damaged file.
    """
    with ExitStack() as undo:
        # A second thread would save the silenced descriptor, and restore that one for good.
        if _silencing.acquire(blocking=False):
            undo.callback(_silencing.release)
            saved = os.dup(STDERR)
            undo.callback(os.close, saved)
            undo.callback(os.dup2, saved, STDERR)
            os.dup2(undo.enter_context(Path(os.devnull).open("wb")).fileno(), STDERR)
        try:
            yield
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise MemoryError from error
            raise
