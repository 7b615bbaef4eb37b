"""The measurement groups of a DICOM report, from the values in ``measurements.json``."""

from typing import Any

from ...io.dicom.report import Group
from ...io.dicom.seg import CODES
from ..additions import POSITION_COLUMNS
from ..cohort.aorta import parts_of

Groups = dict[str, Group]

ANEURYSM, LUMEN, THROMBUS = (CODES[name][1] for name in ("aneurysm", "lumen", "thrombus"))
AORTA, INTRACRANIAL = ("15825003", "Aorta"), ("128319008", "Intracranial structure")
ILIAC = ("10293006", "Iliac artery")  # the mask may run on beyond the common iliac artery
SITES = {
    "thoracic": ("113262008", "Thoracic aorta"),
    "abdominal": ("7832008", "Abdominal aorta"),
    "suprarenal": ("1918003", "Supra-renal Aorta"),
    "infrarenal": ("28205006", "Infra-renal Aorta"),
    "left_iliac": ILIAC,
    "right_iliac": ILIAC,
}
SIDES = {"left_iliac": ("7771000", "Left"), "right_iliac": ("24028007", "Right")}


def aorta_groups(values: dict[str, Any]) -> Groups:
    """Lumen and thrombus come first, as 3D Slicer pairs groups with segments by position."""
    parts, both = {name: _measures(part) for name, part in parts_of(values).items()}, ("lumen", "thrombus")
    parts["neck"]["max_diameter_mm"] = parts["neck"].pop("diameter_mm")  # so that all diameters share a column
    return {
        "lumen": Group(parts["lumen"], ["lumen"], AORTA, finding=LUMEN),
        "thrombus": Group(parts["thrombus"], ["thrombus"], AORTA, finding=THROMBUS),
        "whole_aorta": Group(parts["aneurysm"], both, AORTA),
        "sac": Group(parts["sac"], both, SITES.get(values["sac"]["segment"]), finding=ANEURYSM),
        "neck": Group(parts["neck"], both, SITES["infrarenal"]),
        **{name: Group(parts[name], both, site, SIDES.get(name)) for name, site in SITES.items()},
    }


def lesion_groups(values: dict[str, Any]) -> Groups:
    """All lesions are one segment, so each group says where its own lies."""
    groups = {}
    for lesion in values["lesions"]:
        measures = _measures(lesion) | dict(zip(POSITION_COLUMNS, lesion["centroid_ras_mm"], strict=True))
        groups[f"lesion_{measures.pop('number')}"] = Group(measures, ["aneurysm"], INTRACRANIAL, finding=ANEURYSM)
    return groups


def region_groups(values: dict[str, Any]) -> Groups:
    return {name: Group(_measures(part), [name]) for name, part in values["labels"].items()}


def _measures(part: dict[str, Any]) -> dict[str, float | None]:
    """Without its flags, points and names."""
    return {key: value for key, value in part.items() if value is None or type(value) in (int, float)}
