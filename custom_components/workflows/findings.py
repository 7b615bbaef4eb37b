"""From a mask to its measures, with the one line that sums them up and all that limits them."""

from collections.abc import Sequence

import numpy as np

from ..io import Volume
from ..morphometry import Morphometry, measure_aorta, measure_lesions
from ..reports import CaseResult
from ..tasks import HEAD
from ..transforms.landmarks import has_aortic_contrast, has_cerebral_contrast

NO_CONTRAST = "no arterial contrast"
NO_CONTRAST_WARNING = (
    "The scan shows no arterial contrast. The mask cannot be trusted, and an empty one does not rule out an aneurysm."
)


def measure(
    bundle: str, mask: Volume, scan: Volume | None = None, z_range_mm: Sequence[float] | None = None
) -> Morphometry:
    if bundle == HEAD:
        return measure_lesions(mask.array, mask.affine, image=None if scan is None else scan.array)
    return measure_aorta(mask.array, mask.affine, z_range_mm=(z_range_mm[0], z_range_mm[1]) if z_range_mm else None)


def describe_case(
    name: str,
    bundle: str,
    mask: Volume,
    scan: Volume | None,
    *,
    model: dict[str, str] | None = None,
    warnings: Sequence[str] = (),
    z_range_mm: Sequence[float] | None = None,
) -> CaseResult:
    morphometry = measure(bundle, mask, scan, z_range_mm)
    has_contrast = has_cerebral_contrast if bundle == HEAD else has_aortic_contrast
    if scan is not None and not has_contrast(scan):
        warnings = [NO_CONTRAST_WARNING, *warnings]
    finding = NO_CONTRAST if NO_CONTRAST_WARNING in warnings else _finding(bundle, mask, morphometry)
    warnings = list(dict.fromkeys([*warnings, *morphometry.warnings]))
    return CaseResult(name, bundle, mask, scan, morphometry, finding, warnings, model)


def _finding(bundle: str, mask: Volume, morphometry: Morphometry) -> str:
    if bundle == HEAD:
        count = len(morphometry.values["lesions"])
        return "no aneurysm found" if count == 0 else "1 aneurysm" if count == 1 else f"{count} aneurysms"
    diameter = morphometry.values["aneurysm"]["max_diameter_mm"]
    if diameter is not None:
        return f"greatest diameter {diameter:.0f} mm"
    return "aorta not measurable" if np.any(mask.array) else "no aorta found"
