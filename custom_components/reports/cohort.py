"""The table and the index page of a cohort."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from ..errors import UserError
from ..io.atomic import read_json
from .case import MEASUREMENTS, REPORT
from .pages import write_page
from .result import FORMAT_VERSION
from .written import Written

TABLE, INDEX = COHORT_FILES = ("measurements.csv", "index.html")
EARLIER_RELEASE = "An earlier release measured this case."
Values = dict[str, Any]


class Headline(NamedTuple):
    """A measure that the index shows."""

    part: Values
    key: str
    unit: str
    scale: float = 1


@dataclass(frozen=True)
class Layout:
    """How a task's ``measurements.json`` becomes the table's rows and the index's cells."""

    columns: Sequence[str]
    rows: Callable[[Values], list[Values]]
    headings: Sequence[str]
    headlines: Callable[[Values], list[Headline]]


def write_cohort(written: Written, bundle: str, title: str, layout: Layout, cases: list[dict[str, Any]]) -> None:
    """Write ``measurements.csv`` and ``index.html``. Each case has ``case``, ``status`` (done or failed) and ``error``.

    A case whose ``measurements.json`` cannot be used is listed as failed, so that it does not cost the others.
    """
    entries = [_entry(written.folder, bundle, layout, case) for case in cases]
    rows = [{**_shared_cells(entry), **row} for entry in entries for row in entry["rows"]]
    columns = ["case", "status", "finding", *layout.columns, "warnings", "reasons", "error"]
    written.update_table(TABLE, rows, columns, keys=("case",))
    done = [entry["values"] for entry in entries if entry["values"]]
    counts = Counter(warning for values in done for warning in dict.fromkeys(values["warnings"]))
    common = [warning for warning, count in counts.items() if count == len(done) > 1]
    with written.replacing(INDEX) as path:
        write_page(path, "index.html", title=title, layout=layout, entries=entries, done=len(done), common=common)


def _entry(output_dir: Path, bundle: str, layout: Layout, case: dict[str, Any]) -> dict[str, Any]:
    folder = output_dir / case["case"]
    link = f"./{quote(case['case'])}/{REPORT}" if (folder / REPORT).is_file() else None
    entry = {"error": None, **case, "values": None, "rows": [{}], "link": link}
    if case["status"] != "done":
        return entry
    try:
        values = read_json(folder / MEASUREMENTS)
        if values["format_version"] <= FORMAT_VERSION and values["bundle"] == bundle:
            return entry | {"values": values, "rows": layout.rows(values)}
    except UserError as error:
        return entry | {"status": "failed", "error": str(error)}
    except (KeyError, TypeError):
        pass
    problem = f"{folder / MEASUREMENTS} is not a result of this version of {bundle}. Run again with --overwrite true."
    return entry | {"status": "failed", "error": problem}


def _shared_cells(entry: dict[str, Any]) -> dict[str, Any]:
    values = entry["values"] or {}
    return {**entry, "finding": values.get("finding"), "warnings": " | ".join(values.get("warnings", []))}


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
