"""The files of one case."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...io.atomic import write_bytes, write_json
from ...io.points import ANEURYSM, LESION_KINDS, NOT_ANEURYSM
from ...morphometry.aorta import POINT_KINDS
from ...morphometry.grid import sample
from ..pages import write_page
from .centrelines import write_centrelines
from .result import AUTOMATIC, CORRECTED, GIVEN, POINTED, CaseResult
from .score import DOUBTFUL
from .stl import write_surfaces

MEASUREMENTS = "measurements.json"
REPORT = "report.html"
THUMBNAIL = "thumbnail.webp"  # kept for the index, which carries a copy
MAX_CARDS = 6  # further lesions are rows of a table
MAX_ROWS = 100
MASK_SOURCES = {
    AUTOMATIC: "The model's own mask",
    POINTED: "The model's result, changed by a person's points",
    CORRECTED: "A mask that a person corrected",
    GIVEN: "A mask that was given as a file",
}
LANDMARK_KINDS = {"lowest_renal": "renal", "bifurcation": "bifurcation"}


class Page(NamedTuple):
    template: str
    context: dict[str, Any]


def write_case(folder: Path, result: CaseResult, page: Page | None) -> None:
    """Write ``measurements.json`` and, with a ``page``, the report, the closed surfaces and the centrelines."""
    # Imported here, so that writing only tables does not load matplotlib.
    from .thumbnail import thumbnail

    if picture := thumbnail(result):
        write_bytes(folder / THUMBNAIL, picture)
    write_surfaces(folder, {f"{name}_flow": mesh for name, mesh in result.morphometry.flow_surfaces.items()})
    if page:
        write_surfaces(folder, result.morphometry.surfaces)
        for name, lines in result.morphometry.centrelines.items():
            write_centrelines(folder / f"{name}_centreline", lines)
        shared = {"result": result, "title": result.title, "doubtful": DOUBTFUL, **result.morphometry.values}
        write_page(folder / REPORT, page.template, source=MASK_SOURCES[result.mask_source], **shared, **page.context)
    write_json(folder / MEASUREMENTS, result.as_json())


def aorta_page(result: CaseResult) -> Page:
    from ..cohort.aorta import greatest_diameter
    from ..figures import LANDMARK_NAMES
    from .pictures import aorta_pictures
    from .viewer import PointKinds, Target, viewer_data

    values, pictures = result.morphometry.values, aorta_pictures(result)
    parts = {"Widest section": pictures.get("widest")} | {f"Sac {n}": sac for n, sac in enumerate(values["sacs"], 1)}
    centres = {name: np.mean(part["max_diameter_ends_ras_mm"], 0).tolist() for name, part in parts.items() if part}
    targets = [Target(name, centre) for name, centre in centres.items()]
    if not values["aneurysm"]["z_range_mm"]:
        marks = {name: mark for name in LANDMARK_NAMES if (mark := values["landmarks"][name])}
        targets += [
            Target(LANDMARK_NAMES[name], mark["ras_mm"], kind=LANDMARK_KINDS.get(name)) for name, mark in marks.items()
        ]
    viewer = viewer_data(result, targets, PointKinds(POINT_KINDS, outside=None if targets else "aorta"))
    context = {"landmark_names": LANDMARK_NAMES, "greatest": greatest_diameter(values), "viewer": viewer}
    return Page("aorta.html", pictures | context)


def lesions_page(result: CaseResult) -> Page:
    from .pictures import candidate_pictures, lesion_pictures, overview
    from .viewer import PointKinds, Target, viewer_data

    lesions = result.morphometry.values["lesions"]
    candidates = result.morphometry.values.get("candidates") or []
    targets = [
        Target(f"{word} {one['number']}", one["point_ras_mm"], one["max_diameter_mm"] or 1.0)
        for word, found in (("Lesion", lesions[:MAX_ROWS]), ("Candidate", candidates))
        for one in found
    ]
    context = {
        "cards": [
            {"lesion": lesion, "hu": _hu_at(result, lesion), **lesion_pictures(result, lesion)}
            for lesion in lesions[:MAX_CARDS]
        ],
        "others": lesions[MAX_CARDS:MAX_ROWS],
        "marks": [
            {
                **mark,
                "hu": _hu_at(result, mark),
                "planes": candidate_pictures(result, mark) if index < MAX_ROWS else {},
                "line": points_line(result.name, ANEURYSM, mark["point_ras_mm"]),
            }
            for index, mark in enumerate(candidates)
        ],
        "planes": {} if lesions else overview(result),
        "viewer": viewer_data(result, targets, PointKinds(LESION_KINDS, ANEURYSM, NOT_ANEURYSM), of_lesions=True),
    }
    return Page("lesions.html", context)


def _hu_at(result: CaseResult, found: dict[str, Any]) -> float | None:
    return float(sample(result.scan, np.array([found["point_ras_mm"]]))[0]) if result.scan else None


def points_line(case: str, kind: str, ras_mm: Sequence[float]) -> str:
    """A row for the table that ``--points`` takes.

    >>> points_line("a, b", "aneurysm", (1, -2.004, 3.5))
    '"a, b",aneurysm,1.00,-2.00,3.50'
    """
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow([case, kind, *(f"{mm:z.2f}" for mm in ras_mm)])
    return line.getvalue().removesuffix("\n")


def regions_page(result: CaseResult) -> Page:
    from .pictures import overview
    from .viewer import PointKinds, viewer_data

    return Page("regions.html", {"planes": overview(result), "viewer": viewer_data(result, [], PointKinds())})
