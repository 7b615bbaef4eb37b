"""The files of one case."""

from pathlib import Path
from typing import Any, NamedTuple

from ..io.atomic import write_json
from .pages import write_page
from .result import CaseResult
from .stl import write_surfaces

MEASUREMENTS = "measurements.json"
REPORT = "report.html"
MAX_CARDS = 6  # further lesions are rows of a table
MAX_ROWS = 100


class Page(NamedTuple):
    template: str
    context: dict[str, Any]


def write_case(folder: Path, result: CaseResult, page: Page | None) -> None:
    """Write ``measurements.json`` and, with a ``page``, the report and the surfaces."""
    if page:
        write_surfaces(folder, result.morphometry.surfaces)
        shared = {"result": result, "title": result.title, **result.morphometry.values}
        write_page(folder / REPORT, page.template, **shared, **page.context)
    write_json(folder / MEASUREMENTS, result.as_json())


def aorta_page(result: CaseResult) -> Page:
    # Imported here, so that writing only tables does not load matplotlib.
    from .pictures import aorta_pictures
    from .viewer import viewer_data

    aneurysm = result.morphometry.values["aneurysm"]
    targets = {}
    if ends := aneurysm["max_diameter_ends_ras_mm"]:
        targets["Widest section"] = [(start + end) / 2 for start, end in zip(*ends, strict=True)]
    if aneurysm["bifurcation_ras_mm"] and not aneurysm["z_range_mm"]:
        targets["Bifurcation"] = aneurysm["bifurcation_ras_mm"]
    return Page("aorta.html", {**aorta_pictures(result), "viewer": viewer_data(result, targets)})


def lesions_page(result: CaseResult) -> Page:
    from .pictures import lesion_pictures, overview
    from .viewer import viewer_data

    lesions = result.morphometry.values["lesions"]
    carded = lesions[:MAX_CARDS]
    targets = {f"Lesion {lesion['number']}": lesion["centroid_ras_mm"] for lesion in carded}
    context = {
        "cards": [{"lesion": lesion, **lesion_pictures(result, lesion)} for lesion in carded],
        "others": lesions[MAX_CARDS:MAX_ROWS],
        "planes": {} if lesions else overview(result),
        "viewer": viewer_data(result, targets, with_arteries=True),
    }
    return Page("lesions.html", context)


def regions_page(result: CaseResult) -> Page:
    from .pictures import overview
    from .viewer import viewer_data

    return Page("regions.html", {"planes": overview(result), "viewer": viewer_data(result, {})})
