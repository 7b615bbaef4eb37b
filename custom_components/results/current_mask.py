"""A case's current mask: a person's correction, or else the given or the model's mask, with the points applied."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import Fault, Notice, UserError
from ..io import Scan, Source, Volume, content_digest, read_mask
from ..io.grids import Forms
from ..io.layouts.tree import file_source
from ..io.points import ANEURYSM, AORTA, LESION_KINDS, MASK_POINT_KINDS, Point
from ..io.scans import open_file
from ..io.source import AUTOMATIC_MASK, GIVEN_MASK, RESULT_MASK, reading
from ..lesions.corrections import follow
from ..lesions.evidence import Evidence, candidates_beside, centroid_of, lesions_in
from ..lesions.pieces import box_of, piece_at, pieces_of
from ..reports.case.result import AUTOMATIC, CORRECTED, GIVEN, POINTED
from ..tasks.base import NO_CONTRAST, WRONG_BODY_PART
from .case import CORRECTED_MASK, PROBABILITY, Case
from .model_output import Outlines, read_probability
from .review import Review
from .sources import ScanFile

OVERRULED, LABEL_REMOVED = "point_overruled", "label_removed"
LEAST_REMOVED_ML = 5  # less false thrombus than this is often removed on purpose
NO_MASK = "{} has lost the model's mask, or a run was stopped while it wrote that. Segment its scan again."


class MaskFile(NamedTuple):
    """A mask on the case's grid, with the file that it was read from and the hash of its voxels."""

    path: Path
    mask: Volume
    digest: str


@dataclass(frozen=True, eq=False)
class CurrentMask:
    """``start`` is the mask before the points. ``review`` has its new points and verdict tied to these masks."""

    mask: Volume
    source: str
    start: MaskFile
    review: Review
    warnings: list[Notice] = field(default_factory=list)
    evidence: Evidence = field(default_factory=Evidence)

    @cached_property
    def digest(self) -> str:
        return self.start.digest if self.mask is self.start.mask else content_digest(self.mask)


class Masks:
    """Reads a case's masks onto one grid: the scan's, or with no scan that of the masks that we wrote.

    Args:
        in_memory: masks that need not be read again, by their files' names.
    """

    def __init__(self, case: Case, scan: ScanFile | None, in_memory: dict[str, Volume] | None = None) -> None:
        self.case, self.scan, self.in_memory = case, scan.scan if scan else None, in_memory or {}
        self.superseded: list[str] = []

    @cached_property
    def grid(self) -> Volume | None:
        case = self.case
        file = case.file_of(AUTOMATIC_MASK) or case.file_of(GIVEN_MASK)
        file = file or (case.path / RESULT_MASK if RESULT_MASK in case.listing else None)
        if self.scan or not file:
            return self.scan
        with reading(file_source(file, case.name)):
            header = open_file(file, least=1)
        return Scan(np.broadcast_to(np.int16(0), header.shape), header.affine, forms=header.forms)

    @property
    def forms(self) -> Forms | None:
        return getattr(self.grid, "forms", None)

    def read(self, source: Source) -> MaskFile:
        mask = self.in_memory.get(source.path.name) or read_mask(source, labels=self.case.task.labels, like=self.grid)
        return MaskFile(source.path, mask, content_digest(mask))

    def require_one_grid(self) -> None:
        """Refuses a scan on whose grid the case's own mask does not lie."""
        _ = self.base

    @property
    def written(self) -> MaskFile:
        """``mask.nii.gz`` as it is."""
        return self.read(file_source(self.case.path / RESULT_MASK, ""))

    @cached_property
    def automatic(self) -> MaskFile | None:
        return self.read(file_source(file, "")) if (file := self.case.file_of(AUTOMATIC_MASK)) else None

    @cached_property
    def base(self) -> MaskFile | None:
        """What a correction corrects. A given mask outranks the model's, unless the two are the same."""
        given = self.read(file_source(file, "")) if (file := self.case.file_of(GIVEN_MASK)) else None
        return given if given and not (self.automatic and self.automatic.digest == given.digest) else self.automatic

    @cached_property
    def correction(self) -> MaskFile | None:
        case, found = self.case, {source.path.name: self._drawn(source) for source in self.case.corrections}
        record, edit = case.record, found.get(RESULT_MASK)
        if edit and record and RESULT_MASK in record.written and edit.digest == record.mask:
            del found[RESULT_MASK]  # it was only saved again
        elif edit and case.is_ours(CORRECTED_MASK):
            self.superseded.append(found.pop(CORRECTED_MASK).path.name)  # the edit was made on a copy of that one
        base = self.base and self.base.digest
        # The model's mask, copied over the current one, is a decision too. Under any other name it is only a copy.
        distinct = {
            one.digest: one for name, one in reversed(found.items()) if name == RESULT_MASK or one.digest != base
        }
        if len(distinct) > 1:
            raise conflict(case, [one.path for one in distinct.values()])
        has_points = any(one.point.kind in MASK_POINT_KINDS for one in case.review.points)
        return next((one for one in distinct.values() if one.digest != base or has_points), None)

    def _drawn(self, source: Source) -> MaskFile:
        drawn = self.read(source)
        if len(source.structures) == 1 and self.base and drawn.mask.array.max() < self.base.mask.array.max():
            raise UserError(
                f"{source.path} holds only one structure, so it may not be meant as this case's correction. "
                "If it is, rename it to mask_corrected. If not, move it out of the folder."
            )
        return drawn


def conflict(case: Case, files: Sequence[Path]) -> UserError:
    return UserError(
        f"{case.name} has different corrections: {' and '.join(map(str, files))}. "
        "Keep the right one, and delete the other or move it out of the folder.",
        Fault.PROTECTED,
    )


def current_mask(masks: Masks, review: Review, outlines: Outlines) -> CurrentMask:
    case, start = masks.case, masks.correction or masks.base
    if start is None:
        raise UserError(NO_MASK.format(case.name))
    segmentation = case.segmentation
    warnings = segmentation.notices if segmentation else []
    review = review.with_points_placed_on(masks.correction.digest if masks.correction else "")
    if start is masks.automatic and segmentation:
        source = POINTED if any(one.point.kind in MASK_POINT_KINDS for one in review.points) else AUTOMATIC
        current = CurrentMask(start.mask, source, start, review, warnings, Evidence.from_json(segmentation.evidence))
        if all(warning.code != WRONG_BODY_PART for warning in warnings):
            current = _with_lesion_points(_with_aorta_points(current, outlines), masks, outlines)
    else:
        if problem := case.task.mask_problem(start.mask, masks.scan):
            raise UserError(f"{start.path} {problem}")
        source = CORRECTED if masks.correction and (masks.base or segmentation) else GIVEN
        own = [warning for warning in warnings if warning.code == NO_CONTRAST and not masks.scan]
        own += _removed_labels(masks)
        current = _with_lesion_points(CurrentMask(start.mask, source, start, review, own), masks, outlines)
    return replace(current, review=review.with_verdict_of(current.digest)) if review.verdict else current


def _removed_labels(masks: Masks) -> list[Notice]:
    """An editor may have saved only one of several segments. The file cannot show whether that was meant."""
    labels, notices = masks.case.task.labels, []
    if masks.correction and masks.base and len(labels) > 1:
        for value, name in labels.items():
            before_ml = np.count_nonzero(masks.base.mask.array == value) * masks.base.mask.voxel_mm3 / 1000
            if before_ml >= LEAST_REMOVED_ML and not (masks.correction.mask.array == value).any():
                text = f"The correction has no {name}, and the mask before it had {before_ml:.0f} mL."
                notices.append(
                    Notice(LABEL_REMOVED, f"{text} If you did not mean that, save it again with all its segments.")
                )
    return notices


def _with_aorta_points(current: CurrentMask, outlines: Outlines) -> CurrentMask:
    """They choose among the connected components that the model found, of which its own mask has only one."""
    points = [one.point for one in current.review.points if one.point.kind == AORTA]
    if not points or not (chosen := outlines.vessel_at(points)):
        return current
    array = np.zeros_like(current.mask.array)
    if chosen.voxels:
        array[box_of(chosen.voxels, current.mask)] = chosen.voxels.array
    return replace(current, mask=Volume(array, current.mask.affine), warnings=chosen.warnings)


def _with_lesion_points(current: CurrentMask, masks: Masks, outlines: Outlines) -> CurrentMask:
    case, known, is_models = masks.case, current.evidence, current.source in (AUTOMATIC, POINTED)
    placed = [one for one in current.review.points if one.point.kind in LESION_KINDS]
    if set(known.followed) - {one.point for one in placed}:  # an earlier release stored no mask without them
        raise UserError(NO_MASK.format(case.name))
    points, warnings = [one.point for one in placed if one.point not in known.followed], list[Notice]()
    if masks.correction:
        earlier = [one.point for one in placed if one.placed_on != masks.correction.digest]
        kept, warnings = _beside_later_correction(earlier, current.mask)
        points = [point for point in points if point in kept or point not in earlier]
    if not points:
        return replace(current, warnings=current.warnings + warnings)
    probability = read_probability(case.path / PROBABILITY) if is_models and case.is_ours(PROBABILITY) else None
    followed = follow(points, current.mask, masks.scan, probability, outlines.lesion_at, keep_outlines=not is_models)
    if probability:
        lesions = lesions_in(followed.mask, probability, followed.pointed)
        known = replace(
            known, lesions=lesions, candidates=candidates_beside(followed.mask, followed.marks, probability)
        )
    else:
        pointed = [replace(known.lesion_at(centroid_of(lesion)), pointed=True) for lesion in followed.pointed]
        known = replace(known, lesions=[*pointed, *known.lesions])
    is_same = np.array_equal(followed.mask.array, current.mask.array)
    return replace(
        current,
        mask=current.mask if is_same else followed.mask,
        warnings=current.warnings + warnings + followed.warnings,
        evidence=replace(known, followed=[*known.followed, *points]),
    )


def _beside_later_correction(points: Sequence[Point], mask: Volume) -> tuple[list[Point], list[Notice]]:
    """The points that still mark a lesion, and a warning for each point that the correction contradicts."""
    lesions = pieces_of(mask) if points else []
    on_lesion = [point for point in points if piece_at(lesions, point.ras_mm)]
    text = "The {} no longer counts, because the mask was corrected after it was placed."
    overruled = [point for point in points if (point in on_lesion) != (point.kind == ANEURYSM)]
    kept = [point for point in on_lesion if point.kind == ANEURYSM]
    return kept, [Notice(OVERRULED, text.format(point), point.ras_mm) for point in overruled]
