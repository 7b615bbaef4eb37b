"""Model-labelled aortas for the real scans that the starter learns from, or is checked on:
``python -m starters.aorta_labels MODEL SCANS OUT``.

The model's lumen is refined from the image in a patient's brightest phase, and carried to the other phases.
``aorta_labels.json`` says, for the folders ``train`` and ``check``, which scan follows which, and holds what was
corrected after looking at each. Those corrections are to the masks of release 0.1.0's starter, so that is the
model to give.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from custom_components import segment
from custom_components.io import Volume, read_json, read_scan, source_of, write_volume
from custom_components.morphometry.grid import resample, world_bounds
from custom_components.resample import Grid, interpolate
from custom_components.voxels import bounding_box, crop, to_ras_order

from .edges import refined, signed_distance
from .phases import carried

PLAN = read_json(Path(__file__).with_suffix(".json"))
MARGIN_MM = 30


@cache
def outline(model: Path, folder: Path, name: str) -> tuple[Volume, Volume]:
    """A scan in RAS order, and the signed distance to its aorta's edge on a grid of 1 mm."""
    path, plan = folder / f"{name}.nii.gz", PLAN[folder.name][name]
    scan = to_ras_order(read_scan(source_of(path)))
    if "from" in plan:
        source, distance = outline(model, folder, plan["from"])
        return scan, carried(distance, source, scan)
    found = segment(path, model)[0]
    lumen = to_ras_order(Volume((found.array == 1).astype(np.float32), found.affine))
    bounds = world_bounds(crop(lumen, bounding_box(lumen.array, MARGIN_MM / lumen.spacing * [1, 1, 99])))
    rough = resample(lumen, bounds + np.outer([1, -1], [0, 0, lumen.spacing[2] / 2 + 1]), 1.0)
    rough = Volume(rough.array > 0.5, rough.affine)
    for low, high in plan.get("redraw_between_mm", []):
        _redraw(rough, low, high)
    return scan, refined(scan, rough)


def _redraw(mask: Volume, low_mm: float, high_mm: float) -> None:
    """Replace a stretch by the passage from its lowest section to its highest."""
    low, high = (round(z - mask.affine[2, 3]) for z in (low_mm, high_mm))
    ends = [signed_distance(mask.array[..., z]) for z in (low, high)]
    drift = np.subtract(*(ndimage.center_of_mass(end < 0) for end in ends[::-1]))
    for z, share in zip(range(low, high + 1), np.linspace(0, 1, high - low + 1), strict=True):
        below, above = (ndimage.shift(end, drift * (share - n), order=1, mode="nearest") for n, end in enumerate(ends))
        mask.array[..., z] = (1 - share) * below + share * above < 0


def write_labels(model: Path, folder: Path, out: Path) -> None:
    """Each scan is cut to the slices that its label covers, as an unlabelled aorta would be learnt as background."""
    for name, plan in PLAN[folder.name].items():
        scan, distance = outline(model, folder, name)
        low, high = np.clip(world_bounds(distance)[:, 2] + [-3, 3], *plan.get("keep_mm", (-np.inf, np.inf)))
        heights = apply_affine(scan.affine, np.outer(np.arange(scan.array.shape[2]), [0, 0, 1]))[:, 2]
        kept = np.flatnonzero((heights >= low) & (heights <= high))
        scan = crop(scan, (slice(None), slice(None), slice(kept[0], kept[-1] + 1)))
        label = interpolate(distance, Grid.of(scan), None) < 0
        write_volume(out / "images" / f"{name}.nii.gz", scan)
        write_volume(out / "labels" / f"{name}.nii.gz", Volume(label.view(np.uint8), scan.affine))
        print(f"{name}: {label.sum() * scan.voxel_mm3 / 1000:.0f} mL, from z = {low:.0f} to {high:.0f} mm", flush=True)


if __name__ == "__main__":
    write_labels(*map(Path, sys.argv[1:]))
