"""The density of the blood along a vessel."""

import numpy as np
from scipy import ndimage

from ...io.volume import Volume
from ..grid import sample
from .vessels import Vessel


def blood_hu(vessel: Vessel, scan: Volume) -> tuple[np.ndarray, float]:
    """The lumen's density at each station, as the bolus fades along it, and its noise."""
    sections = {index: section for index, section in enumerate(vessel.lumen.sections) if section}
    if not sections:
        return np.zeros(len(vessel.outer.points)), 0.0
    spokes = np.linspace(0, 1, 16, endpoint=False)
    rings = [(one.centroid + one.outline[(spokes * len(one.outline)).astype(int)]) / 2 for one in sections.values()]
    hu = sample(scan, np.array(rings), order=0)
    middles = np.median(hu, axis=1)
    smoothed = ndimage.median_filter(middles, 9, mode="mirror")  # a section at the scan's edge lies half outside it
    noise = 1.48 * float(np.median(np.abs(hu - middles[:, None])))
    return np.interp(np.arange(len(vessel.outer.points)), list(sections), smoothed), noise
