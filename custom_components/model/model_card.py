"""What a packed bundle says about its own model: totals and means, and nothing about any one scan."""

import copy
import re
from typing import Any

from .card import Card

SECTION = re.compile(r"^## Performance\n.*?(?=^## |\Z)", re.DOTALL | re.MULTILINE)
HELD_OUT_SCORES = ("dice", "hd95_mm", "assd_mm")


def model_metadata(metadata: dict[str, Any], card: Card, evaluation: dict[str, Any] | None) -> dict[str, Any]:
    metadata = copy.deepcopy(metadata)
    for side, key in (("inputs", "image"), ("outputs", "pred")):
        metadata["network_data_format"][side][key]["spatial_shape"] = list(card.recipe.patch_size)
    metadata["description"] += f". This model: {card.describe()['Model']}. {' '.join(card.warnings)}".rstrip()
    metadata["data_source"] = f"Trained on {card.provenance.describe()}."
    return metadata | {"eval_metrics": _scores(card, evaluation)}


def _scores(card: Card, evaluation: dict[str, Any] | None) -> dict[str, float]:
    scores = {f"validation_dice_{label}": dice for label, dice in card.scores["dice"].items()}
    for label, row in evaluation["labels"].items() if evaluation else ():
        scores |= {f"evaluation_{score}_{label}": row[score]["mean"] for score in HELD_OUT_SCORES}
    return {name: round(value, 4) for name, value in scores.items() if value is not None}


def with_performance(readme: str, card: Card, evaluation: dict[str, Any] | None) -> str:
    """The bundle's model card, with this model's own section in place of the general one."""
    recipe, scores = card.recipe, _scores(card, evaluation)
    spacing = f"{' × '.join(map(str, recipe.spacing))} mm" if recipe.spacing else "the scanner's spacing"
    epoch = f", from epoch {card.scores['epoch']} of {recipe.epochs}" if card.scores["epoch"] else ""
    lines = [
        "## Performance",
        "",
        f"This is {card.describe()['Model']}{epoch}.",
        f"It works at {spacing}, and was trained on {card.provenance.describe()}.",
        "Its settings are in `models/recipe.json`, and override the defaults above.",
        *card.warnings,
        "",
    ]
    if scores:
        lines += ["| Score | Mean |", "|---|---|", *(f"| `{name}` | {value} |" for name, value in scores.items()), ""]
    if count := card.scores["validation_scans"]:
        lines.append(f"Validation is on {count} scans that also chose the epoch, so it is optimistic.")
    else:
        lines.append("Training had no validation scans, and measured no score.")
    if evaluation:
        lines.append(f"Evaluation is on {evaluation['cases']} scans of the split `{evaluation['split']}`.")
    section = "\n".join(lines) + "\n\n"
    return SECTION.sub(lambda _: section, readme) if SECTION.search(readme) else f"{readme.rstrip()}\n\n{section}"


def data_notice(card: Card) -> str:
    return (
        f"The model was trained on {card.provenance.describe()}.\n"
        "No scan, label, case name or path is in this bundle; models/recipe.json holds a one-way hash of each scan.\n"
        "Simulated scans are made by the bundle's own code, under its licence. The terms of any other scans, and of\n"
        "real backgrounds under simulated vessels, are for the model's publisher to state.\n"
    )
