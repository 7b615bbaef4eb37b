"""Intracranial aneurysms on head CT angiography."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage

from ..anatomy.body_part import body_part
from ..anatomy.landmarks import has_cerebral_contrast, without_neck_and_chest
from ..errors import Notice
from ..io import Volume
from ..io.points import LESION_KINDS, Point
from ..lesions.evidence import Evidence
from ..metrics.cases import score_lesions
from ..morphometry import Morphometry, measure_lesions
from ..reports import CaseResult
from ..reports.additions import POSITION_COLUMNS
from ..reports.case.dicom_groups import Groups, lesion_groups
from ..reports.case.files import Page, lesions_page
from ..reports.cohort.listing import Headline, Layout, grouped_reasons
from ..transforms.centres import aneurysm_look_alikes, bright_and_unlabelled, patch_centres
from ..voxels import ALL_NEIGHBOURS, crop
from .base import NO_CONTRAST, NO_CONTRAST_FINDING, WRONG_BODY_PART, Task, emptied, wrong_body_part

KEYS = (
    *("max_diameter_mm", "volume_mm3", "surface_mm2", "neck_diameter_mm", "height_mm", "parent_diameter_mm"),
    *("aspect_ratio", "bottleneck_factor", "size_ratio", "undulation_index", "nonsphericity_index"),
    *("ellipticity_index", "cut_off", "few_voxels", "neck_ambiguous", "neck_max_mm", "width_mm", "dome_to_neck"),
    *("confidence", "pointed"),
)
COLUMNS = ("lesion_count", "lesion", *KEYS, *POSITION_COLUMNS, "candidate_count")
HEADLINES = {
    "Largest lesion": ("max_diameter_mm", "mm"),
    "Its volume": ("volume_mm3", "mm³"),
    "Its neck": ("neck_diameter_mm", "mm"),
}
NO_CONFIDENCE = "Only a model's own mask has a confidence."
PLAIN_SCAN = Notice(
    NO_CONTRAST,
    "The scan shows no arterial contrast. The mask cannot be trusted, and an empty one does not rule out an aneurysm.",
)

# It takes seconds to tell, and a served scan is described again after each click.
_has_contrast: WeakKeyDictionary[Volume, bool] = WeakKeyDictionary()


def _rows(values: dict[str, Any]) -> list[dict[str, Any]]:
    has_looked = values.get("model_doubt") is not None
    shared = {"candidate_count": len(values["candidates"]) if has_looked else None}
    rows = [
        {
            **lesion,
            **shared,
            **dict(zip(POSITION_COLUMNS, lesion["centroid_ras_mm"], strict=True)),
            "lesion": lesion["number"],
            "lesion_count": len(values["lesions"]),
            "reasons": grouped_reasons({key: reason for key, reason in lesion["reasons"].items() if key in KEYS}),
        }
        for lesion in values["lesions"]
    ]
    return rows or [shared | {"lesion_count": None if WRONG_BODY_PART in values.get("warning_codes", ()) else 0}]


def _headlines(values: dict[str, Any]) -> list[Headline]:
    widest = sorted(values["lesions"], key=lambda lesion: -(lesion["max_diameter_mm"] or 0))[:1]
    return [Headline(lesion, key, unit) for lesion in widest for key, unit in HEADLINES.values()]


class HeadTask(Task):
    """
    Args:
        check_anatomy: a scan of another part of the body gets no lesions.
        flow_surface: also make each lesion's open surface, with its arteries.
    """

    name = "uia_mtmu"
    title = "Intracranial aneurysms"
    layout = Layout(COLUMNS, _rows, tuple(HEADLINES), _headlines)
    # Digits alone, as lesion_1_smoothed.stl is the user's.
    geometry_files = tuple(f"lesion_{'[0-9]' * digits}{end}.stl" for digits in range(1, 7) for end in ("", "_flow"))
    point_kinds = LESION_KINDS
    counts_lesions = True
    largest_ml = 600  # a ball over 10 cm wide

    def __init__(self, check_anatomy: bool = True, flow_surface: bool = False) -> None:
        self.labels = {1: "aneurysm"}
        self.check_anatomy, self.flow_surface = check_anatomy, flow_surface

    def region(self, scan: Volume) -> Volume:
        return without_neck_and_chest(scan)

    def inference_region(self, scan: Volume) -> Volume:
        """A trunk would take many minutes at a head's resolution, and ``check_mask`` would then empty its mask."""
        glance = Volume(scan.array[::3, ::3], scan.affine @ np.diag([3, 3, 1, 1]))  # spares a head the full look
        return crop(scan, (slice(0, 8),) * 3) if self._is_trunk(glance) and self._is_trunk(scan) else self.region(scan)

    def _is_trunk(self, scan: Volume) -> bool:
        return self.check_anatomy and (part := body_part(scan)).has_fat_or_lung and not part.has_brain

    def patch_centres(self, image: Volume, label: np.ndarray) -> np.ndarray:
        lesions, _ = ndimage.label(label, ALL_NEIGHBOURS)  # a pool each, or the large would crowd out the small
        bright = np.flatnonzero(bright_and_unlabelled(image, label))
        return patch_centres(lesions, [bright, *aneurysm_look_alikes(image, label)])

    def check_mask(self, mask: Volume, scan: Volume, *, pointed: bool = False) -> tuple[Volume, list[Notice]]:
        if self._is_trunk(scan):
            return emptied(mask), [wrong_body_part("it shows fat or lung and no brain")]
        return mask, []

    def scan_warnings(self, mask: Volume, scan: Volume) -> list[Notice]:
        if scan not in _has_contrast:
            _has_contrast[scan] = has_cerebral_contrast(scan)
        return [] if _has_contrast[scan] else [PLAIN_SCAN]

    def measure(self, mask: Volume, scan: Volume | None = None, points: Sequence[Point] = ()) -> Morphometry:
        image = None if scan is None else scan.array
        return measure_lesions(mask.array, mask.affine, image=image, flow_surface=self.flow_surface)

    def with_evidence(self, values: dict[str, Any], evidence: Evidence) -> dict[str, Any]:
        lesions = []
        for lesion in values["lesions"]:
            known = evidence.lesion_at(lesion["centroid_ras_mm"])
            reasons = lesion["reasons"] | ({"confidence": NO_CONFIDENCE} if known.confidence is None else {})
            lesions.append(lesion | {"confidence": known.confidence, "pointed": known.pointed, "reasons": reasons})
        candidates = [{"number": number, **asdict(one)} for number, one in enumerate(evidence.candidates, start=1)]
        return super().with_evidence(values | {"lesions": lesions, "candidates": candidates}, evidence)

    def finding(self, mask: Volume, morphometry: Morphometry, codes: set[str]) -> str:
        if NO_CONTRAST in codes:
            return NO_CONTRAST_FINDING
        count = len(morphometry.values["lesions"])
        return "no aneurysm found" if count == 0 else "1 aneurysm" if count == 1 else f"{count} aneurysms"

    def dicom_groups(self, values: dict[str, Any]) -> Groups:
        return lesion_groups(values)

    def page(self, result: CaseResult) -> Page:
        return lesions_page(result)

    def surface_labels(self, morphometry: Morphometry) -> dict[str, int]:
        return dict.fromkeys(morphometry.surfaces, 1)

    def lesion_scores(
        self, predicted: Volume, true: Volume, measures: tuple[Morphometry, Morphometry] | None, evidence: Evidence
    ) -> dict[str, Any]:
        ours, theirs = measures or (None, measure_lesions(true.array, true.affine))
        return score_lesions(predicted, true, ours, theirs, evidence)
