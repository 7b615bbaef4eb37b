"""The model that ``--ckpt_dir`` names: one network, or the folds of a cross-validation averaged."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from ..errors import UserError
from ..io import read_json
from ..recipe import INFERENCE
from ..training.cache import digest_of
from ..training.card import SPLITS, Card
from ..training.store import WEIGHTS, foreign_weights, load_model, read_card, weights_digest

FOLDS_FILE = "folds.json"


class ModelFolder:
    """Reads nothing until asked, so that a config builds with no model.

    Args:
        settings: those in ``INFERENCE``; each that is not None replaces the stored one.
    """

    def __init__(
        self, bundle: str | None, ckpt_dir: Path | str, bundle_root: Path | str = ".", **settings: Any
    ) -> None:
        self.bundle = bundle
        self.folder = Path(ckpt_dir)
        self.starter = Path(bundle_root) / "starter"
        self.settings = {name: settings[name] for name in INFERENCE if settings.get(name) is not None}
        self._loaded: Card | None = None

    def members(self) -> list[Path]:
        if (self.folder / WEIGHTS).is_file():
            return [self.folder]
        if (self.folder / FOLDS_FILE).is_file():
            folds = [self.folder / f"fold_{n}" for n in range(read_json(self.folder / FOLDS_FILE)["folds"])]
            if all((fold / WEIGHTS).is_file() for fold in folds):
                return folds
            raise UserError(f"Not every fold in {self.folder} is trained yet. Run the same crossval command again.")
        offer = f", or try the one trained on simulation: --ckpt_dir {self.starter}" if self.starter.is_dir() else ""
        raise UserError(
            f"There are no weights ({WEIGHTS}) in {self.folder}. Train a model and name it with --ckpt_dir{offer}"
        )

    @property
    def card(self) -> Card:
        """That of the loaded networks; before loading it is read afresh, as a server may have trained meanwhile."""
        return self._loaded or self._merged([read_card(member, self.bundle) for member in self.members()])

    def load(self) -> nn.ModuleList:
        networks, cards = zip(*(load_model(member, self.bundle) for member in self.members()), strict=True)
        self._loaded = self._merged(list(cards))
        return nn.ModuleList(networks)

    def vouch_for(self, network: nn.Module) -> None:
        """MONAI Label loads weights without checking them, and would segment with any file at all."""
        if self._loaded is None and not self.card.fits(weights_digest(network.state_dict())):
            raise foreign_weights(self.folder)

    def _merged(self, cards: list[Card]) -> Card:
        card = cards[0]
        if any(replace(other.recipe, epochs=card.recipe.epochs) != card.recipe for other in cards):
            raise UserError(f"The folds in {self.folder} have different recipes, so they cannot be averaged.")
        if len(cards) > 1:
            seen = {side: {d for other in cards for d in other.provenance.digests[side]} for side in SPLITS}
            digests = {"train": seen["train"], "val": seen["val"] - seen["train"], "test": set()}
            provenance = replace(
                card.provenance,
                other_scans=max(other.provenance.other_scans for other in cards),
                digests={side: sorted(values) for side, values in digests.items()},
            )
            card = Card(card.recipe, provenance, {"folds": len(cards)}, digest_of([c.weights_sha256 for c in cards]))
        return replace(card, recipe=replace(card.recipe, **self.settings))
