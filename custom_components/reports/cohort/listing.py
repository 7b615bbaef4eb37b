"""The table and the index page of a cohort."""

import base64
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from ...errors import UserError
from ...io.atomic import read_json
from ..case.files import MEASUREMENTS, REPORT, THUMBNAIL
from ..case.result import FORMAT_VERSION
from ..case.score import DOUBTFUL
from ..pages import write_page
from ..written import Written

TABLE, INDEX = COHORT_FILES = ("measurements.csv", "index.html")
EARLIER_RELEASE = "An earlier release measured this case."
UNUSABLE_SCAN = {"wrong_body_part", "no_contrast"}
LISTS = ("review_reasons", "warnings", "notes")
REVIEW_COLUMNS = ("mask_source", "verdict", "reviewer", "review_note")
Values = dict[str, Any]


class Headline(NamedTuple):
    """A measure that the index shows, perhaps with a ``note`` under it."""

    part: Values
    key: str
    unit: str
    scale: float = 1
    note: str = ""


def _is_usable(values: Values) -> bool:
    return UNUSABLE_SCAN.isdisjoint(values.get("warning_codes", ()))


@dataclass(frozen=True)
class Layout:
    """How a task's ``measurements.json`` becomes the table's rows and the index's cells.

    A case that ran may still not be ``is_measured``, as when no aorta was found in it.
    """

    columns: Sequence[str]
    rows: Callable[[Values], list[Values]]
    headings: Sequence[str]
    headlines: Callable[[Values], list[Headline]]
    is_measured: Callable[[Values], bool] = field(default=_is_usable)


def write_cohort(written: Written, bundle: str, title: str, layout: Layout, cases: list[dict[str, Any]]) -> None:
    """Write ``measurements.csv`` and ``index.html``. Each case has ``case``, ``status`` and ``error``.

    The status is done, failed or outdated. Only a case that is done has figures. Any may have ``REVIEW_COLUMNS``.
    A case whose ``measurements.json`` cannot be used is listed as failed, so that it does not cost the others.
    """
    entries = [_entry(written.folder, bundle, layout, case) for case in cases]
    rows = [{**_shared_cells(entry), **row} for entry in entries for row in entry["rows"]]
    columns = ["case", "status", "finding", *layout.columns, "warnings", "reasons", "error"]
    columns += ["review_score", "review_reasons", "notes", *REVIEW_COLUMNS]
    written.update_table(TABLE, rows, columns, keys=("case",), newer=REVIEW_COLUMNS)
    done = [entry["values"] for entry in entries if entry["values"]]
    counts = Counter(warning for values in done for warning in dict.fromkeys(values["warnings"]))
    common = [warning for warning, count in counts.items() if count == len(done) > 1]
    page = {"title": title, "layout": layout, "common": common, "doubtful": DOUBTFUL}
    with written.replacing(INDEX) as path:
        write_page(path, "index.html", entries=sorted(entries, key=_urgency, reverse=True), **page)


def _urgency(entry: dict[str, Any]) -> float:
    """Failures come first. A result of an earlier release has no score, so it follows the doubtful ones."""
    if entry["values"] is None:
        return 2.0
    return math.nextafter(DOUBTFUL, 0) if entry["score"] is None else entry["score"]


def _thumbnail(folder: Path) -> str | None:
    try:
        return "data:image/webp;base64," + base64.b64encode((folder / THUMBNAIL).read_bytes()).decode()
    except OSError:
        return None


def _entry(output_dir: Path, bundle: str, layout: Layout, case: dict[str, Any]) -> dict[str, Any]:
    folder = output_dir / case["case"]
    link = f"./{quote(case['case'])}/{REPORT}" if (folder / REPORT).is_file() else None
    entry = {
        "error": None,
        **dict.fromkeys(REVIEW_COLUMNS),
        **case,
        "values": None,
        "rows": [{}],
        "link": link,
        "score": None,
    }
    if case["status"] != "done":
        return entry
    try:
        values = read_json(folder / MEASUREMENTS)
        if values["format_version"] <= FORMAT_VERSION and values["bundle"] == bundle:
            shown = {"headlines": layout.headlines(values), "is_measured": layout.is_measured(values)}
            shown |= {"score": values.get("review_score"), "thumbnail": _thumbnail(folder)}
            lists = {key: values.get(key, []) for key in LISTS}
            return entry | shown | {"values": lists | {"finding": values["finding"]}, "rows": layout.rows(values)}
    except UserError as error:
        return entry | {"status": "failed", "error": str(error)}
    except (KeyError, TypeError):
        pass
    problem = f"{folder / MEASUREMENTS} is not a result of this version of {bundle}. Run aneurysm-bundles update."
    return entry | {"status": "failed", "error": problem}


def _shared_cells(entry: dict[str, Any]) -> dict[str, Any]:
    values = entry["values"] or {}
    lists = {key: " | ".join(values.get(key, [])) for key in LISTS}
    return {**entry, **lists, "finding": values.get("finding"), "review_score": entry["score"]}


def completed(parent: Values, name: str, keys: Sequence[str]) -> Values:
    """An entry with all these keys. It may be null as a whole, or be of a release that measured fewer."""
    part = parent.get(name) or {"reasons": {}}
    reason = parent.get("reasons", {}).get(name, EARLIER_RELEASE)
    absent = [key for key in keys if key not in part]
    return part | dict.fromkeys(absent) | {"reasons": part["reasons"] | dict.fromkeys(absent, reason)}


def part_cells(values: Values, keys: Mapping[str, Sequence[str]]) -> Values:
    """A column ``<part>_<key>`` for each of the parts' keys, and the reasons for those that are empty."""
    cells = [(f"{name}_{key}", values[name], key) for name, own in keys.items() for key in own]
    reasons = {column: part["reasons"][key] for column, part, key in cells if key in part["reasons"]}
    return {column: part[key] for column, part, key in cells} | {"reasons": grouped_reasons(reasons)}


def grouped_reasons(reasons: dict[str, str]) -> str:
    """Each reason once, after the columns that it leaves empty."""
    return " | ".join(
        f"{', '.join(column for column in reasons if reasons[column] == reason)}: {reason}"
        for reason in dict.fromkeys(reasons.values())
    )
