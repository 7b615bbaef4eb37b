"""Named structures, from any format, made into one mask. A name outranks a number, and nothing is taken by position."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ...errors import UserError
from ..volume import Volume, slice_counts, upward_axis
from .label_map import Numbering, describe_labels
from .names import UNDECIDED, Role, is_aortic

LUMEN, THROMBUS = 1, 2
ATLAS_STRUCTURES = 8  # among so many known organs, an unknown name is another organ
MOST_WITHOUT_LUMEN = 0.5  # of an outline's height; an occlusion is shorter


@dataclass(frozen=True)
class Structure:
    """``place`` is for messages, since a name is free text. ``draw`` gives its voxels, and is called only if needed."""

    place: str
    name: str
    draw: Callable[[], np.ndarray]
    value: int | None = None  # its number in the file, if that tells it from the others


@dataclass(frozen=True)
class Drawing:
    structures: Sequence[Structure]
    shape: tuple[int, ...]
    affine: np.ndarray


@dataclass(frozen=True, eq=False)
class Mask(Volume):
    undivided: bool = False
    """Its names say that it outlines the outer wall, and not what lies within."""


def combined(path: Path, drawing: Drawing, numbering: Numbering) -> Mask:
    parts: dict[int | Role, np.ndarray] = {}
    for meaning, voxels in _understood(path, drawing.structures, numbering):
        parts[meaning] = parts[meaning] | voxels if meaning in parts else voxels
    mask = np.zeros(drawing.shape, np.uint8, order="F")
    outline = parts.get(Role.OUTER, parts.get(Role.AORTA))
    if Role.ILIAC in parts:
        mask[parts[Role.ILIAC]] = LUMEN
    if Role.OUTER in parts and Role.AORTA in parts and LUMEN not in parts:
        parts[LUMEN] = parts[Role.AORTA]  # beside an outer wall, it is the inner one
    if outline is not None:
        if LUMEN in parts:
            _require_lumen_along(path, outline, parts[LUMEN], drawing.affine, numbering.flag)
        mask[outline] = THROMBUS if LUMEN in parts else LUMEN
    # Where they overlap the lower label wins: lumen drawn inside a filled sac stays lumen.
    for label in sorted((label for label in numbering.labels if label in parts), reverse=True):
        mask[parts[label]] = label
    return Mask(mask, drawing.affine, Role.OUTER in parts and not parts.keys() & {LUMEN, THROMBUS})


def _understood(
    path: Path, structures: Sequence[Structure], numbering: Numbering
) -> list[tuple[int | Role, np.ndarray]]:
    """The structures that belong in the mask and are not empty, each with its meaning."""
    meanings = {one: _meaning(one, numbering) for one in structures}
    draw = cache(lambda one: one.draw())
    if sum(meaning == Role.OTHER for meaning in meanings.values()) >= ATLAS_STRUCTURES:
        meanings |= {one: Role.OTHER for one, meaning in meanings.items() if meaning == Role.UNKNOWN}
    wanted = [one for one, meaning in meanings.items() if meaning not in (0, Role.OTHER)]
    drawn = {one: meanings[one] for one in wanted if draw(one).any()}
    is_numbered = all(meaning == Role.UNNAMED or one.value in numbering.by_value for one, meaning in drawn.items())
    for one, meaning in drawn.items():
        if meaning == Role.UNNAMED and len(numbering.labels) == len(drawn) == 1:
            drawn[one] = min(numbering.labels)
        elif meaning == Role.UNNAMED and one.value and one.value in numbering.labels and is_numbered:
            drawn[one] = one.value
    if unclear := [one for one, meaning in drawn.items() if meaning in UNDECIDED]:
        raise _unclear(path, unclear, numbering)
    if is_aortic(numbering.labels) and set(drawn.values()) == {THROMBUS}:
        raise UserError(
            f"{path} has thrombus and no lumen. Keep each case's structures together, in one file or folder."
        )
    if not wanted and Role.OTHER in meanings.values():
        raise UserError(
            f"{path} holds only other structures, and the labels are {describe_labels(numbering.labels)}. "
            f"Give another file, or say which is meant with {numbering.flag} NAME:LABEL."
        )
    return [(meaning, draw(one)) for one, meaning in drawn.items()]


def _meaning(structure: Structure, numbering: Numbering) -> int | Role:
    meaning = numbering.meaning_of(structure.name)
    if meaning in (*UNDECIDED, Role.OTHER) and structure.value is not None:
        return numbering.by_value.get(structure.value, meaning)
    return meaning


def _unclear(path: Path, structures: list[Structure], numbering: Numbering) -> UserError:
    key = "NAME" if structures[0].value is None else structures[0].value
    return UserError(
        f"{path} does not make clear which label its {' or '.join(one.place for one in structures)} is. Name each "
        f"{' or '.join(numbering.labels.values())}, or convert it by name or number, as in {numbering.flag} "
        f"{key}:LABEL (the label 0 drops it)."
    )


def _require_lumen_along(path: Path, outline: np.ndarray, lumen: np.ndarray, affine: np.ndarray, flag: str) -> None:
    """Where the lumen was simply not drawn, the whole aorta would become thrombus."""
    outlined, open_ = (slice_counts(part, upward_axis(affine)) > 0 for part in (outline, lumen))
    if np.mean(~open_[outlined]) > MOST_WITHOUT_LUMEN:
        raise UserError(
            f"{path} has a lumen along under half of its aorta, so the rest cannot be taken for thrombus. "
            f"Draw both over the same stretch, or drop one with {flag} NAME:0."
        )
