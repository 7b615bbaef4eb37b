"""What a packed bundle says about its own model: totals and means, and nothing about any one scan."""

import copy
import re
from collections.abc import Collection
from typing import Any

from .card import Card

SECTION = re.compile(r"^## Performance\n.*?(?=^## |\Z)", re.DOTALL | re.MULTILINE)
LINK = re.compile(r"!?\[([^\]]*)\]\(([^)\s#]*)[^)]*\)")  # its text, and its target without a fragment
HELD_OUT_SCORES = ("dice", "hd95_mm", "assd_mm")


def model_metadata(metadata: dict[str, Any], card: Card, evaluation: dict[str, Any] | None) -> dict[str, Any]:
    metadata = copy.deepcopy(metadata)
    for side, key in (("inputs", "image"), ("outputs", "pred")):
        metadata["network_data_format"][side][key]["spatial_shape"] = list(card.recipe.patch_size)
    metadata["description"] += f". This model: {card.describe()['Model']}. {' '.join(card.warnings)}".rstrip()
    metadata["data_source"] = f"Trained on {card.provenance.describe()}. See docs/data_license.txt for the sources."
    return metadata | {"eval_metrics": _scores(card, evaluation)}


def _scores(card: Card, evaluation: dict[str, Any] | None) -> dict[str, float]:
    scores = {f"validation_dice_{label}": dice for label, dice in card.scores["dice"].items()}
    for label, row in evaluation["labels"].items() if evaluation else ():
        scores |= {f"evaluation_{score}_{label}": row[score]["mean"] for score in HELD_OUT_SCORES}
    return {name: round(value, 4) for name, value in scores.items() if value is not None}


def with_performance(readme: str, card: Card, evaluation: dict[str, Any] | None, data_terms: str) -> str:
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
    lines += [
        "",
        "### Training data",
        "",
        "A simulated aneurysm may lie in a real scan. [data_license.txt](data_license.txt) gives the sources and their",
        "terms"
        + (", with those of the models that this one started from:" if card.provenance.fine_tuned_from else ":"),
        "",
        *(f"> {line}".rstrip() for line in data_terms.splitlines()),
    ]
    section = "\n".join(lines) + "\n\n"
    return SECTION.sub(lambda _: section, readme) if SECTION.search(readme) else f"{readme.rstrip()}\n\n{section}"


def without_dead_links(readme: str, present: Collection[str]) -> str:
    """Turn each link to a local file that is not ``present`` into plain text.

    >>> without_dead_links("[a](../a.md#top), [b](b.txt), [c](https://monai.io), [d](#top)", {"b.txt"})
    'a, [b](b.txt), [c](https://monai.io), [d](#top)'
    """
    return LINK.sub(lambda link: link[0] if link[2] in ("", *present) or ":" in link[2] else link[1], readme)


def data_notice(card: Card) -> str:
    return (
        f"The model was trained on {card.provenance.describe()}.\n"
        "No scan, label, case name or path is in this bundle; models/recipe.json holds a one-way hash of each scan.\n"
        "Simulated aneurysms are made by the bundle's own code, under its licence. The terms of any real scans, also\n"
        "those under simulated aneurysms, are for the model's publisher to state.\n"
    )
