"""Bringing one case's outputs into line with its masks and its review."""

import logging
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import Notice, UserError
from ..io import Volume, write_volume
from ..io.labels.own_masks import models_own
from ..io.source import CASE_RECORD, RESULT_MASK
from ..reports import CaseResult, write_case
from ..reports.case.dicom import Maker, write_seg, write_sr
from ..reports.case.files import MEASUREMENTS
from ..reports.case.result import AUTOMATIC, POINTED
from ..reports.case.verdict import write_verdict
from .case import CORRECTED_MASK, KEPT, OUTLINES, Case, review_keys
from .current_mask import LABEL_REMOVED, CurrentMask, Masks, current_mask
from .folder import Results
from .model_output import Outliner, Outlines
from .record import (
    DICOM_SEG_OUTPUT,
    DICOM_SR_OUTPUT,
    EXTRA_OUTPUTS,
    FLOW_SURFACE,
    MEASURES,
    PAGES,
    Record,
    Segmentation,
)
from .review import Review
from .sources import ScanFile

Describe = Callable[..., CaseResult]
NO_SCAN = Notice(
    "no_scan",
    "The mask was measured without its scan, so some measures are missing or estimated. "
    "Name the folder of the scans with --image_dir.",
)
NO_DICOM = Notice("no_dicom", "The DICOM files were left out, as they need the scan and the package highdicom.")
ELSEWHERE = (
    "{} was measured by an earlier release from a mask that is not in its folder. Measure that mask into this folder "
    "again, or save it in the case's folder."
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """What a run asks of a case. With no arguments, it asks only that the case be current.

    Args:
        change: gives the review as it is to be, from the stored one. It is saved only if the case then succeeds.
        outputs: the kinds of file to write. By default, those that the case had.
        scan: by default, the one that the folder remembers.
        outliner: loads a model for this case's points.
        describe: measures, in place of the task's own ``describe``.
        in_memory: masks that need not be read again, by their files' names.
        again: compute the case even if it is current.
        figures_first: write only the mask and its measures now, and leave the other outputs to the next update.
    """

    change: Callable[[Review], Review] = lambda review: review
    outputs: Collection[str] | None = None
    scan: ScanFile | None = None
    outliner: Callable[[Case, ScanFile], Outliner | None] = lambda *_: None
    describe: Describe | None = None
    in_memory: dict[str, Volume] = field(default_factory=dict)
    again: bool = False
    figures_first: bool = False


def scan_for(results: Results, case: Case, request: Request) -> ScanFile | None:
    """The scan of the request, which must be the one that the model saw, or else the one that the folder remembers."""
    if request.scan and case.scan and case.segmentation and not request.scan.is_same_as(case.scan):
        raise not_its_scan(case, request.scan)
    return request.scan or results.sources.scan(case.name, case.scan)


def not_its_scan(case: Case, scan: ScanFile) -> UserError:
    return UserError(f"{scan.source.path} is not the scan that the result of {case.name} was made from.")


@dataclass(frozen=True, eq=False)
class Draft:
    """A case's current mask, with all that is needed to measure it and to write its outputs. Nothing is written yet."""

    masks: Masks
    current: CurrentMask
    outlines: Outlines
    scan: ScanFile | None

    @classmethod
    def of(cls, results: Results, case: Case, request: Request) -> "Draft":
        scan = scan_for(results, case, request)
        masks = Masks(case, scan, request.in_memory)
        outlines = Outlines(
            case.path / OUTLINES if case.is_ours(OUTLINES) else None,
            case.segmentation.settings if case.segmentation else None,
            lambda: request.outliner(case, scan) if scan else None,
        )
        return cls(masks, current_mask(masks, request.change(case.review), outlines), outlines, scan)

    def measure(self, outputs: Collection[str], describe: Describe | None = None, *warnings: Notice) -> CaseResult:
        case, current = self.masks.case, self.current
        review, lacks_scan = current.review, bool(case.scan and not self.scan)
        known: dict[str, Any] = {
            "model": case.segmentation.model if case.segmentation and self._is_models else None,
            "warnings": [*current.warnings, *warnings, *[NO_SCAN] * lacks_scan],
            "points": [one.point for one in review.points],
            "evidence": current.evidence.as_json(),
            "settings": {"z_range_mm": review.z_range_mm, "flow_surface": FLOW_SURFACE in outputs},
        }
        result = (describe or case.task.describe)(case.name, current.mask, self.masks.scan, **known)
        return replace(result, mask_source=current.source)

    def write(self, results: Results, request: Request) -> Case:
        case, current, task = self.masks.case, self.current, self.masks.case.task
        record = case.record or results.new_record()
        stated, asked = current.review.stated(current.digest), _outputs(results, record, request)
        outputs = asked & {MEASURES} if request.figures_first else asked
        with results.staging(case) as staged:
            series, warnings = self._dicom_series(outputs)
            if series and DICOM_SEG_OUTPUT in outputs:
                warnings += write_seg(staged, series.source, current.mask, task.labels, self._maker())
            if MEASURES in outputs:
                result = self.measure(asked, request.describe, *warnings)
                write_case(staged, result, task.page(result) if PAGES in outputs else None)
                write_verdict(staged, staged, stated)
                if series and DICOM_SR_OUTPUT in outputs:
                    write_sr(staged, series.source, result, task.dicom_groups(result.morphometry.values))
            if self.outlines.has_new:
                self.outlines.write(staged / OUTLINES)
            superseded = self._write_masks(staged)
            files = self._mask_files_after(staged, superseded)
            is_another_mask = record.mask_files != files or record.package_version != __version__
            record = replace(
                record,
                scan=self.scan.identity if self.scan else record.scan,
                outputs=sorted(asked),
                has_only_figures=outputs != asked,
                package_version=__version__,
                name=case.name,
                mask=current.digest,
                mask_source=current.source,
                mask_files=files,
                lacks_outlines=self.outlines.is_incomplete,
                lacks_scan=bool(record.scan and not self.scan),
                is_elsewhere=False,
                stated=stated,
                **review_keys(current.review),
            )
            archive = [RESULT_MASK, MEASUREMENTS] * (is_another_mask and MEASUREMENTS in case.listing)
            updated = case.commit(
                record, staged, review=current.review, remove=superseded, archive=archive + superseded
            )
        self._tell_changes(updated)
        return updated

    def _tell_changes(self, updated: Case) -> None:
        before, correction = self.masks.case.record, self.masks.correction
        if before and before.mask != self.current.digest:
            if correction:
                logger.info("%s: took the correction in %s.", updated.name, correction.path.name)
            for warning in (one for one in self.current.warnings if one.code == LABEL_REMOVED):
                logger.warning("%s: %s", updated.name, warning)
            if before.stated["verdict"] and not updated.verdict:
                logger.warning(
                    "%s was %s, but its mask has changed. Review it again.", updated.name, before.stated["verdict"]
                )

    @property
    def _is_models(self) -> bool:
        return self.current.source in (AUTOMATIC, POINTED)

    def _dicom_series(self, outputs: Collection[str]) -> tuple[ScanFile | None, list[Notice]]:
        if {DICOM_SEG_OUTPUT, DICOM_SR_OUTPUT}.isdisjoint(outputs) or (self.scan and not self.scan.source.is_dicom):
            return None, []
        return (self.scan, []) if self.scan and find_spec("highdicom") else (None, [NO_DICOM])

    def _maker(self) -> Maker:
        made = self.masks.case.segmentation or Segmentation({}, [])
        return Maker(made.network_name, made.model.get("Trained on", ""), self.current.source != AUTOMATIC)

    def _write_masks(self, staged: Path) -> list[str]:
        """Returns the corrections that a later one has replaced. A person's own file is never changed."""
        case, current, correction = self.masks.case, self.current, self.masks.correction
        is_edited_in_place = bool(correction and correction.path.name == RESULT_MASK)
        is_unchanged = current.mask is current.start.mask
        if is_edited_in_place and not is_unchanged:
            shutil.copyfile(case.path / RESULT_MASK, staged / CORRECTED_MASK)
        if is_unchanged and current.start is self.masks.automatic:
            shutil.copyfile(current.start.path, staged / RESULT_MASK)
        elif not (is_edited_in_place and is_unchanged):
            description = models_own(current.digest) if self._is_models else ""
            write_volume(staged / RESULT_MASK, current.mask, self.masks.forms, description)
        return [name for name in self.masks.superseded if not (staged / name).exists()]

    def _mask_files_after(self, staged: Path, removed: Collection[str]) -> dict[str, str]:
        case = self.masks.case
        files = dict(case.mask_files)
        edit = files.pop(f"correction {RESULT_MASK}", None) if (staged / RESULT_MASK).exists() else None
        if edit and (staged / CORRECTED_MASK).exists():
            files[f"correction {CORRECTED_MASK}"] = edit
        return {role: digest for role, digest in files.items() if role.removeprefix("correction ") not in removed}


def update_case(results: Results, case: Case, request: Request) -> tuple[Case, bool]:
    """The case as it then is, and whether it had to be computed."""
    if needs_computing(results, case, request):
        return Draft.of(results, case, request).write(results, request), True
    return restate(results, case, request.change(case.review)), False


def needs_computing(results: Results, case: Case, request: Request) -> bool:
    record = case.record or results.new_record()
    is_current = case.is_current and review_keys(request.change(case.review)) == review_keys(case.review)
    if record.is_elsewhere and record.mask_files == case.mask_files:
        if not is_current:
            raise UserError(ELSEWHERE.format(case.name))
        return False
    return not is_current or request.again or _falls_short(results, case, record, request)


def _outputs(results: Results, record: Record, request: Request) -> set[str]:
    """DICOM files and flow surfaces were asked for by name, so they are made again until a run overwrites the case."""
    kept = set() if results.overwrite else set(record.outputs) & set(EXTRA_OUTPUTS)
    return set(record.outputs if request.outputs is None else request.outputs) | kept


def _falls_short(results: Results, case: Case, record: Record, request: Request) -> bool:
    """Whether a case that is current would gain from being computed again."""
    if results.sources.has_changed(case.name, record.scan):
        return True
    if request.scan and (not record.scan or record.scan.files != request.scan.digest):
        return True
    path = results.sources.scan_path(case.name, record.scan)
    if record.scan and not (record.lacks_scan or request.scan or (path and path.exists())):
        return False  # without its scan it would lose measures, so it stays as it is
    is_intact = all(case.is_ours(name) for name in record.written if name not in KEPT)
    has_found_its_scan = record.lacks_scan and bool(request.scan or path)
    is_complete = _outputs(results, record, request) <= set(record.outputs) and not record.has_only_figures
    return has_found_its_scan or record.package_version != __version__ or not (is_intact and is_complete)


def restate(results: Results, case: Case, review: Review) -> Case:
    """Write a new verdict into outputs that are otherwise right."""
    record = case.record or results.new_record()
    if review.verdict and not record.mask and not record.is_elsewhere:
        record = replace(record, mask=Masks(case, None).written.digest)
    review = review.with_verdict_of(record.mask)
    stated = review.stated(record.mask)
    if review == case.review and stated == record.stated and CASE_RECORD in case.listing:
        return case
    with results.staging(case) as staged:
        if stated != record.stated:
            write_verdict(case.path, staged, stated)
        return case.commit(replace(record, stated=stated), staged, review=review, keep=list(record.written))
