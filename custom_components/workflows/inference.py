"""Segmenting and measuring a cohort of scans."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from monai.transforms import Compose
from torch import nn

from .. import __version__, ranks
from ..config.parts import INFERENCE_PARTS, parts_digest
from ..datasets import Inputs
from ..datasets.inputs import required_path
from ..errors import Fault, UserError
from ..events import ScanEvents
from ..io import Source, Volume
from ..io.digests import digest_of
from ..io.layouts.discovery import unread_files
from ..io.points import MASK_POINT_KINDS, Point, points_for
from ..io.source import AUTOMATIC_MASK
from ..lesions.evidence import FORMAT_VERSION as EVIDENCE_VERSION
from ..model import StoredModel
from ..model.pipeline import Pipeline, measured, steps_of
from ..reports import CaseResult
from ..reports.cohort.listing import COHORT_FILES
from ..results.case import Case
from ..results.folder import Results, Status
from ..results.intake import follow_renamed_scans, is_of_something_else, store_segmentation
from ..results.jobs import Outcome, conclude, run_jobs, running, tabulating
from ..results.outliner import ScanOutliner, image_mean
from ..results.record import Segmentation, outputs_named, stored_notices
from ..results.review import Review
from ..results.sources import ScanFile
from ..results.update import Request, update_case
from ..transforms import MeasureMaskd
from ..transforms.steps import Data, as_pred, evidence_of, mask_of

INFERENCE = "inference"
OVERLAPS_UP_TO_VOXELS = 512 * 512 * 600  # a larger scan is finished before the next is read

logger = logging.getLogger(__name__)


class Inference(ScanEvents):
    """The ``evaluator`` of the inference config. Its handlers see each case that is computed, with all its data.

    Args:
        network: takes the model's weights.
        postprocessing: without a ``MeasureMaskd``, only masks are written.
        report: write each case's page and surfaces. Without, only its mask and ``measurements.json``.
    """

    def __init__(
        self,
        dataset: Inputs,
        model: StoredModel,
        network: nn.Module,
        output_dir: Path | str | None,
        *,
        preprocessing: Compose,
        inferer: Callable[..., Any],
        postprocessing: Compose,
        val_handlers: Sequence[Any] = (),
        device: Any = "cpu",
        points: Path | str | None = None,
        overwrite: bool = False,
        report: bool = True,
        dicom_seg: bool = False,
        dicom_sr: bool = False,
        distributed: bool = False,
    ) -> None:
        super().__init__(device, val_handlers)
        self.dataset, self.model, self.network, self.output_dir = dataset, model, network, output_dir
        self.preprocessing, self.inferer, self.postprocessing = preprocessing, inferer, postprocessing
        self.points, self.overwrite, self.report = points, overwrite, report
        self.dicom_seg, self.dicom_sr, self.distributed = dicom_seg, dicom_sr, distributed
        self.measures = any(isinstance(step, MeasureMaskd) for step in steps_of(postprocessing))

    def results(self) -> Results:
        folder = required_path(self.output_dir, "output_dir", "a folder for the results")
        return Results(folder, self.dataset.task, overwrite=self.overwrite)

    def load(self) -> list[nn.Module]:
        if (self.dicom_seg or self.dicom_sr) and not find_spec("highdicom"):
            flag = "--dicom_seg" if self.dicom_seg else "--dicom_sr"
            raise UserError(f"{flag} needs highdicom. Install it: pip install highdicom", Fault.SETTING)
        return [member.to(self.state.device) for member in self.model.load(self.network)]

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        networks, results = self.load(), self.results()
        sources = self.dataset.scans(exclude=results.path)
        points = self.points_of(sources)
        with running(results, COHORT_FILES, self.state.device, distributed=self.distributed):
            with self.one_pass(len(sources)):
                statuses = self.segment(results, sources, networks, points)
            conclude(statuses, results.path)

    def points_of(self, sources: Sequence[Source]) -> dict[str, list[Point]]:
        return points_for(self.points, self.dataset.task.point_kinds, [source.name for source in sources])

    def segment(
        self, results: Results, sources: Sequence[Source], networks: list[nn.Module], points: dict[str, list[Point]]
    ) -> list[Status]:
        """Write each case's results and the cohort's into a folder that is claimed, and return the cases' statuses."""
        card, task = self.model.card, self.dataset.task
        parts = parts_digest(("network_def", *INFERENCE_PARTS), with_source=True, skipping=MeasureMaskd.__name__)
        recipe = card.recipe.as_json()
        settings = digest_of(__version__, card.weights_sha256, recipe, parts, task.check_anatomy, EVIDENCE_VERSION)
        steps = self.preprocessing, self.inferer, networks, self.postprocessing
        run = _Run(self, results, Pipeline(*steps, card.recipe.patch_size, card.warnings), settings)
        root = None if self.dataset.data else self.dataset.root
        scans = {source.name: ScanFile(source, self.dataset.hu_offset) for source in sources}
        if ranks.rank() == 0:
            follow_renamed_scans(results, scans)
            results.sources.remember(scans, root, {card.weights_sha256: self.model.folder})
        ranks.gather(None)
        with tabulating(results, INFERENCE, root) as statuses:
            jobs = {name: partial(run.begin, scan, points.get(name, [])) for name, scan in scans.items()}
            statuses += run_jobs(results, jobs, "Inference", self.announce)
            if ranks.rank() == 0:
                details = {"weights_sha256": card.weights_sha256, "recipe": recipe, "warnings": card.warnings}
                results.record(INFERENCE, statuses, **details, not_read=self._unread(results))
        return statuses

    def _unread(self, results: Results) -> list[str]:
        if self.dataset.data is not None or not self.dataset.root.is_dir():
            return []
        files = unread_files(self.dataset.root, [results.path])
        return [file.relative_to(self.dataset.root).as_posix() for file in files]


@dataclass(frozen=True)
class _Run:
    """``settings`` is a hash of all that decides the model's mask, besides the scan."""

    inference: Inference
    results: Results
    pipeline: Pipeline
    settings: str

    def begin(self, listed: ScanFile, points: list[Point]) -> Outcome | Callable[[], Outcome]:
        """All that a network or a step of the user's does, so that those run in order and in the main thread."""
        inference, source, scan = self.inference, listed.source, listed.unread()
        case = self.results.case(source.name)
        is_replaced = is_of_something_else(self.results, case, scan)

        def change(review: Review) -> Review:
            return review.with_flags(points, inference.points, inference.dataset.task.z_range_mm)

        needs_segmenting, data = is_replaced or self._needs_segmenting(case, scan), None
        if needs_segmenting and not is_replaced and case.may_have_verdict:
            outcome, case = self._finish(case, scan, None, change), self.results.case(case.name)
            if case.verdict:
                logger.info("%s was %s, so it keeps its mask.", case.name, case.verdict)
                return outcome
        if needs_segmenting:
            if is_replaced and case.record and not self.results.overwrite:
                case = case.set_aside()  # its scan has changed, so it goes even if the new one is refused
            prepared = self.pipeline.prepare({"source": source, "image": source.path}, lambda: scan.scan)
            data = self.pipeline.segment(prepared)
            scan, case = scan.with_voxels(data["scan"]), case.set_aside() if is_replaced else case
        finish = partial(self._finish, case, scan, data, change)
        needs_network = any(one.point.kind in MASK_POINT_KINDS for one in change(case.review).points)
        return finish() if needs_network or (data and data["scan"].array.size > OVERLAPS_UP_TO_VOXELS) else finish

    def _needs_segmenting(self, case: Case, scan: ScanFile) -> bool:
        record = case.record
        if record and record.is_elsewhere and case.has_current_mask:
            logger.info("%s keeps the figures of the mask that was measured into it.", case.name)
            return False
        if self.results.overwrite or not (case.segmentation and case.scan and case.file_of(AUTOMATIC_MASK)):
            return True
        hu_offset = scan.scan.hu_offset if scan.hu_offset else 0
        return (case.segmentation.settings, case.scan.hu_offset) != (self.settings, hu_offset)

    def _finish(self, case: Case, scan: ScanFile, data: Data | None, change: Callable[[Review], Review]) -> Outcome:
        inference, in_memory = self.inference, {}
        if data:
            in_memory[AUTOMATIC_MASK] = mask = mask_of(data)
            case = store_segmentation(self.results, case, scan, mask, data.get("probability"), self._facts(data))
        seen = dict(data or {})

        def describe(name: str, mask: Volume, voxels: Volume, **known: Any) -> CaseResult:
            given = {"source": scan.source, "scan": voxels, "pred": as_pred(mask), "points": known["points"]}
            seen.update(measured(seen | given | {"known": known}, inference.postprocessing))
            return seen["case_result"]

        outliner = ScanOutliner(self.pipeline, scan, data)
        wanted = inference.measures, inference.report, inference.dicom_seg, inference.dicom_sr
        request = Request(
            change,
            outputs_named(*wanted, inference.dataset.task.flow_surface),
            scan,
            lambda *_: outliner,
            describe,
            in_memory,
            again=self.results.overwrite or bool(case.record and case.record.lacks_outlines),
        )
        case, was_computed = update_case(self.results, case, request)
        return Outcome.of(case, was_computed, seen if data else None)

    def _facts(self, data: Data) -> Segmentation:
        model = self.inference.model
        return Segmentation(
            model.card.describe(),
            stored_notices([*self.pipeline.warnings, *data.get("warnings", ())]),
            evidence_of(data).as_json(),
            data["inference_seconds"],
            self.settings,
            model.card.weights_sha256,
            model.card.recipe.network_name,
            model.settings,
            image_mean(data),
        )
