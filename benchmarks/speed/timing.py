"""Times one piece of work, in a process of its own so that its peak memory is its own. Linux only."""

import json
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_gb: float
    added_gb: float


def measure(work: str, *arguments: str, repeats: int = 1) -> Timing:
    """The fastest of ``repeats`` runs of ``workloads.<work>(*arguments)``."""
    words = [sys.executable, "-W", "ignore", "-m", __name__, work, str(repeats), *arguments]
    output = subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout
    return Timing(*json.loads(output.splitlines()[-1]))


def _memory_gb(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9


if __name__ == "__main__":
    from . import workloads

    function = getattr(workloads, sys.argv[1])(*sys.argv[3:])
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, times = _memory_gb("VmRSS"), []
    for _ in range(int(sys.argv[2])):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    print(json.dumps([min(times), _memory_gb("VmHWM"), _memory_gb("VmHWM") - before]))
