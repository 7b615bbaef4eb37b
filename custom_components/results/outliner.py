"""A model that follows points in a scan that it has segmented before."""

import logging
import math
from collections.abc import Sequence
from functools import cached_property

from ..errors import UserError
from ..io.points import Point
from ..lesions.corrections import PointOutline
from ..locations import BUNDLES
from ..model import StoredModel
from ..model.pipeline import Pipeline
from ..model.pointing import outline_lesion
from ..transforms.steps import Data, mask_of
from ..voxels import bounding_box, crop
from .case import Case
from .folder import Results
from .sources import ScanFile

SAME_IMAGE = 1e-3  # relative; processors round differently

logger = logging.getLogger(__name__)


class ScanOutliner:
    """``prepared`` is the scan after preprocessing, if that has been done already."""

    def __init__(self, pipeline: Pipeline, scan: ScanFile, prepared: Data | None = None) -> None:
        self.pipeline, self.scan = pipeline, scan
        if prepared:
            self.prepared = prepared

    @cached_property
    def prepared(self) -> Data:
        source = self.scan.source
        return self.pipeline.prepare({"source": source, "image": source.path, "scan": self.scan.scan})

    def lesion_at(self, point: Point) -> PointOutline:
        return outline_lesion(self.prepared, self.pipeline.networks, self.pipeline.patch_size, point)

    def vessel_at(self, points: Sequence[Point]) -> PointOutline:
        data = self.pipeline.segment(self.prepared | {"points": points})
        mask, warnings = mask_of(data), [*self.pipeline.warnings, *data.get("warnings", ())]
        return PointOutline(crop(mask, box) if (box := bounding_box(mask.array)) else None, warnings)


def image_mean(prepared: Data) -> float:
    return float(prepared["image"].float().mean())


def stored_outliner(results: Results, case: Case, scan: ScanFile) -> ScanOutliner | None:
    """That of the model which segmented the case. None if the model has gone, or was run with steps of the user's."""
    if not case.record or not (made := case.record.segmentation):
        return None
    for folder in filter(
        None, (results.sources.model_folder(made.weights_sha256), BUNDLES / case.task.name / "starter")
    ):
        model = StoredModel(folder, case.task.name, **made.recipe_changes)
        try:
            if model.card.describe()["Model"] != made.model["Model"]:
                continue
            outliner = ScanOutliner(Pipeline.of(model, case.task), scan)
        except UserError as error:
            logger.debug("%s", error)
            continue
        if made.image_mean is None or math.isclose(image_mean(outliner.prepared), made.image_mean, rel_tol=SAME_IMAGE):
            return outliner
    return None
