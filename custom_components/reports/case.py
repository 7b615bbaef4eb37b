"""The files of one case."""

from pathlib import Path
from typing import Any

from ..io.atomic import write_json
from .pages import write_page
from .result import AORTA_BUNDLE, TITLES, CaseResult
from .stl import write_surfaces

MEASUREMENTS = "measurements.json"
REPORT = "report.html"
MAX_CARDS = 6  # further lesions are rows of a table
MAX_ROWS = 100


def write_case(folder: Path, result: CaseResult) -> None:
    """Write the surfaces, the report and, last so that it stands for a complete case, ``measurements.json``."""
    write_surfaces(folder, result.morphometry.surfaces)
    shared = {"result": result, "title": TITLES[result.bundle], **result.morphometry.values}
    if result.bundle == AORTA_BUNDLE:
        write_page(folder / REPORT, "aorta.html", **shared, **_aorta_page(result))
    else:
        write_page(folder / REPORT, "lesions.html", **shared, **_lesions_page(result))
    write_json(folder / MEASUREMENTS, result.as_json())


def _aorta_page(result: CaseResult) -> dict[str, Any]:
    # Imported here, so that writing only tables does not load matplotlib.
    from .pictures import aorta_pictures
    from .viewer import viewer_data

    aneurysm = result.morphometry.values["aneurysm"]
    targets = {}
    if ends := aneurysm["max_diameter_ends_ras_mm"]:
        targets["Widest section"] = [(start + end) / 2 for start, end in zip(*ends, strict=True)]
    if aneurysm["bifurcation_ras_mm"] and not aneurysm["z_range_mm"]:
        targets["Bifurcation"] = aneurysm["bifurcation_ras_mm"]
    return {**aorta_pictures(result), "viewer": viewer_data(result, targets)}


def _lesions_page(result: CaseResult) -> dict[str, Any]:
    from .pictures import lesion_pictures, overview
    from .viewer import viewer_data

    lesions = result.morphometry.values["lesions"]
    carded = lesions[:MAX_CARDS]
    return {
        "cards": [{"lesion": lesion, **lesion_pictures(result, lesion)} for lesion in carded],
        "others": lesions[MAX_CARDS:MAX_ROWS],
        "planes": {} if lesions else overview(result),
        "viewer": viewer_data(result, {f"Lesion {lesion['number']}": lesion["centroid_ras_mm"] for lesion in carded}),
    }
