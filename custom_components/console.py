"""How commands speak to the person who typed them."""

import sys
from types import TracebackType

from .errors import UserError
from .memory import is_out_of_memory, out_of_memory

TRUE_WORDS, FALSE_WORDS = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


def started_by_monai() -> bool:
    """Whether this process is ``python -m monai.bundle``, and not a server or a script that hosts a bundle."""
    spec = getattr(sys.modules["__main__"], "__spec__", None)
    return spec is not None and spec.name == "monai.bundle.__main__"


def report_mistakes_briefly() -> None:
    """MONAI wraps an error in sixty lines. When a command dies of a user's mistake, print the message alone."""
    if started_by_monai():
        sys.excepthook = print_briefly


def print_briefly(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    cause: BaseException | None = error
    while cause and not (isinstance(cause, UserError) or is_out_of_memory(cause)):
        cause = cause.__cause__
    if cause:
        print(f"\nError: {cause if isinstance(cause, UserError) else out_of_memory('go on')}", file=sys.stderr)
    elif isinstance(error, KeyboardInterrupt):
        print("\nStopped. Run the same command again to continue.", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)


def as_boolean(value: object) -> object:
    """A typed word for true or false as that value, and anything else as it is."""
    word = str(value).lower()
    return word in TRUE_WORDS if word in TRUE_WORDS + FALSE_WORDS else value
