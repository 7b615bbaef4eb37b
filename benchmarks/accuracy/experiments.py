"""``make experiments``: the ablations and two baselines on simulated scans, with the small recipes and equal steps.

Name a bundle to run only that one. Run again, it continues.
"""

import sys
from pathlib import Path

from custom_components.config.bundles import run_config
from custom_components.locations import BUNDLES
from custom_components.workflows.compare import compare
from custom_components.workflows.simulate import simulate

from ..anatomies import TASKS

FOLDER = Path("runs/experiments")
TRAINING_SCANS, TEST_SCANS = 20, 10
BASELINES = ["segresnet", "attention_unet"]
RUNS = {
    "uia_mtmu": ["mtmu", "no_mf", "no_ft", "no_gc", *BASELINES],
    "aaa_cacunet": ["autou_c_h_p", "autou_c_h", "autou_c", "autou_h", "autou", "resu", *BASELINES],
}
# A p-value is against a comparison's first run, so any other pair needs a comparison of its own.
PAIRS = {"aaa_cacunet": [("resu", "autou")]}
# No validation, so that every run is scored at the same step.
TRAINING = {"epochs": 10, "decay_epochs": 3, "lr_decay": 0.6, "split_ratios": [1, 0, 0]}
PATCHES_PER_SCAN = {"uia_mtmu": 24, "aaa_cacunet": 2}


def experiment(bundle: str) -> None:
    root, folder = BUNDLES / bundle, FOLDER / bundle
    simulate(TASKS[bundle], folder / "data", cases=TRAINING_SCANS, seed=11)
    simulate(TASKS[bundle], folder / "test_data", cases=TEST_SCANS, seed=12)
    for name in RUNS[bundle]:
        model, inference = folder / "models" / name, []
        if name == "autou_c_h":  # it differs from the whole network only at inference
            model, inference = folder / "models" / "autou_c_h_p", [name]
        else:
            flags = {"dataset_dir": folder / "data", "ckpt_dir": model, "cache_dir": folder / "cache"}
            overlays = ["small"] if name == "mtmu" else ["small", name]
            run_config(root, "train.json", overlays, patches_per_scan=PATCHES_PER_SCAN[bundle], **TRAINING, **flags)
        flags = {"dataset_dir": folder / "test_data", "ckpt_dir": model, "output_dir": folder / name}
        run_config(root, "evaluate.json", inference, measure=False, **flags)
    print(compare([folder / name for name in RUNS[bundle]], folder))
    for pair in PAIRS.get(bundle, []):
        print(compare([folder / name for name in pair], folder / "_against_".join(pair)))


if __name__ == "__main__":
    for bundle in sys.argv[1:] or RUNS:
        experiment(bundle)
