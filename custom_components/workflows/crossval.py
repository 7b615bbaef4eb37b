"""Cross-validation by patient, with every case scored once by the fold that never saw it."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from ..config.bundles import config_files, run_config
from ..datasets import Inputs
from ..datasets.inspection import inspect_all, read_case, refuse, undeclared_labels
from ..datasets.split import patient_groups
from ..errors import Fault, UserError
from ..io import LabelledCase, read_json, write_json
from ..io.labels.partial import THROMBUS_FREE
from ..model.stored import FOLDS_FILE, StoredModel
from ..networks.catalogue import NETWORKS
from ..rules import whole
from .evaluation import describe_model

FORMAT_VERSION = 1

logger = logging.getLogger(__name__)


def assign_folds(cases: Sequence[LabelledCase], digests: Sequence[str], folds: int, seed: int) -> list[int]:
    """Each case's fold. Patients with many scans are placed first, so that the folds come out even."""
    groups = patient_groups(cases, digests, seed)
    if len(groups) < folds:
        raise UserError(f"{folds} folds need at least {folds} patients, and there are {len(groups)}. Lower --folds.")
    assigned, sizes = [0] * len(cases), [0] * folds
    for group in sorted(groups, key=len, reverse=True):
        fold = sizes.index(min(sizes))
        sizes[fold] += len(group)
        for index in group:
            assigned[index] = fold
    return assigned


def crossval(
    root: Path,
    dataset: Inputs,
    output_dir: Path,
    *,
    folds: int,
    seed: int,
    overlays: Sequence[str],
    flags: dict[str, Any],
) -> None:
    """Train ``fold_<n>/`` and write the pooled evaluation beside them. ``flags`` go to each training run."""
    whole(2).check("--folds", folds)
    cases, problems = dataset.labelled()
    facts, problems = inspect_all(cases, problems, lambda case: read_case(dataset, case)[2])
    refuse(problems)
    kind = dataset.partial_labels
    if undeclared := undeclared_labels(dataset, facts):
        if not (output_dir / FOLDS_FILE).is_file():
            refuse(undeclared)
        logger.warning("This run continues as it began. %s", *undeclared)
        kind = THROMBUS_FREE
    assigned = assign_folds(cases, [case["digest"] for case in facts], folds, seed)
    plan = {
        "format_version": FORMAT_VERSION,
        "folds": folds,
        "fold_of": {c.name: n for c, n in zip(cases, assigned, strict=True)},
    }
    if (output_dir / FOLDS_FILE).is_file() and read_json(output_dir / FOLDS_FILE) != plan:
        raise UserError(
            f"{output_dir} holds a cross-validation of other cases or folds. Choose another --output_dir.",
            Fault.PROTECTED,
        )
    write_json(output_dir / FOLDS_FILE, plan)

    shared: dict[str, Any] = {"hu_offset": dataset.hu_offset, "device": flags.get("device"), "seed": seed}
    labels: dict[str, Any] = {"label_map": dataset.label_map}
    labels |= {"partial_labels": kind} if kind else {}
    predictions = output_dir / "predictions"
    for fold in range(folds):
        logger.info("Fold %d of %d", fold + 1, folds)
        ckpt_dir = output_dir / f"fold_{fold}"
        # The best epoch is chosen on patients drawn from the training folds, so the held-out fold stays unseen.
        sides = [replace(case, split="test" if n == fold else "train") for case, n in zip(cases, assigned, strict=True)]
        training = {"cache_dir": output_dir / ".cache", "train#dataset#data": sides, **labels}
        run_config(root, "train.json", overlays, **training | flags | shared, ckpt_dir=ckpt_dir)
        held_out = {"dataset#data": [case for case in sides if case.split == "test"]}
        run_config(
            root,
            "inference.json",
            (),
            **held_out | shared | _own_network(root, overlays, ckpt_dir),
            ckpt_dir=ckpt_dir,
            output_dir=predictions,
            report=False,
        )
    shutil.rmtree(output_dir / ".cache", ignore_errors=True)

    first = StoredModel(output_dir / "fold_0", dataset.task.name)
    networks = first.load(_own_network(root, overlays, first.folder).get("network_def"))
    model = describe_model(first.card, networks) | {"weights_sha256": None}
    model["description"] = {"Model": f"{first.card.recipe.network_name}, out of fold in {folds} folds"}
    scoring = {"dataset#data": cases, "run#predicted_by": model, **labels}
    run_config(root, "evaluate.json", (), **scoring | shared, prediction_dir=predictions, output_dir=output_dir)


def _own_network(root: Path, overlays: Sequence[str], ckpt_dir: Path) -> dict[str, Any]:
    """The ``network_def`` of the overlays, if the fold's model is of a class that it may not build by itself."""
    if StoredModel(ckpt_dir).card.recipe.network_name in NETWORKS:
        return {}
    config = ConfigParser.load_config_files(config_files(root, "train.json", overlays))
    return {"network_def": ConfigParser(config).get_parsed_content("network_def")}
