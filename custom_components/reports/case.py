"""The files of one case."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..io.atomic import write_json
from .centrelines import write_centrelines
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
    """Write ``measurements.json`` and, with a ``page``, the report, the closed surfaces and the centrelines."""
    write_surfaces(folder, {f"{name}_flow": mesh for name, mesh in result.morphometry.flow_surfaces.items()})
    if page:
        write_surfaces(folder, result.morphometry.surfaces)
        for name, lines in result.morphometry.centrelines.items():
            write_centrelines(folder / f"{name}_centreline", lines)
        shared = {"result": result, "title": result.title, **result.morphometry.values}
        write_page(folder / REPORT, page.template, **shared, **page.context)
    write_json(folder / MEASUREMENTS, result.as_json())


def aorta_page(result: CaseResult) -> Page:
    # Imported here, so that writing only tables does not load matplotlib.
    from .figures import LANDMARK_NAMES
    from .pictures import aorta_pictures
    from .viewer import viewer_data

    values, pictures = result.morphometry.values, aorta_pictures(result)
    parts = {"Widest section": pictures.get("widest")} | {f"Sac {n}": sac for n, sac in enumerate(values["sacs"], 1)}
    targets = {name: np.mean(part["max_diameter_ends_ras_mm"], 0).tolist() for name, part in parts.items() if part}
    if not values["aneurysm"]["z_range_mm"]:
        targets |= {
            words: mark["ras_mm"] for name, words in LANDMARK_NAMES.items() if (mark := values["landmarks"][name])
        }
    return Page("aorta.html", {**pictures, "landmark_names": LANDMARK_NAMES, "viewer": viewer_data(result, targets)})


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
