"""Running out of memory, which each library reports in its own words."""

import re

from .errors import UserError

# ITK, C++ on Linux and on Windows, ITK's NRRD library, and torch on the CPU.
ALLOCATION_FAILED = re.compile(
    r"Failed to allocate memory|bad.alloc|[mc]alloc\(.*\) failed|can't allocate memory|not enough memory", re.IGNORECASE
)


def is_out_of_memory(error: BaseException) -> bool:
    """SimpleITK raises a ``RuntimeError`` for this as for a damaged file, so only the text tells them apart."""
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and ALLOCATION_FAILED.search(str(error)) is not None
    )


def out_of_memory(task: str) -> UserError:
    return UserError(
        f"There is not enough memory to {task}. Close other programs, crop the scan, or use a machine with more memory."
    )
