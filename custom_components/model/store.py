"""A model on disk: ``model.pt`` and the ``recipe.json`` that belongs to it."""

import hashlib
import io
import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import Fault, UserError
from ..io import write_bytes
from ..networks.catalogue import build_network
from .card import Card
from .recipe import Recipe

WEIGHTS, CARD, RUN, DATA_LICENCE = "model.pt", "recipe.json", "run.json", "data_license.txt"
CHECKPOINT = "checkpoint.pt"
Weights = dict[str, Tensor]


def weights_of(network: nn.Module) -> Weights:
    """A flat copy on the CPU."""
    return {name: tensor.detach().cpu().contiguous().clone() for name, tensor in network.state_dict().items()}


def weights_digest(weights: Mapping[str, Tensor]) -> str:
    """SHA-256 of the names and values, so that a loaded network can be checked as well as a file."""
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(name.encode())
        digest.update(weights[name].detach().cpu().reshape(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


def save_tensors(path: Path, content: Any) -> None:
    buffer = io.BytesIO()  # torch's own writer hides a full disk behind an internal error
    torch.save(content, buffer)
    write_bytes(path, buffer.getbuffer())


def load_tensors(path: Path) -> dict[str, Any]:
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise UserError(
            f"{path} is damaged, or holds more than plain tensors. Restore it or train again.", Fault.MODEL
        ) from error


def read_card(folder: Path, bundle: str | None = None) -> Card:
    if not (folder / CARD).is_file():
        raise UserError(
            f"{folder} has no {CARD} beside its {WEIGHTS}. Copy both files from the training run.", Fault.MODEL
        )
    card = Card.read(folder / CARD)
    if bundle not in (None, card.recipe.bundle):
        raise UserError(
            f"{folder} holds a model of {card.recipe.bundle}, not of {bundle}. Choose another folder.", Fault.MODEL
        )
    return card


def read_model(folder: Path, bundle: str | None = None) -> tuple[Weights, Card]:
    """Weights that are not the card's own are refused."""
    card = read_card(folder, bundle)
    weights = load_tensors(folder / WEIGHTS)
    if not all(isinstance(value, Tensor) for value in weights.values()) or not card.fits(
        digest := weights_digest(weights)
    ):
        raise UserError(
            f"The weights in {folder} do not match its {CARD}. Copy both files from one training run.", Fault.MODEL
        )
    return weights, replace(card, weights_sha256=digest, replaces_sha256=None)


def load_model(folder: Path, bundle: str | None = None, network: nn.Module | None = None) -> tuple[nn.Module, Card]:
    """The weights in ``network`` or else in the one that the recipe names, in eval mode, and their card."""
    weights, card = read_model(folder, bundle)
    network = network_of(card.recipe) if network is None else network
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise UserError(
            f"The weights in {folder} are those of a {card.describe()['Model']}, and do not fit this "
            f"{type(network).__name__}. Give the network_def that they were trained with.",
            Fault.MODEL,
        ) from error
    return network.eval(), card


def network_of(recipe: Recipe) -> nn.Module:
    """With fresh weights."""
    classes = len(recipe.labels) + 1
    return build_network(recipe.network_name, classes, recipe.width, recipe.patch_size, recipe.network_args)


def publish(folder: Path, weights: Weights, card: Card) -> None:
    """Put a model in place, so that a kill at any moment never leaves weights beside a recipe that is not theirs."""
    old = read_card(folder) if (folder / WEIGHTS).exists() and _is_whole(folder) else None
    if old == card:
        return
    staged = folder / f".next-{WEIGHTS}"
    save_tensors(staged, weights)  # first, so that a full disk costs nothing
    if old and not old.recipe.differences(card.recipe):
        replace(card, replaces_sha256=weights_digest(load_tensors(folder / WEIGHTS))).write(folder / CARD)
        staged.replace(folder / WEIGHTS)
        card.write(folder / CARD)
    else:
        card.write(folder / CARD)  # the old weights are refused from here on, by their hash
        staged.replace(folder / WEIGHTS)


def _is_whole(folder: Path) -> bool:
    try:
        return read_card(folder).fits(weights_digest(load_tensors(folder / WEIGHTS)))
    except (UserError, AttributeError):
        return False


def inherit_data_licence(folder: Path, pretrained: Path) -> None:
    """A fine-tuned model owes the same credit as the one that it started from."""
    paths = folder / DATA_LICENCE, pretrained / DATA_LICENCE
    ours, theirs = (path.read_bytes() if path.is_file() else b"" for path in paths)
    if theirs not in ours:
        write_bytes(folder / DATA_LICENCE, b"\n".join(filter(None, (ours, theirs))))


def keep_earlier_model(folder: Path) -> Path:
    """Copy the folder's model to the next free ``earlier/<number>``, and return that."""
    target = next(path for number in count(1) if not os.path.lexists(path := folder / "earlier" / str(number)))
    for name in (RUN, DATA_LICENCE, CARD, WEIGHTS):
        if (folder / name).is_file():
            write_bytes(target / name, (folder / name).read_bytes())
    return target
