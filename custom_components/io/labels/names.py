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
    UNKNOWN = "unknown"  # none of its words is known
    UNCLEAR = "unclear"  # its words may mean several things


SYNONYMS = {
    "lumen": r"lumen|lumina|blood|bloodpool|flow",
    "thrombus": r"thromb\w*|tromb\w*|ilt|clots?",
    "aneurysm": r"aneur[yi]sm\w*|u?ia|lesions?|sac|dome",
}
# An outline decides the diameter, so each word of its name must be known: a chest wall is no outer wall.
FILLERS = r"mask|seg|segmentation|label|final|manual|whole|total|full|and|of|the"
PLACES = (
    r"left|right|l|r|common|internal|external|arter(y|ies)|abdominal|thoracic|(infra|supra)renal|(de|a)scending|arch"
)
OUTLINES = {
    Role.OUTER: (r"outer|outerwall|wall|adventitia", r"aort(a|ic|e)|vessel|aaa|aneurysm|sac"),
    Role.ILIAC: (r"iliacs?", PLACES),
    Role.AORTA: (r"aort(a|ic|e)", rf"{PLACES}|iliacs?"),
}
SAC = r"aneur[yi]sm\w*|aaa|sac"  # in an aorta, this may be lumen, thrombus or both
NEGATIONS = r"no|non|not|without|minus|less|except"
VESSELS = r"arter(y|ies)|vessels?|parent|aort(a|ic)"
# TotalSegmentator's structures, and what else is drawn beside an aneurysm.
OTHER_STRUCTURES = (
    r"liver|spleen|kidneys?|gallbladder|stomach|pancreas|adrenal|lungs?|o?esophagus|trachea|thyroid|bowel|duodenum|"
    r"colon|bladder|prostate|sacrum|vertebra[el]?|spine|spinal|heart|atri(um|al)|ventricle|pulmonary|brachiocephalic|"
    r"subclavian|carotid|vena|veins?|cava|ivc|humerus|scapula|clavic\w+|femur|hip|gluteus|autochthon|"
    r"(ilio)?psoas|brain|skull|ribs?|crest|sternum|costal|bones?|calci\w+|calc|stent|graft|body|skin|couch|tumou?r|[gcp]tv"
)
DEFAULT_NAME = r"segment|segmentation|label|roi|mask|region|structure"
UNDECIDED = Role.UNNAMED, Role.UNKNOWN, Role.UNCLEAR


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
    named = [value for value, own in labels.items() if says(SYNONYMS.get(own, re.escape(own.casefold())))]
    if not is_aortic(labels):
        # A lesion is often named for where it lies, but an "aneurysm's parent artery" is no lesion.
        if not named:
            return Role.OTHER if says(OTHER_STRUCTURES) or says(VESSELS) else Role.UNKNOWN
        is_clear = len(named) == 1 and not (says(NEGATIONS) or says("parent") or re.fullmatch(VESSELS, words[-1]))
        return named[0] if is_clear else Role.UNCLEAR
    is_of_aorta = named or says(SAC) or says(OUTLINES[Role.AORTA][0])
    if says(OTHER_STRUCTURES) or says(NEGATIONS):
        return Role.UNCLEAR if is_of_aorta or says(NEGATIONS) else Role.OTHER
    if named:
        return named[0] if len(named) == 1 else Role.OUTER
    for role, (own, beside) in OUTLINES.items():
        if says(own) and all(re.fullmatch(f"{own}|{beside}|{FILLERS}", word) for word in words):
            return role
    return Role.UNCLEAR if is_of_aorta else Role.UNKNOWN


def is_aortic(labels: Mapping[int, str]) -> bool:
    return dict(labels) == {1: "lumen", 2: "thrombus"}
