"""What the rest of the package may ask of an anatomy, with the answers that suit any."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from ..anatomy.background import why_background, why_no_vessel
from ..errors import Notice
from ..io import Volume
from ..io.points import MASK_POINT_KINDS, Point
from ..lesions.corrections import POINT_CODES
from ..lesions.evidence import Evidence
from ..morphometry import Morphometry
from ..reports import CaseResult
from ..reports.case.dicom_groups import Groups
from ..reports.case.files import Page
from ..reports.case.result import AUTOMATIC, GIVEN, POINTED
from ..reports.cohort.listing import Layout
from ..transforms.centres import bright_and_unlabelled, patch_centres

NO_CONTRAST, WRONG_BODY_PART = "no_contrast", "wrong_body_part"
NO_CONTRAST_FINDING = "no arterial contrast"
WRONG_BODY_PART_FINDING = "wrong part of the body"


class Task(ABC):
    name: str
    title: str
    labels: dict[int, str]
    layout: Layout
    geometry_files: Sequence[str]  # patterns, as a rerun deletes what matches
    point_kinds: Sequence[str] = ()
    repeats_end_slices = False
    counts_lesions = False
    is_long_vessel = False  # so a label that stops short, or skips slices, is partial
    largest_ml: float | None = None  # of a mask of vessels; other structures may have any size, and hold air
    check_anatomy = False
    flow_surface = False
    z_range_mm: tuple[float, float] | None = None

    @property
    def label_count(self) -> int:
        return len(self.labels)

    @property
    def classes(self) -> int:
        """A network's output channels: the background and the labels."""
        return len(self.labels) + 1

    @property
    def scored(self) -> dict[str, tuple[int, ...]]:
        """What evaluation scores, each with the labels that make it up."""
        return {name: (value,) for value, name in self.labels.items()}

    def region(self, scan: Volume) -> Volume:
        """The part of a scan in RAS order that a network needs to see."""
        return scan

    def inference_region(self, scan: Volume) -> Volume:
        """What inference shows a network of a scan in RAS order."""
        return self.region(scan)

    def patch_centres(self, image: Volume, label: np.ndarray) -> np.ndarray:
        return patch_centres(label, [np.flatnonzero(bright_and_unlabelled(image, label))])

    def mask_problem(self, mask: Volume, scan: Volume | None) -> str | None:
        """Why a mask cannot be what its numbers say, as the end of a sentence that starts with its file."""
        if not (sign := why_background(mask) or (self.largest_ml and why_no_vessel(mask, scan, self.largest_ml))):
            return None
        # No example: only the person who made it knows which value is which.
        return (
            f"cannot be a mask of {' and '.join(self.labels.values())}: {sign}. It may be inverted, counted from 1 "
            "or another scan's. See in a viewer what each value marks, and save it with 0 for the background."
        )

    def label_problem(self, label: Volume, scan: Volume) -> str | None:
        """The same, of a mask to learn from."""
        return self.mask_problem(label, scan)

    def is_outer_wall(self, mask: Volume, scan: Volume) -> bool:
        """Whether the scan shows that a mask's one value covers several labels."""
        return False

    def data_set_problem(self, volumes_mm3: Sequence[Mapping[str, float]]) -> str | None:
        """What labels with these volumes would teach wrongly, if each is taken to be complete."""
        return None

    def check_mask(self, mask: Volume, scan: Volume, *, pointed: bool = False) -> tuple[Volume, list[Notice]]:
        """A model's mask, less what cannot be true of this scan, and why."""
        return mask, []

    @abstractmethod
    def measure(self, mask: Volume, scan: Volume | None = None, points: Sequence[Point] = ()) -> Morphometry: ...

    @abstractmethod
    def finding(self, mask: Volume, morphometry: Morphometry, codes: set[str]) -> str:
        """The line that sums a case up. ``codes`` are those of its warnings."""

    @abstractmethod
    def page(self, result: CaseResult) -> Page: ...

    @abstractmethod
    def surface_labels(self, morphometry: Morphometry) -> dict[str, int]:
        """The surfaces to show, each with the label whose colour it takes."""

    def scan_warnings(self, mask: Volume, scan: Volume) -> list[Notice]:
        return []

    def apply_warnings(self, morphometry: Morphometry, codes: set[str]) -> Morphometry:
        """Remove the measures that the warnings with these codes make meaningless, and add their doubts."""
        return morphometry

    def with_evidence(self, values: dict[str, Any], evidence: Evidence) -> dict[str, Any]:
        return values | {"model_doubt": evidence.model_doubt}

    def describe(
        self,
        name: str,
        mask: Volume,
        scan: Volume | None,
        *,
        model: dict[str, str] | None = None,
        warnings: Sequence[Notice] = (),
        points: Sequence[Point] = (),
        evidence: dict[str, Any] | None = None,
        settings: dict[str, Any] | None = None,
    ) -> CaseResult:
        """Measure a mask that already follows its points.

        Args:
            evidence: that of the inference which made the mask, as JSON.
            settings: this case's own ``z_range_mm`` and ``flow_surface``, in place of the task's.
        """
        if settings:
            vars(self := copy(self)).update(settings)
        misplaced = any(warning.code == WRONG_BODY_PART for warning in warnings)
        known = Evidence() if misplaced else Evidence.from_json(evidence)
        given = [*(() if scan is None or misplaced else self.scan_warnings(mask, scan)), *warnings]
        given += getattr(scan, "warnings", ())
        # A scan's warning may come twice, and in an earlier release's words. Each point has its own.
        given = list({warning if warning.code in POINT_CODES else warning.code: warning for warning in given}.values())
        codes = {warning.code for warning in given}
        morphometry = self.apply_warnings(self.measure(mask, scan, points), codes)
        morphometry = replace(morphometry, values=self.with_evidence(morphometry.values, known))
        finding = WRONG_BODY_PART_FINDING if misplaced else self.finding(mask, morphometry, codes)
        is_pointed = any(point.kind in MASK_POINT_KINDS for point in points)
        return CaseResult(
            name=name,
            bundle=self.name,
            title=self.title,
            mask=mask,
            scan=scan,
            morphometry=morphometry,
            surface_labels=self.surface_labels(morphometry),
            finding=finding,
            warnings=[*given, *morphometry.warnings],
            model=model,
            mask_source=GIVEN if model is None else POINTED if is_pointed else AUTOMATIC,
        )

    @abstractmethod
    def dicom_groups(self, values: dict[str, Any]) -> Groups:
        """Each measured thing with its measures, for a DICOM report."""

    def lesion_scores(
        self, predicted: Volume, true: Volume, measures: tuple[Morphometry, Morphometry] | None, evidence: Evidence
    ) -> dict[str, Any]:
        """What evaluation records of a task that ``counts_lesions``. ``measures`` are those of the two masks."""
        return {}

    def agreement(self, predicted: Morphometry, true: Morphometry, undrawn: Sequence[str] = ()) -> list[dict[str, Any]]:
        """The measures of whole masks that evaluation compares. The label says nothing of what is ``undrawn``."""
        return []


def emptied(mask: Volume) -> Volume:
    return Volume(np.zeros_like(mask.array), mask.affine)


def wrong_body_part(evidence: str) -> Notice:
    advice = "so nothing was marked or measured. If it is the right part, run it with --check_anatomy false."
    return Notice(WRONG_BODY_PART, f"The scan is of the wrong part of the body: {evidence}, {advice}")
