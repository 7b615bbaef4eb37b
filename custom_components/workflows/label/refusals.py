"""Slicer shows the body of an HTTP error, where any other error gives only "Internal Server Error"."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException

from ...errors import UserError

UNPROCESSABLE = 422

logger = logging.getLogger(__name__)


@contextmanager
def as_http_error() -> Iterator[None]:
    """Answer the request with the message of a ``UserError``."""
    try:
        yield
    except Exception as error:
        if type(error).__name__ != UserError.__name__:  # a packed bundle has a class of its own
            raise
        logger.warning("%s", error)
        raise HTTPException(UNPROCESSABLE, str(error)) from error
