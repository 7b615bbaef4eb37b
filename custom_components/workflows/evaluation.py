"""Scoring a model, or any tool's masks, against a labelled data set."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from .. import __version__, ranks
from ..datasets import Inputs
from ..datasets.unseen import choose_cases, stated_split
from ..errors import Fault, UserError
from ..io import LabelledCase, Source, Volume, content_digest, file_digest, find_masks, read_json, source_of, write_json
from ..io.atomic import writing
from ..io.digests import digest_of
from ..io.labels.own_masks import is_models_own
from ..io.labels.partial import as_drawn, comparable
from ..io.layouts.references import pair_by_name, scans_of
from ..io.source import AUTOMATIC_MASK, RESULT_MASK, absolute
from ..lesions.evidence import Evidence
from ..metrics.cases import NOT_DRAWN, score_labels
from ..model.card import Card
from ..morphometry import Morphometry
from ..networks.cost import count_multiply_adds, count_parameters
from ..reports.case.files import MEASUREMENTS, REPORT
from ..reports.case.result import AUTOMATIC, POINTED
from ..reports.cohort.listing import COHORT_FILES
from ..reports.evaluation.files import EVALUATION_FILES, FORMAT_VERSION, write_evaluation
from ..reports.evaluation.surface_errors import SURFACES, write_lesion_errors, write_structure_errors
from ..results.case import Case
from ..results.folder import SCORES, Results, Status, case_holding
from ..results.jobs import Outcome, conclude, run_jobs, running
from ..results.record import Segmentation
from ..results.visit import saved_surfaces
from ..tasks import Task
from ..tasks.base import WRONG_BODY_PART
from .inference import Inference

EVALUATION = "evaluation"
OWN_LABEL = (
    "Some labels are a model's own masks, unchanged. The scores of that model, or of one like it, are too high on them."
)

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
    with running(results, summaries, inference.state.device, distributed=inference.distributed):
        results.sources.given += [Path(path) for path in (dataset.dataset_dir, prediction_dir) if path]
        with inference.one_pass(len(cases)):
            if prediction_dir:
                predictions = _supplied(Path(prediction_dir), cases, split, predicted_by)
            else:
                predictions = _segmented(inference, results, networks, cases, split or "unseen")
            score = partial(_scored, inference, results, reader, predictions)
            statuses = run_jobs(results, {case.name: partial(score, case) for case in predictions.cases}, "Evaluation")
            statuses += [
                {"case": "(data set)", "status": "failed", "error": text, "error_code": Fault.INPUT}
                for text in problems
            ]
            if ranks.rank() == 0:
                inference.state.metrics |= _summarise(results, statuses, predictions)
        conclude(statuses, results.path)


def _supplied(folder: Path, cases: list[LabelledCase], split: str | None, model: dict[str, Any] | None) -> Predictions:
    cases = stated_split(cases, split)
    scans = [case.image for case in cases]
    found = find_masks(folder, scans)
    masks = {scan.name: mask for mask, scan in scans_of(found, scans).items()}
    masks |= pair_by_name(scans, found, single=folder.is_file())
    failures = {case.name: f"{folder} has no mask named {case.name}." for case in cases if case.name not in masks}
    return Predictions(cases, masks, failures, {"split": split or "all", "left_out": {}, "model": model})


def _segmented(
    inference: Inference, results: Results, networks: list[nn.Module], cases: list[LabelledCase], split: str
) -> Predictions:
    card = inference.model.card
    points = inference.points_of([case.image for case in cases])
    cases, left_out = choose_cases(inference.dataset, cases, card.provenance.digests, split)
    masks, failures = {}, {}
    for status in inference.segment(results, [case.image for case in cases], networks, points):
        try:
            if status["error"]:
                raise UserError(status["error"])
            masks[status["case"]] = _models_mask(results.case(status["case"]), card, status["case"] in points)
        except UserError as error:
            failures[status["case"]] = str(error)
    details = {"split": split, "left_out": left_out, "model": describe_model(card, networks)}
    record = {"weights_sha256": card.weights_sha256, "recipe": card.recipe.as_json()}
    return Predictions(cases, masks, failures, details, record)


def _models_mask(case: Case, card: Card, with_points: bool) -> Source:
    """Never a person's correction, and never with points that this run was not given."""
    record = case.record
    is_models = record and record.segmentation and record.segmentation.weights_sha256 == card.weights_sha256
    if not (record and is_models) or (with_points and record.mask_source not in (AUTOMATIC, POINTED)):
        raise UserError(f"{case.path} holds a person's review, and not this model's mask. Evaluate into a new folder.")
    return source_of(case.path / (RESULT_MASK if with_points or record.mask_source == AUTOMATIC else AUTOMATIC_MASK))


def _made_by(mask: Source, task: Task) -> tuple[Case | None, Segmentation | None]:
    """The case whose current mask this is, and what the model that made the mask said of it."""
    case = case_holding(mask.path, task) if mask.path.name in (RESULT_MASK, AUTOMATIC_MASK) else None
    if case is None or case.record is None:
        return None, None
    if mask.path.name == AUTOMATIC_MASK:
        return None, case.record.segmentation
    case.require_current_mask()
    made = case.record.segmentation if case.record.mask_source in (AUTOMATIC, POINTED) else None
    if made and made.evidence and case.record.mask_source == POINTED:
        made = replace(made, evidence=made.evidence | {"followed": [vars(one.point) for one in case.review.points]})
    return case, made


def _scored(
    inference: Inference, results: Results, reader: Inputs, predictions: Predictions, case: LabelledCase
) -> Outcome:
    """The scores are kept in the case's folder, with a hash of all that they depend on."""
    results.require_free_name(case.name)
    dataset, stored, picture = inference.dataset, *(results.path / case.name / name for name in (SCORES, SURFACES))
    try:
        if case.name in predictions.failures:
            raise UserError(predictions.failures[case.name])
        mask, task = predictions.masks[case.name], dataset.task
        holder, made = _made_by(mask, task)
        inputs = file_digest(case.image), dataset.digest(case.label), reader.digest(mask), made and asdict(made)
        key = digest_of(__version__, FORMAT_VERSION, inputs, task.z_range_mm, inference.report, inference.measures)
        earlier = read_json(stored) if stored.is_file() and not results.overwrite else {}
        if earlier.get("key") == key and earlier["scores"]["pictured"] == picture.is_file():
            return Outcome({"reused": True, **earlier["scores"]})
    except BaseException:
        _remove(stored, picture)
        raise
    _remove(stored, picture)
    scores = _score(inference, reader, case, mask, holder, made, picture)
    write_json(stored, {"format_version": FORMAT_VERSION, "key": key, "scores": scores})
    return Outcome({"reused": False, **scores})


def _remove(*files: Path) -> None:
    for file in files:
        with writing(file):
            file.unlink(missing_ok=True)


def _score(
    inference: Inference,
    reader: Inputs,
    case: LabelledCase,
    mask: Source,
    holder: Case | None,
    made: Segmentation | None,
    picture: Path,
) -> dict[str, Any]:
    task, scan = inference.dataset.task, inference.dataset.scan(case.image)
    label, whole = inference.dataset.label(case.label, like=scan), reader.mask(mask, like=scan)
    if not made and (problem := task.mask_problem(whole, None)):
        raise UserError(f"{mask.path} {problem}")
    record: dict[str, Any] = {"labels": score_labels(task.scored, whole, label), "measures": [], "pictured": False}
    predicted = Volume(comparable(whole.array, label.array), scan.affine)
    true, measures = Volume(as_drawn(label.array), scan.affine), None
    if inference.measures:
        is_own = holder and holder.root == absolute(inference.results().path) and made
        may_reuse = is_own and np.array_equal(predicted.array, whole.array)
        ours = _as_measured(holder, surfaces=inference.report) if holder and may_reuse else None
        measures = ours or task.measure(predicted, scan), task.measure(true, scan)
    evidence, warnings = Evidence.from_json(made.evidence if made else None), made.notices if made else []
    if any(warning.code == WRONG_BODY_PART for warning in warnings):
        evidence = replace(evidence, outlines=[])  # no cut would bring them back
    record |= task.lesion_scores(predicted, true, measures, evidence)
    if measures:
        undrawn = [name for name, scores in record["labels"].items() if scores["outcome"] == NOT_DRAWN]
        record["measures"] += task.agreement(*measures, undrawn)
        sides = picture, measures[0].surfaces, measures[1].surfaces
        if inference.report:
            record["pictured"] = (
                write_lesion_errors(*sides, record)
                if task.counts_lesions
                else write_structure_errors(*sides, list(task.scored))
            )
    is_own_label = made and true.array.any() and is_models_own(case.label)
    return record | {
        "model": made and made.model,
        "inference_seconds": made and made.inference_seconds,
        "warnings": [*warnings, *[OWN_LABEL] * bool(is_own_label)],
        "label_sha256": content_digest(true),
    }


def _as_measured(case: Case, *, surfaces: bool) -> Morphometry | None:
    """The measures that inference has just written, if no landmark or range of a review has shaped them."""
    review = case.review
    is_plain = not review.points and review.z_range_mm == (case.task.z_range_mm and list(case.task.z_range_mm))
    if not (is_plain and case.is_current and all(map(case.is_ours, [MEASUREMENTS, *[REPORT] * surfaces]))):
        return None
    return Morphometry(read_json(case.path / MEASUREMENTS), surfaces=saved_surfaces(case) if surfaces else {})


def _summarise(results: Results, statuses: Sequence[Status], predictions: Predictions) -> dict[str, float]:
    """Write the cohort's files, and return each label's mean Dice."""
    task = results.task
    results.record(EVALUATION, statuses, **predictions.record)
    details = {"bundle": task.name, **predictions.details}
    summary = write_evaluation(
        [results.shareable(status) for status in statuses],
        details,
        title=task.title,
        labels=list(task.scored),
        lesions=task.counts_lesions,
        reports={
            name: m.path.with_name(REPORT)
            for name, m in predictions.masks.items()
            if m.path.name in (RESULT_MASK, AUTOMATIC_MASK)
        },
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
