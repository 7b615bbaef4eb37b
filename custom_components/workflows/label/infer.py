"""MONAI Label's bundle inference, made to take clicks and to say why it refuses a request."""

import copy
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monailabel.interfaces.tasks.infer_v2 import InferType
from monailabel.tasks.infer.bundle import BundleInferTask
from monailabel.utils.others.generic import file_ext

from ...io.source import NIFTI_SUFFIXES
from ...model.pipeline import is_measuring
from ...model.store import read_card
from ...transforms.steps import Data
from .clicks import RELEASE, RELEASES, follow_clicks, stated_release
from .masks import viewer_affine, write_like_scan
from .refusals import as_http_error


class ExplainingInferTask(BundleInferTask):
    """It answers with a mask that lies on the scan, or with the reason why there is none."""

    def __call__(self, request: dict[str, Any], callbacks: Any = None) -> Any:
        with as_http_error():
            return super().__call__(request, callbacks)

    def writer(self, data: Data, extension: str | None = None, dtype: Any = None) -> tuple[Any, Any]:
        suffix = extension or data.get("result_extension") or file_ext(data["image_path"])
        if not suffix or not data.get("result_write_to_file", True):
            return super().writer(data, extension, dtype)
        if not suffix.lower().endswith(NIFTI_SUFFIXES):
            data["pred_meta_dict"] = {"affine": viewer_affine(Path(data["image_path"]), data["scan"])}
            return super().writer(data, extension, dtype)
        with tempfile.NamedTemporaryFile(suffix=suffix) as file:  # MONAI Label removes the mask once it is sent
            path = Path(file.name)
        mask, result = super().writer(data | {"result_write_to_file": False})
        write_like_scan(path, mask.astype(dtype or data.get("result_dtype") or mask.dtype), data["scan"])
        return str(path), result


@dataclass
class Memory:
    """What the steps made of the last scan before any click, and the state of its files and of the network."""

    last: tuple[Any, Data] | None = None


class ClickInferTask(ExplainingInferTask):
    """The whole scan is segmented once. Each request then applies all its clicks to that mask anew."""

    def __init__(self, path: str, conf: dict[str, str]) -> None:
        super().__init__(path, conf)
        self.memory = Memory()

    def as_click_tool(self) -> "ClickInferTask":
        """Slicer offers a model either for whole scans or for clicks. The two share their network and memory."""
        twin = copy.copy(self)
        twin.type = InferType.DEEPGROW
        twin.description = "Click in an aneurysm to outline it. A background click drops the lesion there."
        twin._config = self._config | {RELEASE: list(RELEASES)}
        return twin

    def run_pre_transforms(self, data: Data, transforms: Any) -> Data:
        path = Path(data["image"])
        files = [(file, file.stat().st_mtime_ns, file.stat().st_size) for file in (path, *sorted(path.rglob("*")))]
        state = files, self._get_network(data["device"], data)
        last = self.memory.last
        if last and last[0] == state:
            return data | last[1] | {"state": state, "is_remembered": True}
        self.memory.last = last = None  # two scans need not be in memory at once
        known = {"state": state, "is_remembered": False, "request_keys": {*data, "latencies"} - {"image"}}
        return super().run_pre_transforms(data, transforms) | known

    def run_inferer(self, data: Data, convert_to_batch: bool = True, device: str = "cuda") -> Data:
        return data if data["is_remembered"] else super().run_inferer(data, convert_to_batch, device)

    def run_post_transforms(self, data: Data, transforms: Any) -> Data:
        *steps, restore = transforms  # MONAI Label adds the last
        if not data["is_remembered"]:
            data = super().run_post_transforms(data, [step for step in steps if not is_measuring(step)])
            self.memory.last = data["state"], {key: data[key] for key in data.keys() - data["request_keys"]}
        patch_size = read_card(Path(self.bundle_path) / "models").recipe.patch_size
        if RELEASE in self._config:  # Slicer resets its options to ours after each label, so the choice is kept here
            self._config[RELEASE] = list(dict.fromkeys([stated_release(data), *RELEASES]))
        data = follow_clicks(data, [data["state"][1]], patch_size)
        return super().run_post_transforms(data, [*filter(is_measuring, steps), restore])
