"""The table that says whose scan each case is, and when it was made."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from ..errors import UserError
from .dates import read_dates
from .layouts.tree import existing
from .source import case_name
from .tables import cell_text, plain_title, read_table

NO_VALUE = ("", "-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown")


@dataclass(frozen=True)
class Listed:
    """``day`` is None where the table gives none."""

    case: str
    patient: str
    day: date | None


def read_visits(path: Path, cases: Collection[str], date_order: str | None = None) -> list[Listed]:
    """Each row once, with its case spelt as in ``cases`` if it is one of them."""
    table = read_table(existing(path), ("case", "patient"))
    titles = list(map(plain_title, table.titles))
    if repeated := [title for title in ("case", "patient", "date") if titles.count(title) > 1]:
        raise UserError(f"{path} has two columns named {repeated[0]}. Keep one.")
    if "date" not in titles and (likely := [title for title in table.titles if "date" in title.casefold()]):
        raise UserError(f"{path} has no column named date. If {likely[0]!r} holds the scans' dates, name it so.")
    rows = {
        f"{path}, row {number}": dict(zip(titles, map(cell_text, cells), strict=True))
        for number, cells in table.checked_rows(path)
    }
    dated = {place: row["date"] for place, row in rows.items() if row.get("date", "").casefold() not in NO_VALUE}
    days = read_dates(dated, date_order)
    visits: dict[str, Listed] = {}
    spellings: dict[str, str] = {}
    for place, row in rows.items():
        if empty := [title for title in ("case", "patient") if not row[title]]:
            raise UserError(f"{place} has no {empty[0]}. Fill it in on every row, or remove the row.")
        patient = row["patient"]
        if (first := spellings.setdefault(_loosely(patient), patient)) != patient:
            raise UserError(
                f"{place} has the patient {patient!r}, and a row above has {first!r}. Spell one patient's "
                "name alike, or tell two patients apart more clearly."
            )
        visit = Listed(_case_named(row["case"], cases, place), patient, days.get(place))
        if visits.setdefault(visit.case, visit) != visit:
            raise UserError(f"{place} lists {visit.case} again, with another patient or date. Keep the right row.")
    if not visits:
        raise UserError(f"{path} lists no visits. Give a row of case,patient,date for each scan.")
    return list(visits.values())


def _loosely(name: str) -> str:
    """A spreadsheet drops the zeros of 007, and people mind neither capitals nor spaces."""
    name = " ".join(unicodedata.normalize("NFC", name).casefold().split())
    return name.lstrip("0") if name.isdecimal() else name


def _case_named(text: str, cases: Collection[str], place: str) -> str:
    """People also give the name of the scan's file."""
    if text in cases:
        return text
    name = _loosely(case_name(Path(text.replace("\\", "/").lstrip("/")), Path()))
    found = sorted(case for case in cases if _loosely(case) == name)
    if len(found) > 1:
        raise UserError(f"{place} has the case {text!r}, which may be {' or '.join(found)}. Give its exact name.")
    return found[0] if found else text
