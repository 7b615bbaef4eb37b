"""Whether a file is named for a structure, and for which case's."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .names import FILLERS, OTHER_STRUCTURES, OUTLINES, PLACES, SAC, SYNONYMS, Role, words_of

OWN = "|".join(["vessels|arteries", *SYNONYMS.values(), *(own for own, _ in OUTLINES.values())])
QUALIFIERS = rf"{FILLERS}|{PLACES}|true|false|mural|intraluminal|pool"
WHOLE_LABELS = SAC, SYNONYMS["lumen"], OUTLINES[Role.AORTA][0]  # each may be all of a case's label
NUMBERED_BONE = re.compile(r"(rib|vertebra).*", re.IGNORECASE)
ALSO_OF_CASES = r"stent|graft|brain|body|carotid|tumou?r"  # as in p1_stent, a scan of a patient who has one


class StructureName(NamedTuple):
    case: str
    structure: str


def structure_in(stem: str) -> StructureName | None:
    """
    >>> [structure_in(stem) for stem in ("p1_true_lumen", "urinary_bladder", "aorta_001", "aorta_b")]
    [StructureName(case='p1', structure='true_lumen'), StructureName(case='', structure='urinary_bladder'), None, None]
    """
    parts = list(re.finditer(r"[^-_ .]+", stem))
    for index, part in enumerate(parts):
        rest, case = stem[part.start() :], stem[: parts[index - 1].end()] if index else ""
        if re.search(r"\d", rest) and not NUMBERED_BONE.fullmatch(rest):
            continue
        words = words_of(rest)
        is_own = _any(OWN, words) and all(re.fullmatch(f"{OWN}|{QUALIFIERS}", word) for word in words)
        if is_own or _any(OTHER_STRUCTURES, words):
            return StructureName("" if re.fullmatch(FILLERS, case.casefold()) else case, rest)
    return None


def may_name_a_case(structure: str) -> bool:
    return _any(ALSO_OF_CASES, words_of(structure))


def differ_only_in_place(structures: Sequence[str]) -> bool:
    """Whether these are one structure at several places, which would be a strange way to divide one case.

    >>> differ_only_in_place(["abdominal_sac", "iliac_aneurysm"]), differ_only_in_place(["true_lumen", "false_lumen"])
    (True, False)
    """
    named = [words_of(name) for name in structures if structure_in(name)]
    kinds = [[word for word in words if not _any(f"{FILLERS}|{PLACES}|iliac", [word])] for words in named]
    return any(all(len(words) == 1 and _any(whole, words) for words in kinds) for whole in WHOLE_LABELS)


def _any(pattern: str, words: list[str]) -> bool:
    return any(re.fullmatch(pattern, word) for word in words)
