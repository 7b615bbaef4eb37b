"""What the name of a segment, a region of interest or a file says that it is."""

import re
from collections.abc import Mapping
from enum import Enum


class Role(Enum):
    """What a structure is, where it is not simply one of the labels."""

    OUTER = "outer_wall"  # lumen and thrombus together
    AORTA = "aorta"  # the same, but often drawn for the lumen where there is no thrombus
    ILIAC = "iliac"  # lumen, wherever nothing else is drawn
    OTHER = "other"  # another part of the body
    UNNAMED = "unnamed"  # a tool's default name
    UNCLEAR = "unclear"


SYNONYMS = {
    "lumen": r"lumen|lumina|blood|bloodpool|flow",
    "thrombus": r"thromb\w*|tromb\w*|ilt|clots?",
    "aneurysm": r"aneur[yi]sm\w*|u?ia|lesions?|sac|dome",
}
AORTIC_ROLES = {Role.OUTER: r"outer|outerwall|wall|adventitia", Role.ILIAC: r"iliacs?", Role.AORTA: r"aort(a|ic|e)"}
SAC = r"aneur[yi]sm\w*|aaa|sac"  # in an aorta, this may be lumen, thrombus or both
NEGATIONS = r"no|non|not|without|minus|less|except"
VESSELS = r"arter(y|ies)|vessels?|parent|aort(a|ic)"
# TotalSegmentator's structures, and what else is drawn beside an aneurysm.
OTHER_STRUCTURES = (
    r"liver|spleen|kidneys?|gallbladder|stomach|pancreas|adrenal|lungs?|o?esophagus|trachea|thyroid|bowel|duodenum|"
    r"colon|bladder|prostate|sacrum|vertebra[el]?|spine|spinal|heart|atri(um|al)|ventricle|pulmonary|brachiocephalic|"
    r"subclavian|carotid|vena|veins?|cava|ivc|portal|humerus|scapula|clavic\w+|femur|hip|gluteus|autochthon|"
    r"(ilio)?psoas|brain|skull|ribs?|sternum|costal|bones?|calci\w+|calc|stent|graft|body|skin|couch|tumou?r|[gcp]tv"
)
DEFAULT_NAME = r"segment|segmentation|label|roi|mask|region|structure"
SCAN_NAME = r"cta?|image|img|scan|volume"


def words_of(name: str) -> list[str]:
    """
    >>> words_of("OuterWall_2")
    ['outer', 'wall']
    """
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def plain(name: str) -> str:
    """The same for any spelling of one name. Unlike its words, it keeps digits."""
    return re.sub(r"[\W_]+", "", name.casefold())


def meaning_of(name: str, labels: Mapping[int, str]) -> int | Role:
    """A label's number, or a role.

    >>> [meaning_of(name, {1: "lumen", 2: "thrombus"}) for name in ("ILT", "aortic lumen", "iliac_vena_left")]
    [2, 1, <Role.OTHER: 'other'>]
    """
    words = words_of(name)

    def says(pattern: str) -> bool:
        return any(re.fullmatch(pattern, word) for word in words)

    if exact := [value for value, own in labels.items() if plain(name) == plain(own)]:
        return exact[0]
    if all(re.fullmatch(DEFAULT_NAME, word) for word in words):
        return Role.UNNAMED
    if says(NEGATIONS):
        return Role.UNCLEAR
    named = [value for value, own in labels.items() if says(SYNONYMS.get(own, re.escape(own.casefold())))]
    if not is_aortic(labels):  # a lesion is often named for where it lies
        elsewhere = says(OTHER_STRUCTURES) or says(VESSELS)
        return named[0] if len(named) == 1 else Role.OTHER if elsewhere and not named else Role.UNCLEAR
    if says(OTHER_STRUCTURES):
        return Role.UNCLEAR if says("lumen") and says("stent|graft|calc\\w*") else Role.OTHER
    if named:
        return named[0] if len(named) == 1 else Role.OUTER
    role = next((role for role, pattern in AORTIC_ROLES.items() if says(pattern)), Role.UNCLEAR)
    return Role.UNCLEAR if says(SAC) and role != Role.OUTER else role


def is_aortic(labels: Mapping[int, str]) -> bool:
    return dict(labels) == {1: "lumen", 2: "thrombus"}


def names_a_structure(name: str) -> bool:
    """For any task. A name that ends in a number may be a case's, as ``aorta_001`` is, unless it is a bone's."""
    is_numbered = re.search(r"\d", name) and not re.match(r"rib|vertebra", name.casefold())
    pattern = "|".join([*SYNONYMS.values(), *AORTIC_ROLES.values(), OTHER_STRUCTURES, VESSELS])
    return not is_numbered and any(re.fullmatch(pattern, word) for word in words_of(name))
