"""The MONAI Label app. It is copied into the app's folder, so it alone imports the package by name."""

from typing import Any

from monailabel.interfaces.app import MONAILabelApp
from monailabel.tasks.activelearning.first import First
from monailabel.tasks.activelearning.random import Random
from monailabel.utils.others.generic import get_bundle_models

from custom_components import __version__
from custom_components.io.points import ANEURYSM
from custom_components.rules import one_of
from custom_components.tasks import SHIPPED
from custom_components.workflows.label.infer import ClickInferTask, ExplainingInferTask
from custom_components.workflows.label.trainer import ReportingTrainTask


class AneurysmApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.bundles = get_bundle_models(app_dir, conf)
        about = "Segmenting aneurysms on CT angiography. Research software, not a medical device."
        super().__init__(app_dir, studies, conf, name="aneurysm-bundles", description=about, version=__version__)

    def init_infers(self) -> dict[str, Any]:
        tasks: dict[str, Any] = {}
        for name, path in self.bundles.items():
            if name in SHIPPED and ANEURYSM in SHIPPED[name].point_kinds:
                tasks[name] = ClickInferTask(path, self.conf)
                tasks[f"{name}_clicks"] = tasks[name].as_click_tool()
            else:
                tasks[name] = ExplainingInferTask(path, self.conf)
        return tasks

    def init_trainers(self) -> dict[str, Any]:
        return {name: ReportingTrainTask(path, self.conf) for name, path in self.bundles.items()}

    def check_training(self, request: dict[str, Any]) -> None:
        one_of(*self._trainers).check("The model to train", request.get("model"))
        self._trainers[request["model"]].refuse_if_it_would_fail(request, self.datastore())

    def init_strategies(self) -> dict[str, Any]:
        return {"random": Random(), "first": First()}

    def info(self) -> dict[str, Any]:
        """Slicer shows the progress of the first trainer only, so the one that ran last comes first."""
        info = super().info()
        stats = sorted(info["train_stats"].items(), key=lambda item: -item[1].get("start_ts", 0))
        return info | {"train_stats": dict(stats)}
