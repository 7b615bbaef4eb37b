"""Where a lesion does not look like an aneurysm: a compact sac of blood on an artery."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...io.volume import Volume
from ..doubt import Doubt, Sign
from ..grid import sample

ELONGATED = Sign("elongated", 1.7, 2.3, "Lesion {number} is long like a vessel: {:.1f} times a ball of its volume.")
BONE = Sign("bone", 650, 900, "Lesion {number} is as dense as bone or metal ({:.0f} HU).")
MANY = Sign("many_lesions", 2, 5, "{:.0f} lesions are more than most patients have.")
NO_NECK_WEIGHT = 0.55  # a lesion on no artery is usually false, but a clotted or fusiform one has no neck either
SPECK_WEIGHT = 0.35
CONTACTS_WEIGHT = 0.2


def lesion_doubts(lesions: list[dict[str, Any]], scan: Volume | None, necks_sought: int) -> Iterator[Doubt]:
    yield MANY.doubt(len(lesions))
    for lesion in lesions:
        number, place = lesion["number"], tuple(lesion["point_ras_mm"])
        if lesion["max_diameter_mm"] is None or lesion["few_voxels"]:
            yield Doubt("speck", SPECK_WEIGHT, f"Lesion {number} is only a speck or a sliver.", place)
            continue
        ball_mm = np.cbrt(6 * lesion["volume_mm3"] / np.pi)
        yield ELONGATED.doubt(lesion["max_diameter_mm"] / ball_mm, place, number=number)
        if scan is None or number > necks_sought:
            continue
        yield BONE.doubt(sample(scan, np.array([place]))[0], place, number=number)
        if lesion["neck_diameter_mm"] is None:
            text = f"Lesion {number} has no neck. {lesion['reasons']['neck_diameter_mm']}"
            yield Doubt("no_neck", NO_NECK_WEIGHT, text, place)
        elif lesion["neck_ambiguous"]:
            text = f"Lesion {number} touches vessels in several places, as a piece of vessel does."
            yield Doubt("neck_ambiguous", CONTACTS_WEIGHT, text, place)
