"""Errors and warnings. Each has a code for programs, and a sentence for people."""

from collections.abc import Iterable
from enum import StrEnum


class Fault(StrEnum):
    INPUT = "input"  # a scan, a label or a list of them
    SETTING = "setting"  # a flag or a config
    MODEL = "model"  # stored weights, their recipe or their checkpoint
    PROTECTED = "protected"  # the run would replace work that is not its own
    BUSY = "busy"
    WRITE = "write"
    DIVERGED = "diverged"
    UNEXPECTED = "unexpected"


class UserError(Exception):
    """A problem with the user's files or flags. The message names the file, the cause and what to do.

    Commands print it without a traceback. It is an ordinary exception, so a server that hosts a bundle survives it.
    """

    def __init__(self, message: str, code: Fault = Fault.INPUT) -> None:
        super().__init__(message)
        self.code = code


class Notice(str):
    """The sentence of a warning, which carries its ``code``, and the place that it is about if it has one.

    >>> Notice("has_gap", "The mask has a gap.").code
    'has_gap'
    """

    code: str
    ras_mm: tuple[float, ...] | None

    def __new__(cls, code: str, text: str, ras_mm: Iterable[float] | None = None) -> "Notice":
        notice = super().__new__(cls, text)
        notice.code, notice.ras_mm = code, None if ras_mm is None else tuple(map(float, ras_mm))
        return notice

    def __getnewargs__(self) -> tuple[str, str, tuple[float, ...] | None]:  # type: ignore[override]
        return self.code, str(self), self.ras_mm
