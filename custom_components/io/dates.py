"""A column of dates as people type them and spreadsheets save them. What could be two dates is never guessed."""

import re
from collections.abc import Mapping
from datetime import date, datetime, timedelta

from ..errors import UserError

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
NUMERIC = {
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}
PLAIN = ("%Y %m %d", "%Y %b %d", "%Y %B %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
NAMED_MONTH = ("%d %b %y", "%d %B %y", "%b %d %y", "%B %d %y")  # as Excel's 04-Mar-20
TIME_OF_DAY = re.compile(r"[T\s,]+\d{1,2}:\d\d.*$")
FILLER = re.compile(r"(?<=\d)(st|nd|rd|th)\b|\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=sep)t\b", re.IGNORECASE)
DAY_COUNT, SPREADSHEET_EPOCH = re.compile(r"(\d{5})([.,]\d*)?"), date(1899, 12, 30)
YEARS = range(1900, 2300)  # anonymised dates may be shifted by centuries


def read_dates(cells: Mapping[str, str], order: str | None = None) -> dict[str, date]:
    """Each cell's date, by its place. One order of day and month must fit the whole column.

    >>> read_dates({"row 2": "03/04/2020", "row 3": "25/04/2021"})["row 2"]
    datetime.date(2020, 4, 3)
    """
    readings = {place: _readings(text) for place, text in cells.items()}
    counts = [place for place, text in cells.items() if DAY_COUNT.fullmatch(text)]
    if 0 < len(counts) < len(cells):  # spreadsheets count from 1900 or from 1904, which only intervals do not mind
        raise UserError(
            f"{counts[0]} has {cells[counts[0]]!r}, which looks like a spreadsheet's number of days, among dates that "
            "do not. Write them all as YYYY-MM-DD."
        )
    orders = [order] if order else list(ORDERS)
    for place, found in readings.items():
        if not found:
            raise UserError(f"{place} has {cells[place]!r}, which is not a whole date. Write it as YYYY-MM-DD.")
        if not found.keys() & set(orders):
            settled = "--date_order says" if order else "the dates above it have"
            raise UserError(
                f"{place} has the date {cells[place]!r}, but {settled} the {ORDERS[orders[0]]}. "
                "Write them all as YYYY-MM-DD."
            )
        orders = [one for one in orders if one in found]
    for place, found in readings.items():
        if len(possible := {found[one]: one for one in orders}) > 1:
            choices = " or ".join(f"{day.day} {day:%B %Y}" for day in possible)
            raise UserError(
                f"{place} has the date {cells[place]!r}, which is ambiguous: it may be {choices}. "
                f"Write the dates as YYYY-MM-DD, or add --date_order {' or '.join(possible.values())}."
            )
    return {place: found[orders[0]] for place, found in readings.items()}


def _readings(text: str) -> dict[str, date]:
    """The date in each order that fits."""
    if counted := DAY_COUNT.fullmatch(text):
        return dict.fromkeys(ORDERS, SPREADSHEET_EPOCH + timedelta(int(counted[1])))
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)(\d{6})?(\.\d*)?$", r"\1 \2 \3", TIME_OF_DAY.sub("", text))
    words = " ".join(re.findall(r"\d+|[A-Za-z]+", FILLER.sub("", text)))
    if day := _parsed(words, PLAIN + NAMED_MONTH):
        return dict.fromkeys(ORDERS, day)
    return {order: day for order, patterns in NUMERIC.items() if (day := _parsed(words, patterns))}


def _parsed(words: str, patterns: tuple[str, ...]) -> date | None:
    for pattern in patterns:
        try:
            if (day := datetime.strptime(words, pattern).date()).year in YEARS:
                return day
        except ValueError:
            continue
    return None
