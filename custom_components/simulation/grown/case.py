"""One grown case, as a function of its seed."""

from collections.abc import Sequence

import numpy as np

from ...io.volume import Volume
from ..draws import choose
from .disease import draw_disease
from .growth import bend, grow
from .patient import Patient
from .rescan import change_phase, rescan
from .vessel import find_vessels

TRUNK_SITES = {"healthy": 0.3, "infrarenal": 0.36, "juxtarenal": 0.16, "thoracic": 0.18}
ILIAC_SHARE = 0.6  # of the scans that show the iliac arteries
TORTUOUS_SHARE = 0.4
VIEW_AROUND_AORTA_MM = (75, 140)


def grow_case(scan: Volume, aorta: Volume, seed: int | Sequence[int]) -> tuple[Volume, Volume]:
    """A new scan and its label, from a scan with no aneurysm and the mask of its aorta. Some are left healthy."""
    rng = np.random.default_rng(seed)
    patient = Patient.of(scan, aorta, rng.uniform(*VIEW_AROUND_AORTA_MM))
    change_phase(rng, patient)
    if rng.random() < TORTUOUS_SHARE:
        bend(rng, patient, find_vessels(patient)[0])
    trunk, iliacs = find_vessels(patient)
    if (site := choose(rng, TRUNK_SITES)) != "healthy":
        grow(rng, patient, draw_disease(rng, patient, trunk, site, ends_in_fork=bool(iliacs)))
    if iliacs and rng.random() < ILIAC_SHARE:
        grow(rng, patient, draw_disease(rng, patient, iliacs[rng.integers(len(iliacs))], "iliac", ends_in_fork=False))
    return rescan(rng, patient)
