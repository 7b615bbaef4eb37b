"""Scoring a model, or any tool's masks, against a labelled data set."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from torch import nn

from ..errors import Fault, UserError
from ..io import LabelledCase, Source, Volume, content_digest, find_masks, read_json, source_of
from ..io.labels.partial import as_drawn, comparable
from ..io.layouts.references import pair_by_name, scans_of
from ..io.source import RESULT_MASK
from ..metrics.cases import NOT_DRAWN, score_labels
from ..model.card import Card
from ..morphometry import Morphometry
from ..networks.cost import count_multiply_adds, count_parameters
from ..reports.case import MEASUREMENTS, REPORT
from ..reports.cohort import COHORT_FILES
from ..reports.evaluation import EVALUATION_FILES, FORMAT_VERSION, write_evaluation
from ..reports.surface_errors import SURFACES, write_lesion_errors, write_structure_errors
from ..runtime import Inputs, ranks
from ..runtime.case_folder import EVALUATION, CaseFolder, Origin, origin_of
from ..runtime.cohort import Cohort, Job, conclude
from ..runtime.results import Results, Status
from ..runtime.unseen import choose_cases, stated_split
from ..tasks.base import WRONG_BODY_PART
from ..transforms.evidence import Evidence
from .inference import Inference

logger = logging.getLogger(__name__)


@dataclass
class Predictions:
    """The cases to score, each with its mask or else the reason that it has none, and what the summary says of them."""

    cases: list[LabelledCase]
    masks: dict[str, Source]
    failures: dict[str, str]
    details: dict[str, Any]
    record: dict[str, Any] = field(default_factory=dict)
    is_own: bool = False  # this run made and measured the masks


def evaluate(
    inference: Inference,
    *,
    split: str | None = None,
    prediction_dir: Path | str | None = None,
    prediction_label_map: Any = None,
    predicted_by: dict[str, Any] | None = None,
) -> None:
    """With a model, segment the cases that it has not seen and score them. With ``prediction_dir``, only score.

    ``predicted_by`` is ``describe_model`` of what made those masks, where that is known.
    """
    dataset = inference.dataset
    networks, results = [] if prediction_dir else inference.load(), inference.results()
    cases, problems = dataset.labelled()
    if not cases:
        raise UserError("\n".join(problems) or f"{dataset.root} holds no labelled scans.")
    reader = Inputs(dataset.task, label_map=prediction_label_map, map_flag="--prediction_label_map")
    summaries = (*EVALUATION_FILES, *(() if prediction_dir else COHORT_FILES))
    with ranks.process_group(inference.state.device, required=inference.distributed), results.claimed(summaries):
        with inference.one_pass(len(cases)):
            if prediction_dir:
                predictions = _supplied(Path(prediction_dir), cases, split, predicted_by)
            else:
                predictions = _segmented(inference, networks, cases, split or "unseen")
            jobs = [_job(inference, reader, case, predictions) for case in predictions.cases]
            statuses = Cohort(EVALUATION, results, (SURFACES,)).run(jobs)
            statuses += [
                {"case": "(data set)", "status": "failed", "error": text, "error_code": Fault.INPUT}
                for text in problems
            ]
            if ranks.rank() == 0:
                inference.state.metrics |= _summarise(results, statuses, predictions)
        conclude(statuses, results.path)


def _supplied(folder: Path, cases: list[LabelledCase], split: str | None, model: dict[str, Any] | None) -> Predictions:
    cases = stated_split(cases, split)
    scans, found = [case.image for case in cases], find_masks(folder)
    masks = {scan.name: mask for mask, scan in scans_of(found, scans).items()}
    masks |= pair_by_name(scans, found, single=folder.is_file())
    failures = {case.name: f"{folder} has no mask named {case.name}." for case in cases if case.name not in masks}
    return Predictions(cases, masks, failures, {"split": split or "all", "left_out": {}, "model": model})


def _segmented(inference: Inference, networks: list[nn.Module], cases: list[LabelledCase], split: str) -> Predictions:
    card, output = inference.model.card, inference.results().path
    points = inference.points_of([case.image for case in cases])
    cases, left_out = choose_cases(inference.dataset, cases, card.provenance.digests, split)
    statuses = inference.segment([case.image for case in cases], networks, points)
    failures = {status["case"]: status["error"] for status in statuses if status["error"]}
    masks = {case.name: source_of(output / case.name / RESULT_MASK) for case in cases if case.name not in failures}
    details = {"split": split, "left_out": left_out, "model": describe_model(card, networks)}
    record = {"weights_sha256": card.weights_sha256, "recipe": card.recipe.as_json()}
    return Predictions(cases, masks, failures, details, record, is_own=True)


def _job(inference: Inference, reader: Inputs, case: LabelledCase, predictions: Predictions) -> Job:
    dataset = inference.dataset

    def key() -> list[Any]:
        if case.name in predictions.failures:
            raise UserError(predictions.failures[case.name])
        mask = predictions.masks[case.name]
        origin = origin_of(mask)
        inputs = dataset.digest(case.label), reader.digest(mask), origin.as_json(), origin.fact("evidence")
        return [FORMAT_VERSION, *inputs, dataset.task.measure_settings, inference.report, inference.measures]

    return Job(case.image, key, partial(_score, inference, reader, case, predictions))


def _score(
    inference: Inference, reader: Inputs, case: LabelledCase, predictions: Predictions, folder: Path
) -> dict[str, Any]:
    task, mask = inference.dataset.task, predictions.masks[case.name]
    scan = inference.dataset.scan(case.image)
    label, whole = inference.dataset.label(case.label, like=scan), reader.mask(mask, like=scan)
    record: dict[str, Any] = {"labels": score_labels(task.scored, whole, label), "measures": [], "pictured": False}
    predicted = Volume(comparable(whole.array, label.array), scan.affine)
    true, origin, measures = Volume(as_drawn(label.array), scan.affine), origin_of(mask), None
    if inference.measures:
        may_reuse = predictions.is_own and np.array_equal(predicted.array, whole.array)
        ours = _as_inferred(mask.path.parent, origin, surfaces=inference.report) if may_reuse else None
        measures = ours or task.measure(predicted, scan), task.measure(true, scan)
    evidence = Evidence.from_json(origin.fact("evidence"))
    if any(warning.code == WRONG_BODY_PART for warning in origin.warnings):
        evidence = replace(evidence, candidates=[])  # no cut would bring them back
    record |= task.lesion_scores(predicted, true, measures, evidence)
    if measures:
        undrawn = [name for name, scores in record["labels"].items() if scores["outcome"] == NOT_DRAWN]
        record["measures"] += task.agreement(*measures, undrawn)
        sides = folder / SURFACES, measures[0].surfaces, measures[1].surfaces
        if inference.report:
            record["pictured"] = (
                write_lesion_errors(*sides, record)
                if task.counts_lesions
                else write_structure_errors(*sides, list(task.scored))
            )
    return record | origin.as_json() | {"label_sha256": content_digest(true)}


def _as_inferred(folder: Path, origin: Origin, *, surfaces: bool) -> Morphometry | None:
    """The measures that inference has just written, unless a later run has replaced them."""
    files = origin.stamp.files if origin.stamp else {}
    meshes = [name for name in files if surfaces and name.endswith(".stl") and not name.endswith("_flow.stl")]
    needed = [MEASUREMENTS, *meshes, *[REPORT] * surfaces]
    if CaseFolder(folder, "").digests(needed) != {name: files.get(name) for name in needed}:
        return None
    read = {Path(name).stem: trimesh.load_mesh(folder / name) for name in meshes}
    return Morphometry(read_json(folder / MEASUREMENTS), surfaces=read)


def _summarise(results: Results, statuses: Sequence[Status], predictions: Predictions) -> dict[str, float]:
    """Write the cohort's files, and return each label's mean Dice."""
    task = results.task
    results.record(EVALUATION, statuses, **predictions.record)
    details = {"bundle": task.name, **predictions.details}
    summary = write_evaluation(
        statuses,
        details,
        title=task.title,
        labels=list(task.scored),
        lesions=task.counts_lesions,
        reports={name: m.path.with_name(REPORT) for name, m in predictions.masks.items() if m.path.name == RESULT_MASK},
        written=results.written(),
    )
    dice = {label: scores["dice"] for label, scores in summary["labels"].items() if scores["dice"]["count"]}
    for label, scores in dice.items():
        logger.info("%s: mean Dice %.3f over %d cases", label, scores["mean"], scores["count"])
    if lesions := summary.get("lesions"):
        logger.info("%(found)d of %(lesions)d lesions found, with %(false_positives)d false positives", lesions)
    return {f"mean_dice_{label}": scores["mean"] for label, scores in dice.items()}


def describe_model(card: Card, networks: Sequence[nn.Module]) -> dict[str, Any]:
    return {
        "description": card.describe(),
        "weights_sha256": card.weights_sha256,
        "parameters": sum(map(count_parameters, networks)),
        "multiply_adds_per_patch": sum(count_multiply_adds(network, card.recipe.patch_size) for network in networks),
        "patch_size": card.recipe.patch_size,
    }
