"""Scoring a model, or any tool's masks, against a labelled data set."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from ..errors import Fault, UserError
from ..io import LabelledCase, Source, Volume, content_digest, find_masks, source_of
from ..io.labels.partial import as_drawn, comparable
from ..io.layouts.references import pair_by_name, scans_of
from ..io.source import RESULT_MASK
from ..metrics.cases import NOT_DRAWN, score_labels
from ..model.card import Card
from ..networks.cost import count_multiply_adds, count_parameters
from ..reports.cohort import COHORT_FILES
from ..reports.evaluation import EVALUATION_FILES, write_evaluation
from ..reports.surface_errors import SURFACES, write_surface_errors
from ..runtime import Inputs, ranks
from ..runtime.case_folder import EVALUATION, origin_of
from ..runtime.cohort import Cohort, Job, conclude
from ..runtime.results import Results, Status
from ..runtime.unseen import choose_cases, stated_split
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
    return Predictions(
        cases, masks, failures, details, {"weights_sha256": card.weights_sha256, "recipe": card.recipe.as_json()}
    )


def _job(inference: Inference, reader: Inputs, case: LabelledCase, predictions: Predictions) -> Job:
    dataset = inference.dataset

    def key() -> list[Any]:
        if case.name in predictions.failures:
            raise UserError(predictions.failures[case.name])
        mask = predictions.masks[case.name]
        inputs = dataset.digest(case.image, case.label), reader.digest(mask), origin_of(mask).as_json()
        return [*inputs, dataset.task.measure_settings, inference.report, inference.measures]

    return Job(case.image, key, partial(_score, inference, reader, case, predictions))


def _score(
    inference: Inference, reader: Inputs, case: LabelledCase, predictions: Predictions, folder: Path
) -> dict[str, Any]:
    task, mask = inference.dataset.task, predictions.masks[case.name]
    scan = inference.dataset.scan(case.image)
    predicted: Volume
    label, predicted = inference.dataset.label(case.label, like=scan), reader.mask(mask, like=scan)
    record: dict[str, Any] = {"labels": score_labels(task.scored, predicted, label), "measures": [], "pictured": False}
    predicted = Volume(comparable(predicted.array, label.array), scan.affine)
    true = Volume(as_drawn(label.array), scan.affine)
    record |= task.lesion_scores(predicted, true, scan, measures=inference.measures)
    if inference.measures:
        ours, theirs = task.measure(predicted, scan), task.measure(true, scan)
        undrawn = [name for name, scores in record["labels"].items() if scores["outcome"] == NOT_DRAWN]
        record["measures"] += task.agreement(ours, theirs, undrawn)
        record["pictured"] = inference.report and write_surface_errors(
            folder / SURFACES, ours.surfaces, theirs.surfaces
        )
    return record | origin_of(mask).as_json() | {"label_sha256": content_digest(true)}


def _summarise(results: Results, statuses: Sequence[Status], predictions: Predictions) -> dict[str, float]:
    """Write the cohort's files, and return each label's mean Dice."""
    task = results.task
    results.record(EVALUATION, statuses, **predictions.record)
    details = {"bundle": task.name, **predictions.details}
    summary = write_evaluation(
        statuses, details, labels=list(task.scored), lesions=task.counts_lesions, written=results.written()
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
