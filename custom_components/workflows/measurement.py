"""Measuring any tool's masks, with no model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..errors import UserError
from ..io import Source, Volume, file_digest, find_masks, find_scans, source_of
from ..io.digests import grid_digest
from ..io.layouts.folders import scans_beside
from ..io.layouts.references import pair_by_name, scan_of, scans_of, why_unrelated
from ..io.points import Point, points_for
from ..io.source import RESULT_MASK
from ..reports import write_case
from ..reports.case import MEASUREMENTS, REPORT
from ..reports.cohort import COHORT_FILES
from ..runtime import Inputs, ranks
from ..runtime.case_folder import INFERENCE, MEASUREMENT, CaseFolder, origin_of
from ..runtime.cohort import Cohort, Job, conclude, is_of_another_input
from ..runtime.results import Results


def measure_cohort(
    dataset: Inputs,
    output_dir: Path | str | None,
    *,
    image_dir: Path | str | None = None,
    points: Path | str | None = None,
    report: bool = True,
    overwrite: bool = False,
) -> None:
    masks, results = find_masks(dataset.root), Results(output_dir, dataset.task, overwrite=overwrite)
    scans = _scans(masks, dataset.root, image_dir, results.path)
    given = points_for(points, dataset.task.point_kinds, [mask.name for mask in masks])
    jobs = [
        _Case(dataset, results, mask, scans.get(mask.name), image_dir, given.get(mask.name, []), report).job()
        for mask in masks
    ]
    with ranks.process_group(torch.device("cpu")), results.claimed(COHORT_FILES):
        with results.tabulating(MEASUREMENT, dataset.root) as statuses:
            statuses += Cohort(MEASUREMENT, results, results.measure_files).run(jobs)
            if ranks.rank() == 0:
                results.record(MEASUREMENT, statuses)
        conclude(statuses, results.path)


def _scans(masks: list[Source], root: Path, image_dir: Path | str | None, results: Path) -> dict[str, Source]:
    """By their masks' names. A DICOM label needs no ``image_dir`` if its series lies beside it."""
    if image_dir:
        found = find_scans(Path(image_dir), exclude=[results])
        single = root.is_file() or masks[0].path == root or found[0].path == Path(image_dir)
        referred = {mask.name: scan for mask, scan in scans_of(masks, found).items()}
        return pair_by_name(masks, found, single=single) | referred
    referring = [mask for mask in masks if mask.is_dicom]
    found = scans_beside(masks, root) if referring and root.is_dir() else []
    return {mask.name: scan for mask in referring if (scan := scan_of(mask, found))}


@dataclass(frozen=True)
class _Case:
    dataset: Inputs
    results: Results
    mask: Source
    scan: Source | None
    image_dir: Path | str | None
    points: list[Point]
    report: bool

    def job(self) -> Job:
        needs = [REPORT] * self.report
        return Job(self.mask, self._key, self._work, needs=needs, stands=self._inferred, objection=self._objection)

    def _key(self) -> list[Any]:
        if self.image_dir and not self.scan:
            mask = self.mask
            raise UserError(
                f"{self.image_dir} has no scan named {mask.name} for {mask.path}. Give the two the same name."
            )
        if self.scan and (problem := why_unrelated(self.mask, self.scan)):
            raise UserError(problem)
        scan = self.scan and [file_digest(self.scan), self.dataset.offset_of(self.scan)]
        return [
            self.dataset.digest(self.mask),
            scan,
            self.dataset.task.measure_settings,
            (origin := origin_of(self.mask)).as_json(),
            origin.fact("evidence"),
            [vars(point) for point in self.points],
        ]

    def _read_scan(self) -> Volume | None:
        return self.dataset.scan(self.scan) if self.scan else None

    def _work(self, folder: Path) -> dict[str, Any]:
        task, origin = self.dataset.task, origin_of(self.mask)
        scan = self._read_scan()
        mask = self.dataset.mask(self.mask, like=scan)
        if scan and not origin.fact("model") and (problem := task.mask_problem(mask, scan)):
            raise UserError(f"{self.mask.path} {problem}")
        known = {"model": origin.fact("model"), "warnings": origin.warnings, "points": self.points}
        result = task.describe(self.mask.name, mask, scan, **known, evidence=origin.fact("evidence"))
        write_case(folder, result, task.page(result) if self.report else None)
        return {"finding": result.finding, "warnings": result.warnings, "grid": grid_digest(mask)}

    def _inferred(self, folder: CaseFolder) -> dict[str, Any] | None:
        """Inference measured its own mask with the scan at hand, which is more than can be done here without one."""
        stamp = folder.stamp(INFERENCE)
        knows_more = self.scan or self.points or self.dataset.label_map
        if not stamp or not stamp.key or knows_more or origin_of(self.mask).stamp != stamp:
            return None
        settings = self.dataset.task.measure_settings
        wanted = REPORT if self.report else MEASUREMENTS
        intact = wanted in stamp.files and stamp.files == folder.digests(self.results.inference_files)
        same = stamp.facts.get("measured_with", settings) == settings and not folder.stamp(MEASUREMENT)
        return {name: stamp.facts[name] for name in ("finding", "warnings")} if intact and same else None

    def _objection(self, folder: CaseFolder) -> str | None:
        """A mask on the grid of the folder's result is a correction of it. One on another grid is another patient's."""
        own = folder.path / RESULT_MASK
        if own.is_file() and own.samefile(self.mask.path):
            return None
        stamps = folder.stamps()
        if INFERENCE not in stamps and not is_of_another_input(folder, MEASUREMENT, self.mask):
            return None
        grids = {stamp.facts.get("grid") for stamp in stamps.values()} - {None}
        if not grids and own.is_file():
            grids = {grid_digest(Inputs(self.dataset.task).mask(source_of(own)))}
        mask = self.dataset.mask(self.mask, like=self._read_scan())
        return None if grid_digest(mask) in grids else "the result of another input with this name"
