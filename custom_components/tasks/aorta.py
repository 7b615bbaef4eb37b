"""Lumen and thrombus of the aorta, on CT of any contrast phase."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..anatomy.body_part import body_part
from ..anatomy.landmarks import has_aortic_contrast
from ..anatomy.plausibility import is_enhanced, why_no_aorta
from ..anatomy.thrombus import holds_thrombus
from ..errors import Notice
from ..io import Volume
from ..io.labels.partial import LUMEN_ONLY, OUTER_WALL, THROMBUS_FREE
from ..io.points import Point
from ..metrics.cases import measure_rows
from ..morphometry import Morphometry, measure_aorta
from ..morphometry.aorta import POINT_KINDS
from ..morphometry.doubt import Doubt
from ..morphometry.result import no_flow_surface
from ..reports import CaseResult
from ..reports.case.centrelines import SUFFIXES as CENTRELINE_SUFFIXES
from ..reports.case.dicom_groups import Groups, aorta_groups
from ..reports.case.files import Page, aorta_page
from ..reports.cohort.aorta import COMPARED, LAYOUT, aorta_finding, parts_of
from .base import NO_CONTRAST, NO_CONTRAST_FINDING, Task, emptied, wrong_body_part

LUMEN, THROMBUS = 1, 2
WHOLE = "aorta"
CLOT_BELOW_HU, SWAPPED_BY_HU = 200, 40
FAT_BELOW_HU = -30  # neither blood nor clot is this dark
ARCH_BELOW_BRAIN_MM = 200  # from the middle of the brain
NOT_AN_AORTA = "not_an_aorta"
POINT_AT_IT = "Show it the aorta with --points, or keep the mask with --check_anatomy false."
UNDIVIDED = "Without contrast, lumen and thrombus cannot be told apart."
PLAIN_SCAN = Notice(NO_CONTRAST, f"The scan shows no arterial contrast. {UNDIVIDED} An empty mask rules nothing out.")
WALL_ONLY = Notice(
    "outer_wall_only", "The mask has one label, which takes in thrombus, so only the outer wall is measured."
)
# Plain scans are routine in surveillance, so the lack of contrast weighs little here.
FAINT_WALL = Doubt(NO_CONTRAST, 0.15, "The scan shows no arterial contrast, so the wall is harder to place.")


def _unmeasured(part: dict[str, Any], keys: Sequence[str], reason: str) -> dict[str, Any]:
    return part | dict.fromkeys(keys) | {"reasons": part["reasons"] | dict.fromkeys(keys, reason)}


class AortaTask(Task):
    """
    Args:
        z_range_mm: the lowest and highest RAS z to measure.
        check_anatomy: empty a model's mask if the scan is of a head, or the mask cannot be an aorta.
        flow_surface: also make the lumen's open surface.
    """

    name = "aaa_cacunet"
    title = "Abdominal aorta"
    layout = LAYOUT
    geometry_files = (
        *(f"{name}.stl" for name in ("lumen", "thrombus", "aneurysm", "lumen_flow")),
        *(f"{name}_centreline{suffix}" for name in ("lumen", "aneurysm") for suffix in CENTRELINE_SUFFIXES),
    )
    point_kinds = POINT_KINDS
    # Padded with air, a short scan's aorta would end in a way that a network has never seen, and be missed.
    repeats_end_slices = True
    is_long_vessel = True
    largest_ml = 5000  # a ball over 20 cm wide

    def __init__(
        self, z_range_mm: Sequence[float] | None = None, check_anatomy: bool = True, flow_surface: bool = False
    ) -> None:
        self.labels = {LUMEN: "lumen", THROMBUS: "thrombus"}
        self.z_range_mm = (z_range_mm[0], z_range_mm[1]) if z_range_mm else None
        self.check_anatomy, self.flow_surface = check_anatomy, flow_surface

    @property
    def scored(self) -> dict[str, tuple[int, ...]]:
        return super().scored | {WHOLE: (LUMEN, THROMBUS)}

    def mask_problem(self, mask: Volume, scan: Volume | None) -> str | None:
        if (problem := super().mask_problem(mask, scan)) or scan is None:
            return problem
        lumen, thrombus = (scan.array[mask.array == value] for value in (LUMEN, THROMBUS))
        if not (lumen.size and thrombus.size):
            return None
        lumen_hu, thrombus_hu = np.median(lumen), np.median(thrombus)
        if lumen_hu < FAT_BELOW_HU:  # an exchange would only make thrombus of it
            return f"has a lumen of {lumen_hu:.0f} HU, which is fat or air. See in a viewer what each value marks."
        if lumen_hu < CLOT_BELOW_HU and thrombus_hu > lumen_hu + SWAPPED_BY_HU:
            return (
                f"has lumen and thrombus swapped: its lumen is {lumen_hu:.0f} HU, and its thrombus {thrombus_hu:.0f}. "
                "Exchange them with --label_map 1:2,2:1, or correct the names of its segments."
            )
        return None

    def label_problem(self, label: Volume, scan: Volume) -> str | None:
        if label.array.max() == THROMBUS and not (label.array == LUMEN).any():
            return "has thrombus (2) and no lumen (1), so its numbers must mean something else. Check them in a viewer."
        return self.mask_problem(label, scan)

    def is_outer_wall(self, mask: Volume, scan: Volume) -> bool:
        return mask.array.max() == LUMEN and holds_thrombus(mask, scan)

    def data_set_problem(self, volumes_mm3: Sequence[Mapping[str, float]]) -> str | None:
        if any(case["thrombus"] for case in volumes_mm3) or not any(case["lumen"] for case in volumes_mm3):
            return None
        return (
            "No label has thrombus, so a model would learn that there is none. Say what was drawn with "
            f"--partial_labels: {OUTER_WALL} if the labels take in any thrombus, {LUMEN_ONLY} if they leave it out, "
            f"or {THROMBUS_FREE} if these aortas have none."
        )

    def check_mask(self, mask: Volume, scan: Volume, *, pointed: bool = False) -> tuple[Volume, list[Notice]]:
        if self.check_anatomy:
            if (part := body_part(scan)).has_brain and part.below_brain_mm < ARCH_BELOW_BRAIN_MM:
                return emptied(mask), [wrong_body_part("it shows a brain and ends above the chest")]
            if not pointed and (doubt := why_no_aorta(mask, scan)):
                text = f"What the model marked is no aorta, and was removed: {doubt}. {POINT_AT_IT}"
                return emptied(mask), [Notice(NOT_AN_AORTA, text)]
        if mask.array.any() and not is_enhanced(mask, scan):
            return Volume(np.minimum(mask.array, LUMEN), mask.affine), []
        return mask, []

    def scan_warnings(self, mask: Volume, scan: Volume) -> list[Notice]:
        if not (is_enhanced(mask, scan) if mask.array.any() else has_aortic_contrast(scan)):
            return [PLAIN_SCAN]
        return [WALL_ONLY] if self.is_outer_wall(mask, scan) else []

    def measure(self, mask: Volume, scan: Volume | None = None, points: Sequence[Point] = ()) -> Morphometry:
        options: dict[str, Any] = {"z_range_mm": self.z_range_mm, "points": points, "flow_surface": self.flow_surface}
        return measure_aorta(mask.array, mask.affine, image=None if scan is None else scan.array, **options)

    def apply_warnings(self, morphometry: Morphometry, codes: set[str]) -> Morphometry:
        """Thrombus that a person drew on a plain scan, perhaps from another phase, is measured as it is."""
        values, reason = morphometry.values, UNDIVIDED if NO_CONTRAST in codes else str(WALL_ONLY)
        if NO_CONTRAST in codes:
            morphometry = replace(morphometry, doubts=[*morphometry.doubts, FAINT_WALL])
        if not codes & {NO_CONTRAST, WALL_ONLY.code} or values["thrombus"]["volume_mm3"] != 0:
            return morphometry
        hidden = {part: [key for key in values[part] if key != "reasons"] for part in ("lumen", "thrombus")}
        hidden["sac"] = ["thrombus_volume_mm3"]
        values = values | {part: _unmeasured(values[part], keys, reason) for part, keys in hidden.items()}
        values["sacs"] = [_unmeasured(sac, hidden["sac"], reason) for sac in values["sacs"]]
        segments = {name: part for name, part in values["segments"].items() if part and name != "reasons"}
        values["segments"] = values["segments"] | {
            name: _unmeasured(part, ["min_lumen_mm"], reason) for name, part in segments.items()
        }
        return replace(
            morphometry,
            values=values,
            warnings=morphometry.warnings + [no_flow_surface("the lumen", reason)] * bool(morphometry.flow_surfaces),
            surfaces={name: mesh for name, mesh in morphometry.surfaces.items() if name == "aneurysm"},
            centrelines={name: lines for name, lines in morphometry.centrelines.items() if name == "aneurysm"},
            flow_surfaces={},
        )

    def finding(self, mask: Volume, morphometry: Morphometry, codes: set[str]) -> str:
        if morphometry.values["aneurysm"]["max_diameter_mm"] is not None:
            return aorta_finding(morphometry.values) + f", {NO_CONTRAST_FINDING}" * (NO_CONTRAST in codes)
        if NO_CONTRAST in codes and NOT_AN_AORTA not in codes:
            return NO_CONTRAST_FINDING
        return "aorta not measurable" if np.any(mask.array) else "no aorta found"

    def dicom_groups(self, values: dict[str, Any]) -> Groups:
        return aorta_groups(values)

    def page(self, result: CaseResult) -> Page:
        return aorta_page(result)

    def surface_labels(self, morphometry: Morphometry) -> dict[str, int]:
        surfaces = {name: value for value, name in self.labels.items() if name in morphometry.surfaces}
        return surfaces or dict.fromkeys(morphometry.surfaces, LUMEN)

    def agreement(self, predicted: Morphometry, true: Morphometry, undrawn: Sequence[str] = ()) -> list[dict[str, Any]]:
        ours, theirs = parts_of(predicted.values), parts_of(true.values)
        rows = [row for part, keys in COMPARED.items() for row in measure_rows(part, keys, theirs[part], ours[part])]

        def needs(row: dict[str, Any]) -> str:
            return next((name for name in self.labels.values() if name in row["structure"] + row["measure"]), WHOLE)

        return [row for row in rows if needs(row) not in undrawn]
