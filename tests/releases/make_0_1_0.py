"""Made ``0.1.0.tar.xz``. Run it with a checkout of commit 508e962 as the current directory and on PYTHONPATH."""

import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from ignite.engine import Events

from tests import toys

RECIPES = {
    toys.HEAD: {"width": 2, "optimizer": "muon", "chamfer_after": 0.5},
    toys.AORTA: {"width": 2, "learning_rate": 0.02},
}
EPOCHS, STOPPED_AFTER = 8, 6


class Stop:
    def attach(self, engine):
        engine.add_event_handler(Events.EPOCH_STARTED, self.check)

    def check(self, engine):
        if engine.state.epoch > STOPPED_AFTER:
            raise KeyboardInterrupt


def make(folder, bundle):
    data = toys.write_dataset(folder / "data", bundle, range(2))
    try:
        flags = {"epochs": EPOCHS, "patches_per_scan": 24, "train#handlers": [Stop()], **RECIPES[bundle]}
        toys.train(bundle, data, folder / "model", **flags)
    except KeyboardInterrupt:
        shutil.rmtree(folder / "model" / ".cache")
    flags = {"dataset_dir": data, "ckpt_dir": folder / "model", "report": False}
    toys.run(bundle, "evaluate", **flags, split="all", output_dir=folder / "results")


def anonymous(member):
    member.uname, member.gname, member.mtime = "", "", 0
    return member


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(sys.argv[1], "w:xz") as archive:
        for bundle in toys.BOTH:
            make(Path(scratch) / bundle, bundle)
            archive.add(Path(scratch) / bundle, bundle, filter=anonymous)
