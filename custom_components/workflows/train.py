"""A training run, from the data set to the published model."""

import logging
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from .. import ranks
from ..config.parts import PREPROCESSING, parts_digest, training_digests
from ..datasets import Inputs
from ..datasets.inspection import Facts, inspect_all, is_outer_wall, read_case, refuse, summarise, undeclared_labels
from ..errors import Fault, UserError
from ..inferers.pointed import takes_points
from ..io import LabelledCase
from ..io.digests import digest_of
from ..io.labels.partial import THROMBUS_FREE
from ..io.points import ANEURYSM
from ..model import Recipe
from ..model.card import SPLITS, Card
from ..model.recipe import ARCHITECTURE
from ..model.store import inherit_data_licence, load_model, read_card
from ..results.lock import claim
from ..training import Trainer, Validator
from ..training.cache import CachedCase
from ..training.folder import Identity, resumable, set_aside
from ..training.keeper import Keeper
from ..training.patches import Patches
from ..training.plan import divide, labelled_cases
from ..training.progress import Progress

CACHE = ".cache"
BIASED_VALIDATION = (
    "Validation labels began as a model's masks, so their Dice is too high and may fall as this model learns. "
    "The latest weights are kept."
)

logger = logging.getLogger(__name__)


class Training:
    """The ``run`` of the training config: it trains, or continues the same run from its checkpoint.

    Args:
        network_def: the network whose weights are stored. The trainer's may be a wrapper around it, or take its place.
    """

    def __init__(
        self,
        recipe: Recipe,
        network_def: nn.Module,
        trainer: Trainer,
        validator: Validator,
        dataset: Inputs,
        ckpt_dir: Path | str,
        *,
        preprocessing: Any,
        random_transforms: Sequence[Callable[..., Any]] = (),
        validation_dataset: Inputs | None = None,
        pretrained: Path | str | None = None,
        overwrite: bool = False,
        seed: int = 0,
        val_interval: int | None = None,
        cache_dir: Path | str | None = None,
        distributed: bool = False,
    ) -> None:
        self.recipe, self.network, self.trainer, self.validator = recipe, network_def, trainer, validator
        if set(trainer.network.parameters()).isdisjoint(network_def.parameters()):
            self.network = trainer.network
        self.dataset, self.preprocessing, self.random_transforms = dataset, preprocessing, random_transforms
        self.validation = validation_dataset if validation_dataset and validation_dataset.is_given else None
        self.folder, self.pretrained = Path(ckpt_dir), Path(pretrained) if pretrained else None
        self.cache = Path(cache_dir) if cache_dir else self.folder / CACHE
        self.overwrite, self.seed, self.val_interval, self.distributed = overwrite, seed, val_interval, distributed
        if trainer.asked_to_load:  # MONAI Label's own app, which fine-tunes the served model in its folder
            self.pretrained = trainer.asked_to_load
            self.overwrite |= self._in_place

    def run(self) -> None:
        if set(self.trainer.network.parameters()) != set(self.network.parameters()):
            raise UserError("network has other weights than network_def, and they would not be stored.", Fault.SETTING)
        parent = self._load_pretrained()
        cases, problems = labelled_cases(self.dataset, self.validation)
        with (
            ranks.process_group(self.trainer.state.device, required=self.distributed),
            ranks.first_only(claim(self.folder)),
        ):
            inputs = dict(zip(cases, ranks.shared_map(self._input_digest, cases), strict=True))
            identity = self._identity(inputs, parent)
            # With a bad data set, list its problems first: it differs from any run, but that is not the user's mistake.
            progress = (
                None
                if problems
                else resumable(self.folder, identity, overwrite=self.overwrite, in_place=self._in_place)
            )
            if progress and progress.epoch >= self.recipe.epochs:
                logger.info("%d epochs are done already. To train on, give a larger --epochs.", progress.epoch)
                self._finish(Keeper(self.folder, Recipe.from_json(progress.identity["recipe"]), progress, None))
                return
            shared = self.recipe.bundle, self.dataset.partial_labels, parts_digest([PREPROCESSING], with_source=True)
            cached = {case: CachedCase.locate(self.cache, inputs[case], case.review, *shared) for case in cases}
            facts, problems = inspect_all(cases, problems, lambda case: self._prepare(case, cached[case]))
            refuse(problems or ([] if progress else undeclared_labels(self.dataset, facts)))
            progress = progress or self._new_run(cases, facts, parent)
            if ranks.rank() == 0:
                logger.info("%s", summarise(facts, cases))
                training = set(progress.split["train"])
                self._warn_of([one for case, one in zip(cases, facts, strict=True) if case.name in training])
            progress.identity = identity.as_json()
            self._finish(self._train(progress, cached))

    @property
    def _in_place(self) -> bool:
        return self.pretrained is not None and self.pretrained.resolve() == self.folder.resolve()

    def _load_pretrained(self) -> Card | None:
        if self.pretrained is None:
            return None
        stored = read_card(self.pretrained).recipe
        if name := next((name for name in stored.differences(self.recipe) if name in ARCHITECTURE), None):
            raise UserError(
                f"The model in {self.pretrained} has {name} {getattr(stored, name)}, so it cannot be fine-tuned with "
                f"{getattr(self.recipe, name)}. Leave out the flag, overlay or edit that sets it.",
                Fault.SETTING,
            )
        return load_model(self.pretrained, self.recipe.bundle, self.network)[1]

    def _input_digest(self, case: LabelledCase) -> str:
        try:
            # A run that began before this had to be declared is still the same run when it is.
            return self.dataset.digest(case.image, case.label, ignoring=THROMBUS_FREE)
        except UserError:
            return "unreadable"  # the checks then say why

    def _identity(self, inputs: dict[LabelledCase, str], parent: Card | None) -> Identity:
        facts = {
            "data": digest_of([(case.name, case.patient, case.split, digest) for case, digest in inputs.items()]),
            "seed": self.seed,
            "pretrained model": parent and ("its own" if self._in_place else parent.weights_sha256),
        }
        return Identity(self.recipe, facts, training_digests())

    def _prepare(self, case: LabelledCase, cached: CachedCase) -> Facts:
        if not cached.exists():
            scan, label, facts = read_case(self.dataset, case)
            cached.store(scan, label, self.preprocessing, self.dataset.task, facts)
        return cached.facts()

    def _warn_of(self, training: Sequence[Facts]) -> None:
        """A stopped run continues as it began, and a split may leave every case of a label out of training."""
        for problem in undeclared_labels(self.dataset, training):
            logger.warning("In the training split: %s", problem)
        if not self.pretrained and all(is_outer_wall(case) for case in training):
            logger.warning(
                "Every training label is of the outer wall alone, so this model cannot learn to divide what lies "
                "within. Only its outer wall will mean anything, unless you start from a model with --pretrained."
            )

    def _new_run(self, cases: Sequence[LabelledCase], facts: Sequence[Facts], parent: Card | None) -> Progress:
        ratios = (1, 0, 0) if self.validation else self.recipe.split_ratios
        split, provenance = divide(cases, facts, ratios, self.seed, parent)
        set_aside(self.folder)
        return Progress({}, provenance, split, self.recipe.epochs, self.recipe.epochs)

    def _train(self, progress: Progress, cached: dict[LabelledCase, CachedCase]) -> Keeper:
        progress.extend_to(self.recipe.epochs, self.trainer.last_warm_up_epoch(self.recipe.epochs))
        sides = {side: [one for case, one in cached.items() if case.name in progress.split[side]] for side in SPLITS}
        # Such labels agree best with the model that drew them, so they would choose the epoch that has learnt least.
        is_biased = bool(self.pretrained) and any(
            case.review or one.facts()["unreviewed"] for case, one in cached.items() if one in sides["val"]
        )
        keeper = Keeper(self.folder, self.recipe, progress, self.val_interval, keeps_latest=is_biased)
        if ranks.rank() == 0:
            if self.pretrained:
                inherit_data_licence(self.folder, self.pretrained)
            logger.info("Split: %s.", ", ".join(f"{len(sides[side])} {side}" for side in SPLITS))
            if is_biased:
                logger.info(BIASED_VALIDATION)
            if progress.epoch:
                logger.info("Continuing after epoch %d.", progress.epoch)
                keeper.publish()
        task = self.dataset.task
        options = {
            "repeat_end_slices": task.repeats_end_slices,
            "with_clicks": takes_points(self.network) and ANEURYSM in task.point_kinds,
        }
        self.trainer.prepare(
            Patches(sides["train"], self.recipe, self.seed, self.random_transforms, **options), progress
        )
        self.validator.cases = sides["val"]
        keeper.attach(self.trainer, self.validator, self.network)
        self.trainer.run()
        return keeper

    def _finish(self, keeper: Keeper) -> None:
        """It publishes once more, as a run may have been killed between its last checkpoint and publishing it."""
        if ranks.rank() == 0:
            keeper.publish()
            keeper.announce()
            shutil.rmtree(self.folder / CACHE, ignore_errors=True)  # it holds patients' images, and models get shared
