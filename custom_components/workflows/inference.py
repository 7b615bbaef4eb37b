"""Segmenting and measuring a cohort of scans."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from monai.inferers import Inferer
from monai.transforms import Compose
from torch import nn

from ..errors import UserError
from ..io import Source, Volume, write_dicom_seg, write_json, write_volume
from ..reports import CaseResult, write_case, write_cohort
from ..reports.cohort import COHORT_FILES
from ..training import ranks
from ..training.card import SIMULATION_WARNING
from .case_folder import CaseFolder
from .cohort import Cohort, Job, Status, conclude, refuse_foreign_summaries
from .dataset import Inputs, required_path
from .findings import NO_CONTRAST_WARNING
from .models import ModelFolder
from .steps import MeasureMaskd, PrepareScand, RestoreMaskd, ScanInferer, run_steps

MASK, REGRIDDED_SCAN, DICOM_SEG = "mask.nii.gz", "scan.nii.gz", "segmentation.dcm"
# Digits alone, because a rerun deletes what matches, and lesion_1_smoothed.stl is the user's.
LESION_FILES = tuple(f"lesion_{'[0-9]' * digits}.stl" for digits in range(1, 7))
MEASURE_FILES = ("measurements.json", "report.html", "lumen.stl", "thrombus.stl", "aneurysm.stl", *LESION_FILES)


class Inference:
    """The ``evaluator`` of the inference config.

    Args:
        postprocessing: without a ``MeasureMaskd``, only masks are written.
        report: write each case's page and surfaces. Without, only its mask and ``measurements.json``.
    """

    def __init__(
        self,
        dataset: Inputs,
        model: ModelFolder,
        output_dir: Path | str | None,
        *,
        preprocessing: Compose,
        inferer: Inferer,
        postprocessing: Compose,
        device: Any = "cpu",
        overwrite: bool = False,
        report: bool = True,
        dicom_seg: bool = False,
        distributed: bool = False,
    ) -> None:
        self.dataset, self.model, self._output_dir = dataset, model, output_dir
        self.preprocessing, self.inferer, self.postprocessing = preprocessing, inferer, postprocessing
        self.device = ranks.choose_device(device)
        self.overwrite, self.report, self.dicom_seg, self.distributed = overwrite, report, dicom_seg, distributed

    @property
    def output_dir(self) -> Path:
        return required_path(self._output_dir, "output_dir", "a folder for the results")

    @property
    def measures(self) -> bool:
        return any(isinstance(step, MeasureMaskd) for step in self.postprocessing.transforms)

    def run(self) -> None:
        network = self.model.load()
        sources = self.dataset.scans(exclude=self.output_dir)
        with ranks.process_group(self.device, required=self.distributed):
            conclude(self.segment(sources, network), self.output_dir)

    def segment(self, sources: Sequence[Source], network: nn.Module) -> list[Status]:
        """Write each case's results and the cohort's, and return the cases' statuses."""
        if self.dicom_seg and not find_spec("highdicom"):
            raise UserError("--dicom_seg needs highdicom. Install it: pip install highdicom")
        refuse_foreign_summaries(self.output_dir, COHORT_FILES, self.overwrite)
        card = self.model.card
        network.to(self.device)
        steps = [*self.preprocessing.transforms, *self.postprocessing.transforms]
        step_settings = [
            repr({k: v for k, v in vars(step).items() if _is_plain(v)}) + type(step).__name__ for step in steps
        ]
        settings = [card.weights_sha256, card.recipe.as_json(), step_settings, self.report, self.dicom_seg]
        outputs = (MASK, REGRIDDED_SCAN, DICOM_SEG, *MEASURE_FILES)
        cohort = Cohort("inference", self.output_dir, outputs, self.overwrite)
        statuses = cohort.run(
            [
                Job(source, partial(self._key, source, settings), partial(self._one, source, network))
                for source in sources
            ]
        )
        if ranks.rank() == 0:
            cohort.record(
                statuses, weights_sha256=card.weights_sha256, recipe=card.recipe.as_json(), warnings=card.warnings
            )
            if self.measures:
                write_cohort(self.output_dir, card.recipe.bundle, statuses)
        return statuses

    def _key(self, source: Source, settings: list[Any]) -> list[Any]:
        return [self.dataset.digest(source), settings]

    def _one(self, source: Source, network: nn.Module, folder: Path) -> dict[str, Any]:
        steps = self.preprocessing.transforms, self.inferer, network, self.postprocessing.transforms
        data = run_steps({"source": source}, *steps)
        card, mask = self.model.card, replace(data["mask"], array=data["pred"][0].numpy())
        write_volume(folder / MASK, mask)
        if data["scan"].regridded:
            write_volume(folder / REGRIDDED_SCAN, data["scan"])
        if self.dicom_seg and source.is_dicom:
            algorithm = card.recipe.network_name
            write_dicom_seg(folder / DICOM_SEG, mask, source, labels=self.dataset.labels, algorithm=algorithm)
        facts = {"model": card.describe(), "warnings": card.warnings, "inference_seconds": data["inference_seconds"]}
        if not self.measures:
            return facts
        result: CaseResult = data["case_result"]
        if self.report:
            write_case(folder, result)
        else:
            write_json(folder / "measurements.json", result.as_json())
        return facts | {"finding": result.finding, "warnings": result.warnings}


def origin_of(mask: Source) -> dict[str, Any]:
    """For one of our own masks: its model, how long that took, and the warnings that no mask alone can show."""
    folder = CaseFolder(mask.path.parent, "inference", [MASK])
    stamp = folder.stamp() if mask.path.name == MASK else {}
    facts = stamp.get("facts", {})
    lasting = [text for text in facts.get("warnings", []) if text in (SIMULATION_WARNING, NO_CONTRAST_WARNING)]
    if facts and stamp["files"][MASK] != folder.digests().get(MASK):  # once edited, it is no longer the model's
        facts, lasting = {}, [text for text in lasting if text == NO_CONTRAST_WARNING]
    return {"model": facts.get("model"), "inference_seconds": facts.get("inference_seconds"), "warnings": lasting}


def _is_plain(value: Any) -> bool:
    return isinstance(value, bool | int | float | str | list | tuple)


def segment(
    scan: Path | str, ckpt_dir: Path | str, *, device: Any = "cpu", hu_offset: float = 0
) -> tuple[Volume, dict[str, Any]]:
    """One scan's mask, on its own grid, and the content of its ``measurements.json``. Nothing is written."""
    model = ModelFolder(None, ckpt_dir)
    network = model.load().to(ranks.choose_device(device))
    steps = [PrepareScand(model, hu_offset)], ScanInferer(model), network, [RestoreMaskd(model), MeasureMaskd(model)]
    data = run_steps({"image": scan}, *steps)
    return data["mask"], data["result"]
