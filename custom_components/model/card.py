"""``recipe.json``: what stands beside a model's weights, and says what they are."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..errors import Fault, Notice, UserError
from ..io import read_json, write_json
from ..rules import Rule, several, whole
from .migrations import require_format, upgraded_recipe
from .recipe import Recipe

FORMAT_VERSION = 3
SPLITS = ("train", "val", "test")
DIGESTS = several(None, Rule("a hash", lambda x: isinstance(x, str)))
SIMULATION_WARNING = Notice(
    "simulation_only", "The model has seen only simulated aneurysms, and its accuracy on patients is unknown."
)


@dataclass(frozen=True)
class Provenance:
    """The scans behind a model, with those of any model that it was fine-tuned from. It holds no names or paths."""

    package_version: str
    simulated_scans: int
    other_scans: int
    digests: dict[str, list[str]]  # the content hashes of each split's scans
    fine_tuned_from: str | None = None

    def __post_init__(self) -> None:
        whole(0).check("simulated_scans", self.simulated_scans)
        whole(0).check("other_scans", self.other_scans)
        for split in SPLITS:
            DIGESTS.check(f"digests of {split}", self.digests[split])

    def describe(self) -> str:
        counts = {"simulated scans": self.simulated_scans, "scans supplied by its trainer": self.other_scans}
        text = " and ".join(f"{count} {kind}" for kind, count in counts.items() if count)
        return f"{text}, counting those of the model it was fine-tuned from" if self.fine_tuned_from else text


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
        return [] if self.provenance.other_scans else [SIMULATION_WARNING]

    def describe(self) -> dict[str, str]:
        """Rows for a report."""
        folds = self.scores.get("folds")
        network = self.recipe.network_name + (f" of width {self.recipe.width}" if self.recipe.width else "")
        network += f", mean of {folds} folds" if folds else ""
        return {
            "Model": f"{network}, weights {self.weights_sha256[:12]}",
            "Trained on": self.provenance.describe() + (" (a fold)" if folds else ""),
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
