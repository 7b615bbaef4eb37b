"""What a spreadsheet makes of our cells when it saves a table again, and which row each one was."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

Row = dict[Any, Any]  # our columns by title, and a person's by their index in the file, as titles may repeat
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,3})?", re.IGNORECASE)
KEPT_DIGITS = 15  # a spreadsheet turns any further digits into zeros
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
DATE_PART = re.compile(r"\d+|[^\W\d_]+")
LISTED_NAMES = 3


def as_written(cell: Any) -> str:
    return "" if cell is None else str(cell).strip().removeprefix("'")


def as_resaved(cell: Any) -> str:
    """A spreadsheet drops the zeros of 007, rounds, writes TRUE, and may use a decimal comma."""
    number = as_number(cell)
    return as_written(cell).casefold() if number is None else f"{number:.9g}"


def as_number(cell: Any) -> float | None:
    try:
        return float(as_written(cell).replace(",", "."))
    except ValueError:
        return None


def key_of(row: Row, keys: Sequence[str]) -> tuple[str, ...]:
    return tuple(as_written(row.get(key)) for key in keys)


def with_names_restored(
    rows: Sequence[Row], written: Sequence[Row], columns: Sequence[str], keys: Sequence[str]
) -> list[Row]:
    """``rows`` with their ``keys`` spelt as in the ``written`` table that they were saved from.

    Where several names may have become one, the row's other cells decide. If those are alike too, the row is named
    "a or b", which is no case. The order of the rows is never trusted, as people sort them.
    """

    def cells(row: Row) -> set[tuple[str, str]]:
        return {(column, as_resaved(row.get(column))) for column in columns if column not in keys}

    originals: dict[tuple[str, ...], list[set[tuple[str, str]]]] = {}
    for row in written:
        originals.setdefault(key_of(row, keys), []).append(cells(row))
    gone = originals.keys() - {key_of(row, keys) for row in rows}
    restored = []
    for row in rows:
        shown = key_of(row, keys)
        if not (names := [name for name in gone if all(map(may_become, name, shown))]):
            restored.append(row)
            continue
        own, names = cells(row), names + [shown] * (shown in originals)
        likeness = {name: max(len(own & theirs) for theirs in originals[name]) for name in names}
        most = max(likeness.values())
        best = [name for name in names if likeness[name] == most]
        restored.append(row | dict(zip(keys, map(_either, zip(*best, strict=True)), strict=True)))
    return restored


def _either(spellings: Sequence[str]) -> str:
    names = sorted(set(spellings))
    return " or ".join(names[:LISTED_NAMES] + ["another"] * (len(names) > LISTED_NAMES))


def may_become(name: str, cell: str) -> bool:
    """Whether a spreadsheet may save this name as this cell.

    >>> [may_become("1-2", cell) for cell in ("01. Feb", "2-Jan", "01/02/2027", "01. Mar")]
    [True, True, True, False]
    >>> [may_become("202001150930123", cell) for cell in ("2,02001E+14", "2.02002E+14")]
    [True, False]
    """
    if name.casefold() == cell.casefold():
        return True
    exact, shown = _decimal(name), _decimal(cell)
    if exact is not None and shown is not None:
        # Only a number that is too long for its cell is rounded.
        last_place = int(shown.as_tuple().exponent) if "e" in cell.casefold() else shown.adjusted() - KEPT_DIGITS + 1
        is_cut = shown.adjusted() >= KEPT_DIGITS and "e" not in cell.casefold()
        return abs(exact - shown) <= Decimal(1 if is_cut else "0.5").scaleb(last_place)
    (numbers, words), (found, month_names) = _date_parts(name), _date_parts(cell)
    if words or not 2 <= numbers.total() <= 3 or found.total() + month_names < 2 or shown is not None:
        return False
    missing = list((numbers - found).elements())  # a word that we do not know may be the month, in another language
    return month_names <= 3 and len(missing) <= min(month_names, 1) and all(1 <= month <= 12 for month in missing)


@lru_cache(maxsize=2**14)
def _decimal(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if NUMBER.fullmatch(text) else None


@lru_cache(maxsize=2**14)
def _date_parts(text: str) -> tuple[Counter[int], int]:
    """Its numbers, English months included and centuries left out, and how many other words it has."""
    parts = DATE_PART.findall(text.casefold())
    numbers = [int(part[-2:]) for part in parts if part.isdecimal() and len(part) in (1, 2, 4)]
    numbers += [MONTHS.index(part[:3]) + 1 for part in parts if part[:3] in MONTHS]
    return Counter(numbers), len(parts) - len(numbers)
