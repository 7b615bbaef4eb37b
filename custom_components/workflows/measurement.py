"""Measuring any tool's masks, with no model."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .. import ranks
from ..datasets import Inputs
from ..datasets.inputs import required_path
from ..errors import UserError
from ..io import Source, find_masks, find_scans
from ..io.layouts.folders import scans_beside
from ..io.layouts.references import pair_by_name, scan_of, scans_of, why_unrelated
from ..io.points import Point, points_for
from ..io.source import RESULT_MASK
from ..reports.cohort.listing import COHORT_FILES
from ..results.case import CORRECTED_MASK, Case
from ..results.folder import Results, case_holding
from ..results.intake import import_case, import_mask, is_of_something_else, was_copied_from
from ..results.jobs import Outcome, conclude, run_jobs, running, tabulating
from ..results.outliner import stored_outliner
from ..results.record import outputs_named
from ..results.sources import ScanFile
from ..results.update import Request, update_case

MEASUREMENT = "measurement"
CORRECTION_OF = re.compile(
    r"(.+?)(?:[-_ ./](?:corrected|edited|fixed|final|manual|mask|label|seg|segmentation))+", re.I
)


def measure_cohort(
    dataset: Inputs,
    output_dir: Path | str | None,
    *,
    image_dir: Path | str | None = None,
    points: Path | str | None = None,
    report: bool = True,
    overwrite: bool = False,
) -> None:
    folder = required_path(output_dir, "output_dir", "a folder for the results")
    results = Results(folder, dataset.task, overwrite=overwrite)
    offered = find_scans(Path(image_dir), exclude=[folder]) if image_dir else []
    masks = _by_case(find_masks(dataset.root, offered), results)
    found = _scans(list(masks.values()), dataset.root, image_dir, offered)
    scans = {name: ScanFile(source, dataset.hu_offset) for name, source in found.items() if name in masks}
    given = points_for(points, dataset.task.point_kinds, list(masks))
    run = _Run(
        dataset, results, image_dir, points, outputs_named(True, report, False, False, dataset.task.flow_surface)
    )
    with running(results, COHORT_FILES):
        results.sources.given.append(dataset.root)
        results.sources.remember(scans, Path(image_dir or dataset.root))
        with tabulating(results, MEASUREMENT, dataset.root) as statuses:
            jobs = {
                name: partial(run.begin, mask, scans.get(name), given.get(name, [])) for name, mask in masks.items()
            }
            statuses += run_jobs(results, jobs, "Measurement")
            if ranks.rank() == 0:
                results.record(MEASUREMENT, statuses)
        conclude(statuses, folder)


def _by_case(masks: list[Source], results: Results) -> dict[str, Source]:
    """A mask belongs to a case that is there already if it lies in its folder, or is named as its correction."""
    names, own_names, by_case = set(results.names()), {mask.name for mask in masks}, dict[str, Source]()
    for mask in masks:
        holder, named = _holder(mask, results), CORRECTION_OF.fullmatch(mask.name)
        if holder and holder.path.resolve().is_relative_to(results.path.resolve()):
            name = holder.path.resolve().relative_to(results.path.resolve()).as_posix()
            if name in names:  # and not a backup of a case
                by_case.setdefault(name, replace(mask, name=name))
        elif holder and mask.path.name != RESULT_MASK and mask.name.rpartition("/")[0] in own_names:
            continue  # a correction in another results folder comes with its case
        elif named and named[1] in names and mask.name not in names:
            by_case[named[1]] = replace(mask, name=named[1])
        else:
            by_case[mask.name] = mask
    return by_case


def _holder(mask: Source, results: Results) -> Case | None:
    return case_holding(mask.files[0], results.task) if mask.files else None


def _scans(masks: list[Source], root: Path, image_dir: Path | str | None, found: list[Source]) -> dict[str, Source]:
    """By their masks' names. A DICOM label needs no ``image_dir`` if its series lies beside it."""
    if image_dir:
        single = root.is_file() or masks[0].path == root or found[0].path == Path(image_dir)
        referred = {mask.name: scan for mask, scan in scans_of(masks, found).items()}
        return pair_by_name(masks, found, single=single) | referred
    referring = [mask for mask in masks if mask.is_dicom]
    found = scans_beside(masks, root) if referring and root.is_dir() else []
    return {mask.name: scan for mask in referring if (scan := scan_of(mask, found))}


@dataclass(frozen=True)
class _Run:
    dataset: Inputs
    results: Results
    image_dir: Path | str | None
    points_file: Path | str | None
    outputs: list[str]

    def begin(self, mask: Source, scan: ScanFile | None, points: list[Point]) -> Callable[[], Outcome]:
        if self.image_dir and not scan:
            raise UserError(
                f"{self.image_dir} has no scan named {mask.name} for {mask.path}. Give the two the same name."
            )
        if scan and (problem := why_unrelated(mask, scan.source)):
            raise UserError(problem)
        return partial(self._measure, mask, scan and scan.unread(), points)

    def _measure(self, mask: Source, scan: ScanFile | None, points: list[Point]) -> Outcome:
        results, task = self.results, self.dataset.task
        case = self._with_mask(results.case(mask.name), mask, scan)
        request = Request(
            lambda review: review.with_flags(points, self.points_file, task.z_range_mm),
            self.outputs,
            scan,
            partial(stored_outliner, results),
            again=results.overwrite,
        )
        return Outcome.of(*update_case(results, case, request))

    def _with_mask(self, case: Case, mask: Source, scan: ScanFile | None) -> Case:
        """The case, once it holds this mask."""
        results, holder = self.results, _holder(mask, self.results)
        if (holder or mask.path.name == RESULT_MASK) and mask.files[0].parent.resolve() == case.path.resolve():
            numbered = [one for one in case.corrections if self.dataset.label_map and one.path.name != CORRECTED_MASK]
            if not numbered:
                return case
            mask = numbered[0]  # it is converted once, so that later runs need no --label_map
        elif holder and mask.path.name == RESULT_MASK:
            if not (self.dataset.label_map or case.record) or was_copied_from(case, holder):
                return import_case(results, case, holder)
            holder.require_current_mask()
        if is_of_something_else(results, case, scan if case.segmentation else None):
            case = case.set_aside()
        return import_mask(results, case, scan, mask, partial(self.dataset.mask, mask), self.dataset.digest(mask))
