"""Finishing one case in a thread while the next is begun."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

MOST_THREADS = 2  # more would only wait for Python's lock, and each holds a scan
Result = TypeVar("Result")


def overlapped(rests: Iterable[Result | Callable[[], Result]]) -> Iterator[Result]:
    """The results in order. Of ``rests``, which is drawn on in this thread, each function is called in another."""
    threads = min(MOST_THREADS, torch.get_num_threads())
    waiting: deque[Future[Result] | Result] = deque()

    def oldest() -> Result:
        first = waiting.popleft()
        return first.result() if isinstance(first, Future) else first

    # A library that restores the filters in one thread would let pydicom quote a header in another.
    with warnings.catch_warnings(), ThreadPoolExecutor(threads) as pool:
        warnings.filterwarnings("ignore", module="pydicom|highdicom")
        for rest in rests:
            waiting.append(pool.submit(rest) if callable(rest) else rest)
            while len(waiting) > threads or (waiting and not _is_running(waiting[0])):
                yield oldest()
        while waiting:
            yield oldest()


def _is_running(work: object) -> bool:
    return isinstance(work, Future) and not work.done()
