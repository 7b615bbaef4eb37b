"""What a dual-energy or photon-counting series shows. A material map may be stored in HU, and still is no CT image.

DICOM has standard terms for this. Most scanners predate them, and use words of their own in ImageType or in free text.
"""

import re
from typing import TYPE_CHECKING

from ...errors import Notice
from .tags import lookup, text

if TYPE_CHECKING:
    from pydicom import Dataset


def _words(*patterns: str) -> re.Pattern[str]:
    return re.compile(f"(?<![A-Z])({'|'.join(patterns)})(?![A-Z])")


MATERIAL_MAP, NON_CONTRAST, MONOENERGETIC = "material map", "virtual non-contrast", "virtual monoenergetic"
MATERIAL = "(IODINE|IOD|JOD|IODE|WATER|CALCIUM|HAP|URIC ACID|FAT|IRON)"
MAP_WORDS = _words(
    "MAT (SPECIFIC|FRACTIONAL|MODIFIED|VALUE BASED)|EFF ATOMIC NUM|ELECTRON ?DENSITY",  # the standard's
    rf"GSI MD|{MATERIAL} ?\({MATERIAL}\)",  # GE's pairs of materials
    "IODINE NO WATER|CONTRAST ENH\\S* STRUCT\\w*|URIC ACID",  # Philips
    "(IODINE|IOD|JOD|IODE|CALCIUM|FAT) ?(MAP|DENSITY|OVERLAY|IMAGE|ONLY|KARTE)|BASIS MATERIAL",
    "Z ?EFF(ECTIVE)?|EFF(ECTIVE)? ?Z|RHO ?/? ?Z",
    r"(?<!\d)(?<!\d )MG/(ML|CM3|CC)",  # after a number, it is the strength of the contrast agent
)
# Alone, the word may also describe the injection, so it counts only in a series that was computed from another.
IODINE = _words(r"(?<!WITH )(?<!POST )(?<!MIT )(IODINE|IOD|JOD|IMD|PBV)(?! ?(\d{3}|CONTRAST))")
NON_CONTRAST_WORDS = _words("VNC|GSI VUE|VIRTUAL (NON ?CONTRAST|UNENHANCED|NATIVE)|IODINE REMOVED")
MONOENERGETIC_WORDS = _words("VMI|GSI MONO|MONO ?E|MONOENERGETIC|MONOCHROMATIC")
KEV = re.compile(r"(?<![\d.])(\d{2,3}(?:\.\d+)?) ?KEV")


def spectral_kind(dataset: "Dataset", groups: list["Dataset"], image_type: str) -> str:
    """Empty for conventional CT. It quotes nothing of the header but the energy."""
    description, comments = text(dataset, "SeriesDescription"), text(dataset, "ImageComments")
    typed, described = (re.sub(r"[-_\s]+", " ", one.upper()) for one in (image_type, f"{description}; {comments}"))
    stated = lookup(
        dataset, [*groups, dataset], "MultienergyCTCharacteristicsSequence", "MonoenergeticEnergyEquivalent"
    )
    energies = [stated] if isinstance(stated, float) else KEV.findall(f"{typed}; {described}")
    # The description is often that of the whole protocol, so the image's own type is asked first.
    for words in (typed, described):
        if MAP_WORDS.search(words) or (words is typed and IODINE.search(words)):
            return MATERIAL_MAP
        if NON_CONTRAST_WORDS.search(words):
            return NON_CONTRAST
        if "MAT REMOVED" in words:  # the iodine, or else the bone or calcium
            return NON_CONTRAST if NON_CONTRAST_WORDS.search(described) else "material-removed"
        if MONOENERGETIC_WORDS.search(words) or KEV.search(words):
            break
    else:
        if "ORIGINAL" not in typed and IODINE.search(described.partition(";")[0]):
            return MATERIAL_MAP
        if not energies:
            return ""
    return f"{MONOENERGETIC} ({float(energies[0]):g} keV)" if energies else MONOENERGETIC


def spectral_notice(kind: str) -> Notice:
    return Notice(
        "spectral",
        f"The scan is a {kind} image from spectral CT. Its values differ from those of conventional CT, so the mask "
        "and the measurements may differ too. Compare it only with images of the same kind.",
    )
