"""Segmenting and measuring a cohort of scans."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from monai.transforms import Compose
from torch import nn

from ..errors import Fault, UserError
from ..io import Source, write_volume
from ..io.digests import grid_digest
from ..io.layouts.discovery import unread_files
from ..io.points import Point, points_for
from ..io.source import RESULT_MASK, RESULT_SCAN
from ..model import StoredModel
from ..reports import write_case
from ..reports.case import MEASUREMENTS, REPORT
from ..reports.cohort import COHORT_FILES
from ..reports.dicom import DICOM_SEG, DICOM_SR, Maker, write_seg, write_sr
from ..runtime import Inputs, ranks
from ..runtime.case_folder import INFERENCE, CaseFolder
from ..runtime.cohort import Cohort, Job, conclude, is_of_another_input
from ..runtime.effects import INFERENCE_PARTS
from ..runtime.events import ScanEvents
from ..runtime.parts import parts_digest
from ..runtime.pipeline import automatic_steps, measured, steps_of
from ..runtime.pointing import follow_points
from ..runtime.results import Results, Status
from ..transforms import MeasureMaskd
from ..transforms.evidence import FORMAT_VERSION as EVIDENCE_VERSION
from ..transforms.steps import Data, evidence_of, mask_of

OVERLAPS_UP_TO_VOXELS = 512 * 512 * 600  # a larger scan is finished before the next is read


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
        self._segmented: dict[str, Data] = {}
        self._computed: dict[str, Data] = {}

    def results(self) -> Results:
        return Results(self.output_dir, self.dataset.task, overwrite=self.overwrite)

    def load(self) -> list[nn.Module]:
        if (self.dicom_seg or self.dicom_sr) and not find_spec("highdicom"):
            flag = "--dicom_seg" if self.dicom_seg else "--dicom_sr"
            raise UserError(f"{flag} needs highdicom. Install it: pip install highdicom", Fault.SETTING)
        return [member.to(self.state.device) for member in self.model.load(self.network)]

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        networks, results = self.load(), self.results()
        sources = self.dataset.scans(exclude=results.path)
        points = self.points_of(sources)
        with ranks.process_group(self.state.device, required=self.distributed), results.claimed(COHORT_FILES):
            with self.one_pass(len(sources)):
                statuses = self.segment(sources, networks, points)
            conclude(statuses, results.path)

    def points_of(self, sources: Sequence[Source]) -> dict[str, list[Point]]:
        return points_for(self.points, self.dataset.task.point_kinds, [source.name for source in sources])

    def segment(
        self, sources: Sequence[Source], networks: list[nn.Module], points: dict[str, list[Point]]
    ) -> list[Status]:
        """Write each case's results and the cohort's into a folder that is claimed, and return the cases' statuses."""
        card, results = self.model.card, self.results()
        parts = parts_digest(("network_def", *INFERENCE_PARTS), with_source=True, skipping=MeasureMaskd.__name__)
        settings = [
            card.weights_sha256,
            card.recipe.as_json(),
            parts,
            self.dataset.task.check_anatomy,
            self.dataset.task.measure_settings,
            EVIDENCE_VERSION,
        ]
        jobs = [self._job(source, networks, settings, points.get(source.name, [])) for source in sources]
        with results.tabulating(INFERENCE, None if self.dataset.data else self.dataset.dataset_dir) as statuses:
            statuses += Cohort(INFERENCE, results, results.inference_files).run(jobs, self._tell_handlers)
            if ranks.rank() == 0:
                details = {"weights_sha256": card.weights_sha256, "recipe": card.recipe.as_json()}
                results.record(INFERENCE, statuses, **details, warnings=card.warnings, not_read=self._unread())
        return statuses

    def _unread(self) -> list[str]:
        if self.dataset.data is not None or not self.dataset.root.is_dir():
            return []
        files = unread_files(self.dataset.root, [self.results().path])
        return [file.relative_to(self.dataset.root).as_posix() for file in files]

    def _job(self, source: Source, networks: list[nn.Module], settings: list[Any], points: list[Point]) -> Job:
        def key() -> list[Any]:
            return [self.dataset.offset_of(source), settings, [vars(point) for point in points]]

        def objection(folder: CaseFolder) -> str | None:
            if is_of_another_input(folder, INFERENCE, source):
                return "the result of another input with this name"
            return "the measures of a mask that no model made there" if folder.has_measures_of_another_mask() else None

        needs = {
            MEASUREMENTS: self.measures,
            REPORT: self.measures and self.report,
            DICOM_SEG: self.dicom_seg and source.is_dicom,
            DICOM_SR: self.dicom_sr and self.measures and source.is_dicom,
        }
        begin, work = partial(self._segment, source, networks, points), partial(self._write, source)
        return Job(source, key, work, begin, [name for name, wanted in needs.items() if wanted], objection=objection)

    def _segment(self, source: Source, networks: list[nn.Module], points: list[Point]) -> bool:
        """All that a network or a step of the user's does, so that those run in order and in the main thread."""
        data: Data = {"source": source, "image": source.path, "points": points}
        read = partial(self.dataset.scan, source)
        data = automatic_steps(data, self.preprocessing, self.inferer, networks, self.postprocessing, read)
        self._segmented[source.name] = follow_points(data, networks, self.model.card.recipe.patch_size)
        return data["scan"].array.size <= OVERLAPS_UP_TO_VOXELS

    def _write(self, source: Source, folder: Path) -> dict[str, Any]:
        data = self._segmented.pop(source.name)
        card, task, mask = self.model.card, self.dataset.task, mask_of(data)
        write_volume(folder / RESULT_MASK, mask, data["scan"].forms)
        if data["scan"].regridded:
            write_volume(folder / RESULT_SCAN, data["scan"])
        if self.dicom_seg and source.is_dicom:
            maker = Maker(card.recipe.network_name, card.provenance.describe())
            data["warnings"] = [*data.get("warnings", ()), *write_seg(folder, source, mask, task.labels, maker)]
        data = measured(data, self.postprocessing)
        lasting = [*card.warnings, *data.get("warnings", ())]
        facts = {"model": card.describe(), "warnings": lasting, "inference_seconds": data["inference_seconds"]}
        if result := data.get("case_result"):
            write_case(folder, result, task.page(result) if self.report else None)
            if self.dicom_sr and source.is_dicom:
                write_sr(folder, source, result, task.dicom_groups(result.morphometry.values))
            lasting = [warning for warning in result.warnings if warning not in result.morphometry.warnings]
            facts |= {"finding": result.finding, "warnings": result.warnings, "measured_with": task.measure_settings}
        self._computed[source.name] = data
        return facts | {
            "lasting_warnings": [(warning.code, warning) for warning in lasting],
            "evidence": data.get("evidence") or evidence_of(data).as_json(),
            "grid": grid_digest(mask),
            "hu_offset": data["scan"].hu_offset,
        }

    def _tell_handlers(self, status: Status) -> None:
        if data := self._computed.pop(status["case"], None):
            self.announce(data)
