"""How a scan is acquired: voxel size, contrast, blur and noise."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..io.volume import Volume
from ..rules import one_of
from .canvas import Canvas
from .draws import Range

BLOOD_HU = 40


@dataclass(frozen=True)
class Protocol:
    """Ranges from which each scan draws. Sizes are in multiples of the body part's finest pixel."""

    pixel: Range = (1.0, 1.6)
    slice_thickness: Range = (1.0, 2.0)
    artery_hu: Range = (120, 600)
    noise_hu: Range = (4, 28)
    blur_voxels: Range = (0.2, 0.8)
    flat_thrombus: bool = False
    iliac_sac_share: float = 0.0

    def spacing(self, rng: np.random.Generator, finest_pixel_mm: float, finest_slice_mm: float) -> np.ndarray:
        pixel = finest_pixel_mm * rng.uniform(*self.pixel)
        return np.round([pixel, pixel, finest_slice_mm * rng.uniform(*self.slice_thickness)], 3)

    def artery(self, rng: np.random.Generator) -> float:
        return float(rng.triangular(self.artery_hu[0], np.mean(self.artery_hu), self.artery_hu[1]))


PROTOCOLS = {
    "routine": Protocol(),
    # A general abdominal scan, in which the aorta is no brighter than the veins and organs.
    "portal": Protocol(slice_thickness=(1.3, 3.3), artery_hu=(110, 240), noise_hu=(6, 22)),
    # No contrast at all.
    "plain": Protocol(slice_thickness=(1.3, 3.3), artery_hu=(32, 52), noise_hu=(6, 22)),
    # Aortas whose lumen is not round, and iliac aneurysms, as on a vascular surgeon's list.
    "irregular": Protocol(artery_hu=(120, 480), flat_thrombus=True, iliac_sac_share=0.35),
    # Outside the routine ranges in noise and blur, to stand for another hospital's scanner.
    "low_dose": Protocol(slice_thickness=(1.8, 2.4), artery_hu=(180, 340), noise_hu=(35, 50), blur_voxels=(0.8, 1.1)),
}


def protocol_named(name: str) -> Protocol:
    one_of(*PROTOCOLS).check("--protocol", name)
    return PROTOCOLS[name]


def acquire(canvas: Canvas, label: np.ndarray, protocol: Protocol) -> tuple[Volume, Volume]:
    """Blur the canvas and add noise. Scan and label come back in LPS voxel order, as scanners store them."""
    rng = canvas.rng
    noise = ndimage.gaussian_filter(rng.standard_normal(canvas.hu.shape, np.float32), [rng.uniform(0.3, 0.8)] * 2 + [0])
    noise *= rng.uniform(*protocol.noise_hu) / noise.std()
    hu = ndimage.gaussian_filter(canvas.hu, rng.uniform(*protocol.blur_voxels), truncate=2.5) + noise
    to_lps = np.diag([-1.0, -1.0, 1.0, 1.0])
    to_lps[:2, 3] = np.array(hu.shape[:2]) - 1
    affine = canvas.affine @ to_lps
    scan = np.clip(np.rint(hu), -1024, 3071).astype(np.int16)
    return Volume(scan[::-1, ::-1].copy(), affine), Volume(label[::-1, ::-1].copy(), affine)
