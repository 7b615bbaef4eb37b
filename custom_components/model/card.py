"""``recipe.json``: what stands beside a model's weights, and says what they are."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..errors import Fault, Notice, UserError
from ..io import read_json, write_json
from ..rules import Rule, one_of, optional, several, whole
from .migrations import require_format, upgraded_recipe
from .recipe import Recipe

FORMAT_VERSION = 4
SPLITS = ("train", "val", "test")
DIGESTS = several(None, Rule("a hash", lambda x: isinstance(x, str)))
SIMULATION_WARNING = Notice(
    "simulation_only", "The model has seen only simulated aneurysms, and its accuracy on patients is unknown."
)
UNREVIEWED_WARNING = Notice(
    "unreviewed_labels",
    "The model learnt only from masks that nobody reviewed, and its accuracy on patients is unknown.",
)
ENOUGH_PATIENTS = 20  # with fewer, a mean Dice or a sensitivity is uncertain by a tenth or more
# How the labels of a trainer's own scans came to be.
LABEL_KINDS = {
    "supplied": "with supplied labels",
    "corrected": "with a model's mask that a person corrected",
    "accepted": "with a mask that a person accepted unchanged",
}


@dataclass(frozen=True)
class Provenance:
    """The scans behind a model, with those of any model that it was fine-tuned from. It holds no names or paths."""

    package_version: str
    simulated_scans: int
    other_scans: int
    digests: dict[str, list[str]]  # the content hashes of each split's scans
    fine_tuned_from: str | None = None
    label_kinds: dict[str, int] = field(default_factory=dict)  # of ``other_scans``; earlier releases did not count them
    unreviewed_scans: int = 0  # labelled by a model alone, and so not among ``other_scans``
    scored_patients: int | None = None  # those in the validation set with real scans and a person's labels

    def __post_init__(self) -> None:
        whole(0).check("simulated_scans", self.simulated_scans)
        whole(0).check("other_scans", self.other_scans)
        whole(0).check("unreviewed_scans", self.unreviewed_scans)
        optional(whole(0)).check("scored_patients", self.scored_patients)
        for kind, count in self.label_kinds.items():
            one_of(*LABEL_KINDS).check("label_kinds", kind)
            whole(0).check(f"label_kinds of {kind}", count)
        for split in SPLITS:
            DIGESTS.check(f"digests of {split}", self.digests[split])

    def describe(self) -> str:
        kinds = [f"{count} {LABEL_KINDS[kind]}" for kind, count in self.label_kinds.items() if count]
        detail = f" ({', '.join(kinds)})" if self.label_kinds.keys() - {"supplied"} else ""
        counts = {
            "with simulated aneurysms": self.simulated_scans,
            f"supplied by its trainer{detail}": self.other_scans,
            "with a model's mask that nobody reviewed": self.unreviewed_scans,
        }
        text = " and ".join(f"{count} scan{'s' * (count > 1)} {kind}" for kind, count in counts.items() if count)
        return f"{text}, counting those of the model it was fine-tuned from" if self.fine_tuned_from else text

    def describe_scoring(self) -> str:
        if self.scored_patients is None and self.other_scans:
            return "a number of unseen patients that its release did not record"
        if not self.scored_patients:
            return "no unseen patient with a person's labels"
        return f"{self.scored_patients} unseen patient{'s' * (self.scored_patients > 1)} in its validation set"


@dataclass(frozen=True)
class Card:
    recipe: Recipe
    provenance: Provenance
    scores: dict[str, Any]  # the epoch of the weights, and their validation Dice by label
    weights_sha256: str
    replaces_sha256: str | None = None  # only while new weights of the same run are being moved into place

    def fits(self, digest: str) -> bool:
        return digest in (self.weights_sha256, self.replaces_sha256)

    @property
    def warnings(self) -> list[Notice]:
        provenance = self.provenance
        if not provenance.other_scans:
            return [SIMULATION_WARNING if provenance.simulated_scans else UNREVIEWED_WARNING]
        if (provenance.scored_patients or 0) >= ENOUGH_PATIENTS:
            return []
        text = f"The model's accuracy on patients is unknown. It learnt from {provenance.describe()}"
        return [Notice("few_patients_scored", f"{text}, and was scored on {provenance.describe_scoring()}.")]

    def describe(self) -> dict[str, str]:
        """Rows for a report."""
        folds = self.scores.get("folds")
        network = self.recipe.network_name + (f" of width {self.recipe.width}" if self.recipe.width else "")
        network += f", mean of {folds} folds" if folds else ""
        return {
            "Model": f"{network}, weights {self.weights_sha256[:12]}",
            "Trained on": self.provenance.describe() + (" (a fold)" if folds else ""),
            "Scored on": self.provenance.describe_scoring(),
        }

    def write(self, path: Path) -> None:
        write_json(path, {"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def read(cls, path: Path) -> "Card":
        content = read_json(path)
        try:
            require_format(version := content.pop("format_version"), FORMAT_VERSION)
            recipe = Recipe.from_json(upgraded_recipe(content["recipe"], version))
            parts = {"recipe": recipe, "provenance": Provenance(**content["provenance"])}
            return cls(**content | parts)
        except UserError as error:
            raise UserError(f"{path} cannot be used: {error}", Fault.MODEL) from error
        except (AttributeError, KeyError, TypeError) as error:
            raise UserError(
                f"{path} is not a model's recipe. Restore it from where the model came from.", Fault.MODEL
            ) from error
