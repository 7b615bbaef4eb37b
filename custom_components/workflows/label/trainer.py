"""MONAI Label's bundle trainer, made to refuse a request that would fail, and to say how far a run is."""

import os
import shutil
import subprocess
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil
from monailabel.tasks.train.bundle import BundleTrainTask

from ...config.references import literal
from ...datasets import Inputs
from ...errors import Fault, UserError
from ...io import read_json, write_json
from ...io.labels.partial import KINDS
from ...model.store import RUN, WEIGHTS, read_model
from ...networks.catalogue import SCALED_BY_WIDTH
from ...rules import BOOLEAN, number, one_of, whole
from ...tasks import SHIPPED
from ..check import check
from .served import serve_instead

FORMAT_VERSION = 1
PARTIAL, NONE = "partial_labels", "none"
NO_TRACKING = "None"  # MONAI Label's word


class ReportingTrainTask(BundleTrainTask):
    """Training runs in a process of its own, so it tells the server through files."""

    def __init__(self, path: str, conf: dict[str, str]) -> None:
        super().__init__(path, conf)
        self._models, self._status_path = Path(path) / "models", Path(path) / "training.json"
        # The first epochs from scratch give a useless model, so it is served only when its run has ended.
        self._from_scratch = Path(path) / "from_scratch"
        self._overrides: dict[str, Any] = {}
        self._checked: set[tuple[Any, ...]] = set()

    def config(self) -> dict[str, Any]:
        """The options of Slicer's Train button. The first of a list is the default."""
        options = super().config() | {"model_filename": [WEIGHTS]}  # only that file has a recipe
        if not find_spec("mlflow"):
            options = {name: value for name, value in options.items() if not name.startswith("tracking")}
        return options | ({PARTIAL: [NONE, *KINDS]} if PARTIAL in self.bundle_config.get() else {})

    def _settled(self, request: dict[str, Any]) -> dict[str, Any]:
        """The request with one valid value for each option."""
        offered = {"tracking": [NO_TRACKING], PARTIAL: [NONE]} | self.config()
        request = offered | {"device": "cuda"} | request  # as in MONAI Label: no one card, and the CPU if there is none
        for name in ("tracking", "model_filename", PARTIAL):
            value = request[name] or offered[name]
            request[name] = value[0] if isinstance(value, list) else value
            one_of(*offered[name]).check(name, request[name])
        for name, rule in {"max_epochs": whole(1), "val_split": number(-1, 1), "pretrained": BOOLEAN}.items():
            rule.check(name, request[name])
        # torchrun's command line takes neither Slicer's empty run id nor its word for no tracking.
        request["run_id"], request["tracking"] = (
            request["run_id"] or "run",
            request["tracking"].replace(NO_TRACKING, ""),
        )
        one_of("run", "training").check("run_id", request["run_id"])
        return request

    def refuse_if_it_would_fail(self, request: dict[str, Any], datastore: Any) -> None:
        """Before the run starts, as Slicer shows any run that has ended as completed."""
        request, recipe = self._settled(request), read_model(self._models)[1].recipe
        if not request["pretrained"] and recipe.network_name not in SCALED_BY_WIDTH:
            raise UserError(
                f"The served {recipe.network_name} can only be fine-tuned here. Tick pretrained.", Fault.SETTING
            )
        cases = self._fetch_datalist(request, datastore)
        if not cases:
            raise UserError("There are no labelled scans, and training needs at least one. Submit a label first.")
        if not len(self._partition_datalist(cases, request)[0]):
            raise UserError(f"val_split {request['val_split']} leaves no scan to train on. Lower it.", Fault.SETTING)
        task, kind = SHIPPED[recipe.bundle](), None if request[PARTIAL] == NONE else request[PARTIAL]
        # Slicer waits for the answer, so only new labels are read. A refusal is decided on all of them.
        states = {(kind, *((file, Path(file).stat().st_mtime_ns) for file in case.values())): case for case in cases}
        new = [case for state, case in states.items() if state not in self._checked]
        try:
            if new:
                check(Inputs(task, data=new, partial_labels=kind))
        except UserError:
            if new == cases:
                raise
            check(Inputs(task, data=cases, partial_labels=kind))
        self._checked = set(states)

    def _load_checkpoint(self, model_pytorch: str, pretrained: bool, train_handlers: list[Any]) -> None:
        """The config's own ``pretrained`` loads the weights."""

    def _update_overrides(self, overrides: dict[str, Any]) -> dict[str, Any]:
        overrides.update(self._overrides)
        return overrides

    def __call__(self, request: dict[str, Any], datastore: Any) -> dict[str, Any]:
        # MONAI Label writes a request's settings into the config, where the next request would find them.
        self.bundle_config = self._load_bundle_config(self.bundle_path, self.bundle_config_path)
        request = self._settled(request)
        self._overrides = {} if request[PARTIAL] == NONE else {PARTIAL: request[PARTIAL]}
        self._overrides |= {"epochs": request["max_epochs"], "overwrite": True}
        served, apart = literal(str(self._models)), literal(str(self._from_scratch))
        if request["pretrained"]:
            self._overrides |= {"pretrained": served}
        else:  # the served model's recipe with fresh weights, whose norms have no statistics to keep
            self._overrides |= {"inherited#pretrained": served, "fixed_norms": False, "ckpt_dir": apart}
        status = {"format_version": FORMAT_VERSION, "start_ts": time.time(), "process": os.getpid()}
        status["total_epochs"] = request["max_epochs"]
        write_json(self._status_path, status | {"status": "running"})
        try:
            super().__call__(request, datastore)
            if not request["pretrained"]:
                serve_instead(self._models, self._from_scratch)
                shutil.rmtree(self._from_scratch, ignore_errors=True)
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
        status, runs = read_json(self._status_path), (self._models / RUN, self._from_scratch / RUN)
        if not psutil.pid_exists(status.pop("process")) and status["status"] == "running":
            status |= {"status": "failed", "error": "The training was stopped."}
        records = [read_json(run) for run in runs if run.is_file() and run.stat().st_mtime >= status["start_ts"]]
        record = records[0] if records else {}
        best = record.get("published") or {"dice": {}, "epoch": 0}
        dice = [value for value in best["dice"].values() if value is not None]
        progress = {"epoch": record.get("epochs_done", 0), "best_metric_epoch": best["epoch"]}
        return status | progress | {"best_metric": sum(dice) / len(dice) if dice else 0}
