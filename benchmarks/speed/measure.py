"""Time the measuring and reporting of one 512×512×400 case of each bundle: ``python -m benchmarks.speed.measure``."""

import tempfile
import time
from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from custom_components.io.volume import Volume
from custom_components.morphometry.grid import world_bounds
from custom_components.reports import write_case
from custom_components.simulation.simulators import simulate_case

from ..anatomies import TASKS

SHAPE = (512, 512, 400)
TARGET_S = 20
# The seeds give a large sac with thrombus on an aorta that runs up to the arch, and a head with several lesions.
CASES = {"aaa_cacunet": (8, (0.7, 0.7, 1.25)), "uia_mtmu": (3, (0.45, 0.45, 0.5))}


def on_full_grid(volume: Volume, spacing: tuple[float, ...], outside: float) -> np.ndarray:
    """``volume`` in the middle of a scanner's grid, interpolated so that it has no coarse voxels left."""
    mapping = np.linalg.inv(volume.affine) @ full_affine(volume, spacing)
    return ndimage.affine_transform(volume.array, mapping, output_shape=SHAPE, order=1, cval=outside)


def full_affine(volume: Volume, spacing: tuple[float, ...]) -> np.ndarray:
    axes = np.diag(np.multiply(spacing, (-1, -1, 1)))
    return from_matvec(axes, world_bounds(volume).mean(axis=0) - axes @ SHAPE / 2)


def full_case(bundle: str) -> tuple[Volume, Volume]:
    seed, spacing = CASES[bundle]
    scan, label = simulate_case(TASKS[bundle], seed)
    mask = np.zeros(SHAPE, np.uint8)
    for value, part in ((label.array.max(), label.array > 0), (1, label.array == 1)):
        mask[on_full_grid(Volume(part * np.uint8(255), label.affine), spacing, 0) > 127] = value
    affine = full_affine(scan, spacing)
    return Volume(on_full_grid(scan, spacing, -1000), affine), Volume(mask, affine)


def main() -> None:
    for bundle in CASES:
        scan, mask = full_case(bundle)
        start, cpu_start = time.perf_counter(), time.process_time()
        result = TASKS[bundle].describe("benchmark", mask, scan)
        measured = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            write_case(Path(folder), result, TASKS[bundle].page(result))
        end = time.perf_counter()
        print(
            f"{bundle} ({result.finding}): measure {measured - start:.1f} s, report {end - measured:.1f} s, "
            f"total {end - start:.1f} s (CPU {time.process_time() - cpu_start:.1f} s; target under {TARGET_S} s)"
        )


if __name__ == "__main__":
    main()
