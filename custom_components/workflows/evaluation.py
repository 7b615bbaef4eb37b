"""Scoring a model, or any tool's masks, against a labelled data set."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from ..errors import UserError
from ..io import LabelledCase, Source, Volume, content_digest, find_masks, source_of
from ..networks.cost import count_multiply_adds, count_parameters
from ..reports.evaluation import EVALUATION_FILES, write_evaluation
from ..reports.surface_errors import SURFACES, write_surface_errors
from ..tasks import AORTA
from ..training import ranks
from ..training.card import SPLITS, Card
from .cohort import Cohort, Job, conclude, refuse_foreign_summaries
from .dataset import Inputs
from .findings import measure
from .inference import MASK, Inference, origin_of
from .measurement import pair_by_name
from .scoring import aorta_measures, score_case

logger = logging.getLogger(__name__)


def evaluate(
    inference: Inference,
    *,
    split: str | None = None,
    prediction_dir: Path | str | None = None,
    prediction_label_map: Any = None,
    z_range_mm: Sequence[float] | None = None,
    predicted_by: dict[str, Any] | None = None,
) -> None:
    """With a model, segment the cases that it has not seen and score them. With ``prediction_dir``, only score.

    ``predicted_by`` is ``describe_model`` of what made those masks, where that is known.
    """
    dataset = inference.dataset
    network = None if prediction_dir else inference.model.load()
    output = inference.output_dir
    refuse_foreign_summaries(output, EVALUATION_FILES, inference.overwrite)
    cases, problems = dataset.labelled()
    if not cases:
        raise UserError("\n".join(problems) or f"{dataset.root} holds no labelled scans.")
    predictions = Inputs(dataset.bundle, label_map=prediction_label_map)
    details: dict[str, Any] = {
        "split": split or ("all" if prediction_dir else "unseen"),
        "left_out": {},
        "model": predicted_by,
    }

    with ranks.process_group(inference.device, required=inference.distributed):
        if network is None:
            cases = _stated_split(cases, split)
            found = find_masks(Path(str(prediction_dir)))
            masks = pair_by_name([case.image for case in cases], found, single=Path(str(prediction_dir)).is_file())
            failures = {
                case.name: f"{prediction_dir} has no mask named {case.name}."
                for case in cases
                if case.name not in masks
            }
        else:
            card = inference.model.card
            cases, details["left_out"] = _choose_cases(dataset, cases, card.provenance.digests, split or "unseen")
            segmented = inference.segment([case.image for case in cases], network)
            failures = {status["case"]: status["error"] for status in segmented if status["error"]}
            masks = {case.name: source_of(output / case.name / MASK) for case in cases if case.name not in failures}
            details["model"] = describe_model(card, network)

        def key(case: LabelledCase) -> list[Any]:
            if case.name in failures:
                raise UserError(failures[case.name])
            inputs = dataset.digest(case.image, case.label), predictions.digest(masks[case.name])
            return [*inputs, z_range_mm, inference.report, inference.measures, origin_of(masks[case.name])]

        def work(case: LabelledCase, folder: Path) -> dict[str, Any]:
            scan, true, predicted = _read(dataset, predictions, case, masks[case.name])
            record = score_case(dataset.bundle, predicted, true, scan, measures=inference.measures)
            record |= origin_of(masks[case.name]) | {"label_sha256": content_digest(true), "pictured": False}
            if inference.measures:
                ours, theirs = (measure(dataset.bundle, mask, None, z_range_mm) for mask in (predicted, true))
                record["measures"] += aorta_measures(ours, theirs) if dataset.bundle == AORTA else []
                if inference.report:
                    record["pictured"] = write_surface_errors(folder / SURFACES, ours.surfaces, theirs.surfaces)
            return record

        cohort = Cohort("evaluation", output, (SURFACES,), inference.overwrite)
        statuses = cohort.run([Job(case.image, partial(key, case), partial(work, case)) for case in cases])
        statuses += [{"case": "(data set)", "status": "failed", "error": problem} for problem in problems]
        if ranks.rank() == 0:
            model = {} if network is None else {"weights_sha256": card.weights_sha256, "recipe": card.recipe.as_json()}
            cohort.record(statuses, **model)
            announce(write_evaluation(output, dataset.bundle, statuses, details))
        conclude(statuses, output)


def describe_model(card: Card, networks: nn.ModuleList) -> dict[str, Any]:
    return {
        "description": card.describe(),
        "weights_sha256": card.weights_sha256,
        "parameters": count_parameters(networks),
        "multiply_adds_per_patch": sum(count_multiply_adds(network, card.recipe.patch_size) for network in networks),
        "patch_size": card.recipe.patch_size,
    }


def _read(dataset: Inputs, predictions: Inputs, case: LabelledCase, mask: Source) -> tuple[Volume, Volume, Volume]:
    """The scan, and its label and prediction on its grid."""
    scan = dataset.scan(case.image)
    true = dataset.mask(case.label, like=scan)
    try:
        return scan, true, predictions.mask(mask, like=scan)
    except UserError as error:
        raise UserError(str(error).replace("--label_map", "--prediction_label_map")) from error


def _stated_split(cases: list[LabelledCase], split: str | None) -> list[LabelledCase]:
    chosen = [case for case in cases if split in (None, "all", case.split)]
    if not chosen:
        raise UserError(f"The data set marks no case as {split}, and masks carry no split. Leave out --split.")
    return chosen


def _choose_cases(
    dataset: Inputs, cases: list[LabelledCase], digests: dict[str, list[str]], split: str
) -> tuple[list[LabelledCase], dict[str, int]]:
    """The cases that ``split`` asks for, and how many of each kind were left out."""
    if split == "all":
        return cases, {}
    side_of = {digest: side for side in reversed(SPLITS) for digest in digests[side]}

    def side(case: LabelledCase) -> str:
        try:
            return side_of.get(content_digest(dataset.scan(case.image)), "new")
        except UserError:
            return "unreadable"  # kept, so that it fails where that is reported

    sides = ranks.shared_map(side, cases, "Looking for the model's own scans")
    # Another scan of a patient that the model learnt from is no fair test either.
    known = {case.patient for case, found in zip(cases, sides, strict=True) if found in ("train", "val")} - {None}
    sides = [
        "same_patient" if found == "new" and case.patient in known else found
        for case, found in zip(cases, sides, strict=True)
    ]
    wanted = {"unreadable", *(("test", "new") if split == "unseen" else (split,))}
    left_out = {kind: sides.count(kind) for kind in sorted(set(sides) - wanted)}
    counts = ", ".join(f"{count} {kind.replace('_', ' ')}" for kind, count in left_out.items())
    if sum(left_out.values()) == len(cases):
        raise UserError(
            f"No case is in the split {split!r}: to this model they are {counts}. "
            "Evaluate on other scans, or ask for these with --split val, train or all."
        )
    if left_out and ranks.rank() == 0:
        logger.info(
            "Left out %d of %d scans (%s). --split all scores them too.", sum(left_out.values()), len(cases), counts
        )
    return [case for case, found in zip(cases, sides, strict=True) if found in wanted], left_out


def announce(summary: dict[str, Any]) -> None:
    for label, scores in summary["labels"].items():
        if scores["dice"]["count"]:
            logger.info("%s: mean Dice %.3f over %d cases", label, scores["dice"]["mean"], scores["dice"]["count"])
    if lesions := summary.get("lesions"):
        logger.info(
            "%d of %d lesions found, with %d false positives",
            lesions["found"],
            lesions["lesions"],
            lesions["false_positives"],
        )
