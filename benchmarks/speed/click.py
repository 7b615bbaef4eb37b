"""``python -m benchmarks.speed.click SCAN CKPT_DIR I J K``: time a further click beside the whole scan, in MONAI Label.

Run it in MONAI Label's environment. It drives the task that the server does, from the request to the written mask.
"""

import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from custom_components.workflows.label.server import prepare_app

AS_SLICER_ASKS = {"result_extension": ".nrrd", "result_dtype": "uint8", "device": "cpu", "logging": "WARNING"}


def time_click(scan: Path, ckpt_dir: Path, voxel: Sequence[int], repeats: int = 3) -> tuple[float, float]:
    """The seconds of the whole scan, with a network that is already warm, and of a click at that voxel of its file."""
    from custom_components.workflows.label.infer import ClickInferTask

    with tempfile.TemporaryDirectory() as app:
        (name,) = prepare_app(Path(app), [ckpt_dir])
        task = ClickInferTask(str(Path(app) / "model" / name), {})

        def seconds(*clicks: Sequence[int]) -> float:
            started = time.perf_counter()
            mask, _ = task({"image": str(scan), "foreground": list(clicks), **AS_SLICER_ASKS})
            Path(mask).unlink()
            return time.perf_counter() - started

        seconds()
        task.memory.last = None
        return seconds(), median(seconds(voxel) for _ in range(repeats))


if __name__ == "__main__":
    whole, click = time_click(Path(sys.argv[1]), Path(sys.argv[2]), [int(word) for word in sys.argv[3:]])
    print(f"Whole scan {whole:.1f} s; a further click {click:.2f} s, or {click / whole:.1%} of it.")
