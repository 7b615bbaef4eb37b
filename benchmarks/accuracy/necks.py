"""``python -m benchmarks.accuracy.necks``: necks of AneuriskWeb's aneurysms, rendered as CTA, against the source's."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from custom_components.io import Volume, read_json, read_mask, source_of
from custom_components.morphometry import measure_lesions
from custom_components.voxels import bounding_box, crop

from ..anatomies import REAL

SPACING_MM = np.array([0.45, 0.45, 0.6])
BLUR_MM, NOISE_HU, BRAIN_HU, BLOOD_HU = 0.35, 15, 35, 350
MARGIN_MM = 10


def rendered(path: Path) -> tuple[Volume, np.ndarray]:
    """The sac's mask and the scan."""
    labels = read_mask(source_of(path), labels={1: "artery", 2: "sac"})
    labels = crop(labels, bounding_box(labels.array == 2, MARGIN_MM / labels.spacing) or ())
    steps = SPACING_MM / labels.spacing
    shape = (labels.array.shape / steps).astype(int)
    blood = ndimage.gaussian_filter((labels.array > 0).astype(np.float32), BLUR_MM / labels.spacing)
    sac, blood = (
        ndimage.affine_transform(one, steps, output_shape=shape, order=1)
        for one in ((labels.array == 2).astype(np.float32), blood)
    )
    hu = BRAIN_HU + (BLOOD_HU - BRAIN_HU) * blood + np.random.default_rng(0).normal(0, NOISE_HU, shape)
    return Volume((sac > 0.5).astype(np.uint8), labels.affine @ from_matvec(np.diag(steps))), hu.astype(np.int16)


def pairs(folder: Path, half: int) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each neck of every second patient, and the lesion of the same rank by volume."""
    for name, necks in sorted(read_json(folder / "necks.json").items())[half::2]:
        mask, scan = rendered(folder / f"{name}.nii.gz")
        lesions = measure_lesions(mask.array, mask.affine, image=scan).values["lesions"]
        yield from zip(sorted(necks, key=lambda neck: -neck["volume_mm3"]), lesions, strict=False)


if __name__ == "__main__":
    for half, use in enumerate(("chosen on", "held out")):
        rows = [
            (neck["neck_diameter_mm"], lesion["neck_diameter_mm"]) for neck, lesion in pairs(REAL / "aneurisk", half)
        ]
        errors = np.diff(np.array(rows, float))[:, 0]
        print(
            f"RESULT {use}: {np.isfinite(errors).sum()} of {len(errors)} necks found; "
            f"bias {np.nanmean(errors):+.2f} mm, SD {np.nanstd(errors, ddof=1):.2f} mm"
        )
