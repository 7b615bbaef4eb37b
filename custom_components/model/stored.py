"""The model that ``--ckpt_dir`` names: one network, or the folds of a cross-validation averaged."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from ..errors import Fault, Notice, UserError
from ..io import read_json
from ..io.digests import digest_of
from .card import SPLITS, Card
from .recipe import INFERENCE
from .store import CARD, WEIGHTS, load_model, read_model

FOLDS_FILE = "folds.json"


class StoredModel:
    """Reads nothing until asked, so that a config builds with no model.

    Args:
        bundle: whose model it must be.
        settings: those in ``INFERENCE``; each that is not None replaces the stored one.
    """

    def __init__(
        self, ckpt_dir: Path | str, bundle: str | None = None, bundle_root: Path | str = ".", **settings: Any
    ) -> None:
        self.folder, self.bundle, self.bundle_root = Path(ckpt_dir), bundle, Path(bundle_root)
        if unknown := settings.keys() - set(INFERENCE):
            raise UserError(f"Only training sets {min(unknown)}: a model keeps it.", Fault.SETTING)
        self.settings = {name: value for name, value in settings.items() if value is not None}
        self._card: Card | None = None
        self._read_at: list[tuple[int, int]] | None = None

    def exists(self) -> bool:
        return (self.folder / WEIGHTS).is_file() or (self.folder / FOLDS_FILE).is_file()

    def members(self) -> list[Path]:
        if (self.folder / WEIGHTS).is_file():
            return [self.folder]
        if (self.folder / FOLDS_FILE).is_file():
            folds = [self.folder / f"fold_{n}" for n in range(read_json(self.folder / FOLDS_FILE)["folds"])]
            if all((fold / WEIGHTS).is_file() for fold in folds):
                return folds
            problem = f"Not every fold in {self.folder} is trained yet. Run the same crossval command again."
        else:
            starter = self.bundle_root / "starter"
            offer = f", or try the starter: --ckpt_dir {starter}" if starter.is_dir() else ""
            problem = (
                f"There are no weights ({WEIGHTS}) in {self.folder}. "
                f"Train a model and name it with --model or --ckpt_dir{offer}"
            )
        raise UserError(problem, Fault.MODEL)

    @property
    def card(self) -> Card:
        """That of the loaded networks. Before loading it follows the files, which MONAI Label loads unchecked."""
        if self._card is None or self._read_at is not None:
            files = [path for member in self.members() for name in (WEIGHTS, CARD) if (path := member / name).is_file()]
            state = [(path.stat().st_mtime_ns, path.stat().st_size) for path in files]
            if self._card is None or state != self._read_at:
                self._card = self._merged([read_model(member, self.bundle)[1] for member in self.members()])
                self._read_at = state
        return self._card

    def load(self, network: nn.Module | None = None) -> list[nn.Module]:
        """Each member's weights in a copy of ``network``, or else in the network that the recipe names."""
        loaded = [load_model(member, self.bundle, copy.deepcopy(network)) for member in self.members()]
        self._card, self._read_at = self._merged([card for _, card in loaded]), None
        return [member for member, _ in loaded]

    def origin(self) -> tuple[dict[str, str], list[Notice]]:
        """What each result says about the model."""
        return self.card.describe(), self.card.warnings

    def _merged(self, cards: list[Card]) -> Card:
        card = cards[0]
        if any(card.recipe.differences(other.recipe) for other in cards):
            raise UserError(f"The folds in {self.folder} have different recipes, and cannot be averaged.", Fault.MODEL)
        if len(cards) > 1:
            seen = {side: {d for other in cards for d in other.provenance.digests[side]} for side in SPLITS}
            digests = {"train": seen["train"], "val": seen["val"] - seen["train"], "test": set()}
            provenance = replace(
                card.provenance,
                other_scans=max(other.provenance.other_scans for other in cards),
                scored_patients=sum(other.provenance.scored_patients or 0 for other in cards),
                digests={side: sorted(values) for side, values in digests.items()},
            )
            card = Card(card.recipe, provenance, {"folds": len(cards)}, digest_of([c.weights_sha256 for c in cards]))
        return replace(card, recipe=replace(card.recipe, **self.settings))
