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

from ..errors import UserError
from ..io import write_bytes
from ..networks.factory import build_network
from .card import Card

WEIGHTS, CARD, RUN, DATA_LICENCE = "model.pt", "recipe.json", "run.json", "data_license.txt"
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
        raise UserError(f"{path} is damaged, or holds more than plain tensors. Restore it or train again.") from error


def read_card(folder: Path, bundle: str | None = None) -> Card:
    if not (folder / CARD).is_file():
        raise UserError(f"{folder} has no {CARD} beside its {WEIGHTS}. Copy both files from the training run.")
    card = Card.read(folder / CARD)
    if bundle not in (None, card.recipe.bundle):
        raise UserError(f"{folder} holds a model of {card.recipe.bundle}, not of {bundle}. Choose another folder.")
    return card


def load_model(folder: Path, bundle: str | None = None) -> tuple[nn.Module, Card]:
    """The network in eval mode on the CPU, and its card. Weights that are not the card's own are refused."""
    card = read_card(folder, bundle)
    weights = load_tensors(folder / WEIGHTS)
    if not all(isinstance(value, Tensor) for value in weights.values()) or not card.fits(weights_digest(weights)):
        raise foreign_weights(folder)
    network = build_network(card.recipe)
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise foreign_weights(folder) from error
    return network.eval(), replace(card, weights_sha256=weights_digest(weights), replaces_sha256=None)


def foreign_weights(folder: Path) -> UserError:
    return UserError(f"The weights in {folder} do not match its {CARD}. Copy both files from one training run.")


def publish(folder: Path, weights: Weights, card: Card) -> None:
    """Put a model in place, so that a kill at any moment never leaves weights beside a recipe that is not theirs."""
    old = read_card(folder) if (folder / WEIGHTS).exists() and _is_whole(folder) else None
    if old == card:
        return
    staged = folder / f".next-{WEIGHTS}"
    save_tensors(staged, weights)  # first, so that a full disk costs nothing
    if old and replace(old.recipe, epochs=1) == replace(card.recipe, epochs=1):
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
    for name in (RUN, CARD, WEIGHTS):
        if (folder / name).is_file():
            write_bytes(target / name, (folder / name).read_bytes())
    return target
