"""The demo: simulate, fine-tune, segment and score, for both bundles."""

import logging
from pathlib import Path
from typing import Any

from ..config.bundles import run_config
from ..locations import BUNDLES
from ..rules import one_of
from ..tasks import SHIPPED
from .simulate import simulate

TRAINING_SCANS, TEST_SCANS = 8, 10
TRAINING_SEED, TEST_SEED = 1, 2
# The test scans are a set of their own, so none of the others is held back for that.
FINE_TUNING: dict[str, Any] = {"epochs": 6, "learning_rate": 1e-4, "val_interval": 6, "split_ratios": [5, 3, 0]}

logger = logging.getLogger(__name__)


def demo(folder: Path, only: str | None = None) -> None:
    """Run again, it continues where it stopped."""
    bundles = list(SHIPPED) if only is None else [only]
    one_of(*SHIPPED).check("--bundle", bundles[0])
    for bundle in bundles:
        root, task = BUNDLES / bundle, SHIPPED[bundle]
        data, test_data, models, results = (
            folder / bundle / name for name in ("data", "test_data", "models", "results")
        )
        simulate(task(), data, cases=TRAINING_SCANS, seed=TRAINING_SEED)
        simulate(task(), test_data, cases=TEST_SCANS, seed=TEST_SEED)
        run_config(root, "train.json", dataset_dir=data, ckpt_dir=models, pretrained=root / "starter", **FINE_TUNING)
        run_config(root, "evaluate.json", dataset_dir=test_data, ckpt_dir=models, output_dir=results)
    logger.info("\nAll these scans are simulated, so the scores say nothing about patients. Open in a browser:")
    for bundle in bundles:
        logger.info("  %s", folder / bundle / "results" / "index.html")
