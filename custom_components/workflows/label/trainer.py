"""MONAI Label's bundle trainer, made to say how far it is and whether it failed."""

import os
import subprocess
import time
from pathlib import Path
from typing import Any

import psutil
from monailabel.tasks.train.bundle import BundleTrainTask

from ...io import read_json, write_json
from ...io.labels.partial import KINDS
from ...model.store import RUN

FORMAT_VERSION = 1
PARTIAL = "partial_labels"


class ReportingTrainTask(BundleTrainTask):
    """Training runs in a process of its own, so it tells the server through files."""

    _partial = "none"

    @property
    def _status_path(self) -> Path:
        return Path(self.bundle_path) / "training.json"

    def config(self) -> dict[str, Any]:
        """The options of Slicer's Train button."""
        takes_partial = PARTIAL in self.bundle_config.get()
        return super().config() | ({PARTIAL: ["none", *KINDS]} if takes_partial else {})

    def _update_overrides(self, overrides: dict[str, Any]) -> dict[str, Any]:
        overrides.update({PARTIAL: self._partial} if self._partial != "none" else {})
        return overrides

    def __call__(self, request: dict[str, Any], datastore: Any) -> dict[str, Any]:
        # Slicer sends an empty run id and the tracker "None", neither of which torchrun's command line takes.
        request = request | {"run_id": request.get("run_id") or "run"}
        request |= {"tracking": ""} if request.get("tracking") in ("None", ["None", "mlflow"]) else {}
        kind = request.get(PARTIAL) or "none"
        self._partial = kind[0] if isinstance(kind, list) else kind
        status = {"format_version": FORMAT_VERSION, "start_ts": time.time(), "process": os.getpid()}
        status["total_epochs"] = request.get("max_epochs", self.config()["max_epochs"])
        write_json(self._status_path, status | {"status": "running"})
        try:
            super().__call__(request, datastore)
        except BaseException as error:
            while error.__cause__ and not hasattr(error, "code"):  # MONAI wraps it, and ours has a code
                error = error.__cause__
            write_json(self._status_path, status | {"status": "failed", "error": str(error)})
            raise
        write_json(self._status_path, status | {"status": "done", "total_time": time.time() - status["start_ts"]})
        return self.stats()

    def run_multi_gpu(self, request: dict[str, Any], cmd: list[str], env: dict[str, str]) -> None:
        subprocess.run(cmd, env=env, check=True)  # MONAI Label's own ignores the exit status

    def stats(self) -> dict[str, Any]:
        """In the keys that Slicer's progress and accuracy bars read."""
        if not self._status_path.is_file():
            return {}
        status, run = read_json(self._status_path), Path(self.bundle_path) / "models" / RUN
        if not psutil.pid_exists(status.pop("process")) and status["status"] == "running":
            status |= {"status": "failed", "error": "The training was stopped."}
        record = read_json(run) if run.is_file() and run.stat().st_mtime >= status["start_ts"] else {}
        best = record.get("published") or {"dice": {}, "epoch": 0}
        dice = [value for value in best["dice"].values() if value is not None]
        progress = {"epoch": record.get("epochs_done", 0), "best_metric_epoch": best["epoch"]}
        return status | progress | {"best_metric": sum(dice) / len(dice) if dice else 0}
