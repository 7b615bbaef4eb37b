"""The loader's processes hand over their batches in shared memory, of which a container has only 64 MB by default."""

import logging
import math
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import Fault, UserError
from ..model import Recipe
from ..ranks import world_size

SHARED_MEMORY = Path("/dev/shm")
BYTES_A_VOXEL = 9  # two channels of float32, and the label
BATCHES_A_WORKER = 4  # the two that it prepares ahead, the one in use and the one before
LEAST_BYTES = 2**20  # the queues and their locks lie there too
EXHAUSTED = re.compile(r"shared memory|\bshm\b|</torch_|Bus error", re.IGNORECASE)
ADVICE = "give the machine more shared memory (in Docker, --shm-size 8g)"

logger = logging.getLogger(__name__)


def workers_that_fit(workers: int, recipe: Recipe) -> int:
    """All or none. Where a worker finds no room, torch may wait for its batch for ever."""
    if not workers or not SHARED_MEMORY.is_dir():
        return workers
    batch = recipe.batch_size * math.prod(recipe.patch_size) * BYTES_A_VOXEL
    needed = LEAST_BYTES + world_size() * workers * BATCHES_A_WORKER * batch
    if (free := shutil.disk_usage(SHARED_MEMORY).free) >= needed:
        return workers
    logger.warning(
        "Loading patches in %d processes needs %d MB of shared memory, and %s has %d MB free. Training goes on as with "
        "--workers 0, which gives the same model but may be slower. To use the processes, %s.",
        *(workers, needed >> 20, SHARED_MEMORY, free >> 20, ADVICE),
    )
    return 0


@contextmanager
def reporting_exhaustion() -> Iterator[None]:
    """Another program may fill the shared memory after training has begun."""
    try:
        yield
    except RuntimeError as error:
        if not EXHAUSTED.search(str(error)):
            raise
        raise UserError(
            f"The processes that load patches ran out of shared memory. Run again with --workers 0, or {ADVICE}.",
            Fault.SETTING,
        ) from error
