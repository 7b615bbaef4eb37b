"""The defaults of a training config that depend on another setting. An overlay, a flag or an edit replaces them."""

import logging
from pathlib import Path
from typing import Any

from ..errors import Fault, UserError
from ..model.recipe import SETTINGS, lasting_decay_epochs
from ..model.store import WEIGHTS, read_card
from .call_stack import running_parser, weights_in_hand

logger = logging.getLogger(__name__)


class Inherited:
    """``inherited("epochs", 200)`` is the pretrained model's setting, or else 200.

    Where MONAI or MONAI Label is about to load weights into the network, their model counts as the pretrained one.
    """

    def __init__(self, pretrained: str | None, bundle: str | None = None) -> None:
        weights = weights_in_hand() or _weights_of_loader()
        folder = weights.parent if weights else pretrained and Path(pretrained)
        if folder and not (folder / WEIGHTS).is_file():
            raise UserError(
                f"--pretrained {folder} holds no {WEIGHTS}. Name the folder of a trained model.", Fault.MODEL
            )
        self.stored = read_card(folder, bundle).recipe.as_json() if folder else {}

    def __call__(self, name: str, default: Any) -> Any:
        value = self.stored.get(name, default)
        # A model that was trained with a user's own network or optimiser may have no value for these.
        return default if value is None and name in ("width", "learning_rate") else value

    def switches(self, network_name: str, defaults: dict[str, dict[str, Any]]) -> dict[str, Any]:
        """The ``network_args`` of the pretrained model if it is that network, and else those in ``defaults``."""
        is_stored = network_name == self.stored.get("network_name")
        return self.stored["network_args"] if is_stored else defaults.get(network_name, {})


def _weights_of_loader() -> Path | None:
    """MONAI Label's own app asks for fine-tuning by putting a ``CheckpointLoader`` among the handlers."""
    parser = running_parser()
    handlers = parser.get("train::handlers")
    for index, handler in enumerate(handlers if isinstance(handlers, list) else ()):
        if isinstance(handler, dict) and str(handler.get("_target_")).endswith("CheckpointLoader"):
            weights = Path(parser.get_parsed_content(f"train::handlers::{index}::load_path"))
            if weights.name != WEIGHTS:
                raise UserError(
                    f"Only {WEIGHTS} has a recipe, so training cannot start from {weights.name}.", Fault.MODEL
                )
            return weights
    return None


def stretched_decay(decay_epochs: int, planned_epochs: int, epochs: int, lr_decay: float) -> int:
    """``decay_epochs`` suits a run of ``planned_epochs``. In any other, the last epoch must still learn."""
    for name, value in {"decay_epochs": decay_epochs, "epochs": epochs, "lr_decay": lr_decay}.items():
        SETTINGS[name].metadata["rule"].check(name, value)
    apart = decay_epochs if epochs == planned_epochs else lasting_decay_epochs(decay_epochs, lr_decay, epochs)
    if apart != decay_epochs:
        logger.info("To last %d epochs, the rate decays every %d, not every %d.", epochs, apart, decay_epochs)
    return apart
