"""Finishing one case in a thread while the next is begun."""

import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

MOST_THREADS = 2  # more would only wait for Python's lock, and each holds a scan
Result = TypeVar("Result")


def finished_in_threads(rests: Iterable[Result | Callable[[], Result]]) -> Generator[Result, None, None]:
    """The results in order. Of ``rests``, which is drawn on in this thread, each function is called in another."""
    cores = torch.get_num_threads()
    threads = min(MOST_THREADS, cores)
    waiting: deque[Future[Result] | Result] = deque()

    def oldest() -> Result:
        first = waiting.popleft()
        return first.result() if isinstance(first, Future) else first

    with ExitStack() as undo, ThreadPoolExecutor(threads) as pool:
        undo.callback(torch.set_num_threads, cores)
        undo.enter_context(threadpool_limits(1, "blas"))  # its threads gain nothing on our small products, and spin
        # A library that restores the filters in one thread would let pydicom quote a header in another.
        undo.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="pydicom|highdicom")
        for rest in rests:
            waiting.append(pool.submit(rest) if callable(rest) else rest)
            while len(waiting) > threads or (waiting and not _is_running(waiting[0])):
                yield oldest()
            # With cases piling up, leave them their cores: a network's threads would spin while waiting for each other.
            torch.set_num_threads(max(1, cores - len(waiting)) if len(waiting) > 1 else cores)
        while waiting:
            yield oldest()


def _is_running(work: object) -> bool:
    return isinstance(work, Future) and not work.done()
