"""The folder of the model that MONAI Label serves."""

import logging
from pathlib import Path

from ...io import write_bytes
from ...model.store import CHECKPOINT, DATA_LICENCE, RUN, keep_earlier_model, publish, read_model

logger = logging.getLogger(__name__)


def retire(models: Path) -> None:
    """Keep the served model under ``earlier/``, and leave nothing that an unrelated model would take for its own."""
    earlier = keep_earlier_model(models)
    if (models / DATA_LICENCE).is_file():
        (models / DATA_LICENCE).replace(earlier / DATA_LICENCE)
    for name in (RUN, CHECKPOINT):
        (models / name).unlink(missing_ok=True)
    logger.info("The model that MONAI Label had is kept in %s.", earlier)


def serve_instead(models: Path, trained: Path) -> None:
    """Replace the served model with one that was trained from scratch in another folder."""
    weights, card = read_model(trained)
    retire(models)
    publish(models, weights, card)
    write_bytes(models / RUN, (trained / RUN).read_bytes())
