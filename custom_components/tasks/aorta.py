"""Lumen and thrombus of the aorta, on CT of any contrast phase."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import Notice
from ..io import Volume
from ..metrics.cases import measure_rows
from ..morphometry import Morphometry, measure_aorta
from ..reports import CaseResult
from ..reports.case import Page, aorta_page
from ..reports.cohort import Headline, Layout, part_cells
from ..simulation import protocol_named, simulate_abdomen
from ..simulation.grown import grow_case
from ..transforms.body_part import body_part
from ..transforms.landmarks import has_aortic_contrast
from ..transforms.plausibility import is_enhanced, why_no_aorta
from .base import NO_CONTRAST, NO_CONTRAST_FINDING, Task, emptied, wrong_body_part

LUMEN, THROMBUS = 1, 2
TUBE_KEYS = (
    *("max_diameter_mm", "max_diameter_above_bifurcation_mm", "volume_mm3", "surface_mm2", "length_mm", "tortuosity"),
    *("max_radius_mm", "mean_radius_mm", "undulation_index"),
)
KEYS = {
    "aneurysm": TUBE_KEYS,
    "lumen": TUBE_KEYS,
    "thrombus": ("volume_mm3", "fraction", "max_thickness_mm"),
    "sac": ("volume_mm3", "thrombus_volume_mm3", "length_mm"),
}
FLAGS = ("cut_off", "includes_arch", "bifurcation_found", "has_gap", "in_pieces", "at_kink")
HEADLINES = {
    "Diameter of the labels": ("aneurysm", "max_diameter_mm", "mm", 1),
    "Sac": ("sac", "volume_mm3", "mL", 0.001),
    "Thrombus": ("thrombus", "volume_mm3", "mL", 0.001),
}
ARCH_BELOW_BRAIN_MM = 200  # from the middle of the brain
NOT_AN_AORTA = "not_an_aorta"
POINT_AT_IT = "Show it the aorta with --points, or keep the mask with --check_anatomy false."
UNDIVIDED = "Without contrast, lumen and thrombus cannot be told apart."
PLAIN_SCAN = Notice(NO_CONTRAST, f"The scan shows no arterial contrast. {UNDIVIDED} An empty mask rules nothing out.")


def _rows(values: dict[str, Any]) -> list[dict[str, Any]]:
    return [part_cells(values, KEYS) | {flag: values["aneurysm"][flag] for flag in FLAGS}]


def _headlines(values: dict[str, Any]) -> list[Headline]:
    return [Headline(values[part], *shown) for part, *shown in HEADLINES.values()]  # type: ignore[arg-type]


def _unmeasured(part: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return part | dict.fromkeys(keys) | {"reasons": part["reasons"] | dict.fromkeys(keys, UNDIVIDED)}


class AortaTask(Task):
    """
    Args:
        z_range_mm: the lowest and highest RAS z to measure.
        check_anatomy: empty a model's mask if the scan is of a head, or the mask cannot be an aorta.
    """

    name = "aaa_cacunet"
    title = "Abdominal aorta"
    layout = Layout(
        (*(f"{part}_{key}" for part, keys in KEYS.items() for key in keys), *FLAGS), _rows, tuple(HEADLINES), _headlines
    )
    surface_names = ("lumen", "thrombus", "aneurysm")
    point_kinds = ("aorta",)
    # Padded with air, a short scan's aorta would end in a way that a network has never seen, and be missed.
    repeats_end_slices = True

    def __init__(self, z_range_mm: Sequence[float] | None = None, check_anatomy: bool = True) -> None:
        self.labels = {LUMEN: "lumen", THROMBUS: "thrombus"}
        self.z_range_mm = (z_range_mm[0], z_range_mm[1]) if z_range_mm else None
        self.check_anatomy = check_anatomy

    @property
    def measure_settings(self) -> dict[str, Any]:
        return {"z_range_mm": self.z_range_mm and list(self.z_range_mm)}

    def label_problem(self, label: Volume) -> str | None:
        if label.array.max() == THROMBUS and not (label.array == LUMEN).any():
            return "has thrombus (2) and no lumen (1), so its numbers must mean something else. Check them in a viewer."
        return None

    def review(self, mask: Volume, scan: Volume, *, pointed: bool = False) -> tuple[Volume, list[Notice]]:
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
        return [] if (is_enhanced(mask, scan) if mask.array.any() else has_aortic_contrast(scan)) else [PLAIN_SCAN]

    def measure(self, mask: Volume, scan: Volume | None = None) -> Morphometry:
        return measure_aorta(mask.array, mask.affine, z_range_mm=self.z_range_mm)

    def qualified(self, morphometry: Morphometry, codes: set[str]) -> Morphometry:
        """Thrombus that a person drew on a plain scan, perhaps from another phase, is measured as it is."""
        values = morphometry.values
        if NO_CONTRAST not in codes or values["thrombus"]["volume_mm3"] != 0:
            return morphometry
        hidden = {part: [key for key in values[part] if key != "reasons"] for part in ("lumen", "thrombus")}
        hidden["sac"] = ["thrombus_volume_mm3"]
        values = values | {part: _unmeasured(values[part], keys) for part, keys in hidden.items()}
        surfaces = {name: mesh for name, mesh in morphometry.surfaces.items() if name == "aneurysm"}
        return replace(morphometry, values=values, surfaces=surfaces)

    def finding(self, mask: Volume, morphometry: Morphometry, codes: set[str]) -> str:
        diameter = morphometry.values["aneurysm"]["max_diameter_mm"]
        if diameter is not None:
            return f"greatest diameter {diameter:.0f} mm" + f", {NO_CONTRAST_FINDING}" * (NO_CONTRAST in codes)
        if NO_CONTRAST in codes and NOT_AN_AORTA not in codes:
            return NO_CONTRAST_FINDING
        return "aorta not measurable" if np.any(mask.array) else "no aorta found"

    def page(self, result: CaseResult) -> Page:
        return aorta_page(result)

    def surface_labels(self, morphometry: Morphometry) -> dict[str, int]:
        parts = {name: value for value, name in self.labels.items() if name in morphometry.surfaces}
        return parts or dict.fromkeys(morphometry.surfaces, LUMEN)

    def agreement(self, predicted: Morphometry, true: Morphometry) -> list[dict[str, Any]]:
        return [
            row
            for part, keys in KEYS.items()
            for row in measure_rows(part, keys, true.values[part], predicted.values[part])
        ]

    def simulate(
        self, seed: int | Sequence[int], *, protocol: str = "routine", background: Volume | None = None
    ) -> tuple[Volume, Volume]:
        return simulate_abdomen(np.random.default_rng(seed), protocol_named(protocol), background)

    def grow(self, scan: Volume, mask: Volume, seed: int | Sequence[int]) -> tuple[Volume, Volume]:
        return grow_case(scan, mask, seed)
