"""Any labels on CT, for a bundle that is written in JSON alone."""

from collections.abc import Sequence
from typing import Any

from ..errors import Fault, UserError
from ..io import Volume
from ..io.labels.colours import LABEL_COLOURS
from ..io.points import Point
from ..metrics.cases import measure_rows
from ..morphometry import Morphometry, measure_regions
from ..morphometry.regions import KEYS
from ..reports import CaseResult
from ..reports.case.dicom_groups import Groups, region_groups
from ..reports.case.files import Page, regions_page
from ..reports.cohort.listing import Headline, Layout, part_cells
from .base import Task


class GenericTask(Task):
    """Measures each label's volume, surface, longest chord and number of pieces.

    Args:
        labels: the names of labels 1, 2 and so on.
    """

    def __init__(self, name: str, labels: Sequence[str], title: str | None = None) -> None:
        if isinstance(labels, str) or not 0 < len(set(labels)) == len(labels) <= len(LABEL_COLOURS):
            raise UserError(
                f"labels must list 1 to {len(LABEL_COLOURS)} different names, but is {labels!r}.", Fault.SETTING
            )
        self.name, self.title, self.geometry_files = name, title or name, [f"{label}.stl" for label in labels]
        self.labels = dict(enumerate(labels, start=1))
        keys = dict.fromkeys(labels, KEYS)
        self.layout = Layout(
            columns=[f"{label}_{key}" for label in labels for key in KEYS],
            rows=lambda values: [part_cells(values["labels"], keys)],
            headings=[f"{label}, volume" for label in labels],
            headlines=lambda values: [Headline(values["labels"][label], "volume_mm3", "mm³") for label in labels],
        )

    def measure(self, mask: Volume, scan: Volume | None = None, points: Sequence[Point] = ()) -> Morphometry:
        return measure_regions(mask.array, mask.affine, self.labels)

    def finding(self, mask: Volume, morphometry: Morphometry, codes: set[str]) -> str:
        volumes = {name: part["volume_mm3"] for name, part in morphometry.values["labels"].items()}
        return ", ".join(f"{name} {mm3:.0f} mm³" if mm3 else f"no {name} found" for name, mm3 in volumes.items())

    def dicom_groups(self, values: dict[str, Any]) -> Groups:
        return region_groups(values)

    def page(self, result: CaseResult) -> Page:
        return regions_page(result)

    def surface_labels(self, morphometry: Morphometry) -> dict[str, int]:
        return {name: value for value, name in self.labels.items() if name in morphometry.surfaces}

    def agreement(self, predicted: Morphometry, true: Morphometry, undrawn: Sequence[str] = ()) -> list[dict[str, Any]]:
        ours, theirs = predicted.values["labels"], true.values["labels"]
        return [row for name in ours for row in measure_rows(name, KEYS, theirs[name], ours[name])]
