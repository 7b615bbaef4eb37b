"""A training run, from the data set to the published model."""

import logging
import shutil
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .. import __version__
from ..errors import UserError
from ..io import LabelledCase
from ..networks.factory import build_network
from ..recipe import ARCHITECTURE, Recipe
from ..simulation.manifest import is_simulated
from ..training import ranks
from ..training.cache import CachedCase, digest_of
from ..training.card import SPLITS, Card, Provenance
from ..training.engine import Trainer
from ..training.folder import claim, resumable, set_aside
from ..training.keeper import Keeper
from ..training.objective import last_warm_up_epoch
from ..training.patches import Patches
from ..training.progress import Progress
from ..training.split import split_cases
from ..training.store import WEIGHTS, inherit_data_licence, load_model
from .check import Facts, inspect_all, read_case, refuse, summarise
from .dataset import Inputs

logger = logging.getLogger(__name__)


def train(
    trainer: Trainer,
    recipe: Recipe,
    dataset: Inputs,
    ckpt_dir: Path | str,
    *,
    validation_dataset: Inputs | None = None,
    chosen: Collection[str] = (),
    pretrained: Path | str | None = None,
    overwrite: bool = False,
    seed: int = 0,
    val_interval: int | None = None,
    cache_dir: Path | str | None = None,
    distributed: bool = False,
) -> None:
    """Train, or continue the same run from its checkpoint.

    Args:
        chosen: the settings that a flag or an overlay gave. Fine-tuning takes all others from the pretrained model.
    """
    folder = Path(ckpt_dir)
    if trainer.continues_from:  # MONAI Label's request to improve the bundle's own model
        if trainer.continues_from.name != WEIGHTS:
            raise UserError(
                f"Only {WEIGHTS} has a recipe, so training cannot start from {trainer.continues_from.name}."
            )
        pretrained, overwrite = trainer.continues_from.parent, True
    if trainer.state.max_epochs != recipe.epochs or trainer.continues_from:
        recipe, chosen = replace(recipe, epochs=trainer.state.max_epochs), {*chosen, "epochs"}
    torch.manual_seed(seed)
    network, recipe, parent = _starting_point(recipe, chosen, pretrained)
    cases, problems = _labelled_cases(dataset, validation_dataset)
    draw_split = validation_dataset is None or validation_dataset.data is None

    with ranks.process_group(trainer.state.device, required=distributed), claim(folder):
        inputs = dict(zip(cases, ranks.shared_map(lambda case: _input_digest(dataset, case), cases), strict=True))
        in_place = pretrained is not None and Path(pretrained).resolve() == folder.resolve()
        identity = {
            "recipe": replace(recipe, epochs=1).as_json(),
            "data": digest_of([(case.name, case.patient, case.split, inputs[case]) for case in cases]),
            "seed": seed,
            "pretrained model": parent and ("its own" if in_place else parent.weights_sha256),
        }
        # With a bad data set, list its problems first: it differs from any run, but that is not the user's mistake.
        progress = (
            None if problems else resumable(folder, identity, recipe.epochs, overwrite=overwrite, in_place=in_place)
        )
        if progress and progress.epoch >= recipe.epochs:
            logger.info("%d epochs are done already. To train on, give a larger --epochs.", progress.epoch)
            _finish_earlier_run(folder, recipe, progress)
            return

        cache = Path(cache_dir) if cache_dir else folder / ".cache"
        cached = {case: CachedCase.locate(cache, inputs[case], recipe) for case in cases}
        facts, problems = inspect_all(cases, problems, lambda case: _prepare(dataset, case, cached[case], recipe))
        refuse(problems)
        if progress is None:
            progress = _new_run(identity, recipe, cases, facts, parent, draw_split=draw_split)
            set_aside(folder)
        progress.extend_to(recipe.epochs, last_warm_up_epoch(recipe))
        sides = {split: [cached[case] for case in cases if case.name in progress.split[split]] for split in SPLITS}
        keeper = Keeper(folder, recipe, progress, val_interval)
        if ranks.rank() == 0:
            if pretrained:
                inherit_data_licence(folder, Path(pretrained))
            logger.info("%s", summarise(facts))
            logger.info("Split: %s.", ", ".join(f"{len(sides[split])} {split}" for split in SPLITS))
            if progress.epoch:
                logger.info("Continuing after epoch %d.", progress.epoch)
                keeper.publish()

        patches = Patches(sides["train"], recipe, seed)
        trainer.prepare(network, patches, epochs_done=progress.epoch, last_warm_up_epoch=progress.last_warm_up_epoch)
        keeper.attach(trainer, sides["val"])
        trainer.run()
        if ranks.rank() == 0:
            keeper.announce()
            shutil.rmtree(folder / ".cache", ignore_errors=True)  # it holds patients' images, and models get shared


def _starting_point(
    recipe: Recipe, chosen: Collection[str], pretrained: Path | str | None
) -> tuple[nn.Module, Recipe, Card | None]:
    if not pretrained:
        return build_network(recipe), recipe, None
    if not (Path(pretrained) / WEIGHTS).is_file():
        raise UserError(f"--pretrained {pretrained} holds no {WEIGHTS}. Name the folder of a trained model.")
    network, card = load_model(Path(pretrained), recipe.bundle)
    changes = {name: value for name, value in vars(recipe).items() if name in chosen}
    for name in ARCHITECTURE:
        if name in changes and changes[name] != getattr(card.recipe, name):
            raise UserError(
                f"The model in {pretrained} has {name} {getattr(card.recipe, name)}, so it cannot be fine-tuned with "
                f"{changes[name]}. Leave out the flag or overlay that sets it."
            )
    return network, replace(card.recipe, **changes), card


def _labelled_cases(dataset: Inputs, validation: Inputs | None) -> tuple[list[LabelledCase], list[str]]:
    cases, problems = dataset.labelled()
    if validation is None or validation.data is None:
        return cases, problems
    # MONAI Label divides its list by position, which can put one patient on both sides.
    patients = {case.patient for case in cases} - {None}
    held_out = [
        replace(case, split="train" if case.patient in patients else "val") for case in validation.labelled()[0]
    ]
    return [*(replace(case, split="train") for case in cases), *held_out], problems


def _input_digest(dataset: Inputs, case: LabelledCase) -> str:
    try:
        return dataset.digest(case.image, case.label)
    except UserError:
        return "unreadable"  # the checks then say why


def _prepare(dataset: Inputs, case: LabelledCase, cached: CachedCase, recipe: Recipe) -> Facts:
    if not cached.exists():
        scan, label, facts = read_case(dataset, case)
        cached.store(scan, label, recipe, facts)
    return cached.facts()


def _new_run(
    identity: dict[str, Any],
    recipe: Recipe,
    cases: Sequence[LabelledCase],
    facts: Sequence[Facts],
    parent: Card | None,
    *,
    draw_split: bool,
) -> Progress:
    digests = [case["digest"] for case in facts]
    earlier = parent.provenance if parent else Provenance(__version__, 0, 0, {split: [] for split in SPLITS})
    ratios = recipe.split_ratios if draw_split else (1, 0, 0)
    splits = split_cases(cases, digests, ratios, identity["seed"], earlier.digests)
    members = {side: [index for index, split in enumerate(splits) if split == side] for side in SPLITS}
    seen = {side: {*earlier.digests[side], *(digests[index] for index in members[side])} for side in SPLITS}
    seen["val"] -= seen["train"]
    seen["test"] -= seen["train"] | seen["val"]
    new = [cases[index] for index in members["train"] if digests[index] not in earlier.digests["train"]]
    simulated = sum(is_simulated(case.image) for case in new)
    provenance = Provenance(
        __version__,
        earlier.simulated_scans + simulated,
        earlier.other_scans + len(new) - simulated,
        {side: sorted(seen[side]) for side in SPLITS},
        parent.weights_sha256 if parent else None,
    )
    names = {side: [cases[index].name for index in members[side]] for side in SPLITS}
    return Progress(identity, asdict(provenance), names, recipe.epochs, last_warm_up_epoch(recipe))


def _finish_earlier_run(folder: Path, recipe: Recipe, progress: Progress) -> None:
    """The run may have been killed between its last checkpoint and publishing it."""
    if ranks.rank() == 0:
        Keeper(folder, recipe, progress, None).publish()
        shutil.rmtree(folder / ".cache", ignore_errors=True)
