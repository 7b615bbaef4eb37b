"""Carrying the columns that a person added to one of our tables over to its next version."""

import math
from collections.abc import Sequence
from typing import Any

from ..io.tables import Table, plain_title
from .tables import Typed

POSITION_COLUMNS = ("centroid_r_mm", "centroid_a_mm", "centroid_s_mm")
SAME_LESION_MM = 5  # lesions are numbered by size, so a note follows its lesion's place and not its number
Row = dict[Any, Any]  # our columns by title, and a person's by their index in the file, as titles may repeat


def rows_of(table: Table, ours: Sequence[str]) -> tuple[list[Row], dict[int, str]]:
    """The rows, and the titles of the added columns."""
    own = {plain_title(title): title for title in ours}
    columns: list[Any] = [own.pop(plain_title(title), index) for index, title in enumerate(table.titles)]
    rows = [dict(zip(columns, map(Typed, cells), strict=True)) for _, cells in table.numbered_rows()]
    added = [index for index in columns if isinstance(index, int)]
    return rows, {
        index: Typed(table.titles[index]) for index in added if table.titles[index] or any(row[index] for row in rows)
    }


def with_additions(rows: Sequence[Row], earlier: Sequence[Row], added: Sequence[int], keys: Sequence[str]) -> list[Row]:
    """``rows`` with the ``added`` cells of their earlier selves. A note whose row has gone gets a row of its own."""
    result, taken = [dict(row) for row in rows], set()
    exact, loose = (_by_key(rows, keys, spelling) for spelling in (_as_written, _as_resaved))
    noted = [old for old in earlier if any(old[column].strip() for column in added)]
    for old in sorted(noted, key=lambda row: row.get("status") == "note"):
        candidates = exact.get(_key(old, keys, _as_written)) or loose.get(_key(old, keys, _as_resaved), [])
        if len({_key(rows[index], keys, _as_written) for index in candidates}) > 1:  # as 7 may be 07 or 007
            candidates = []
        near = {index: _distance_mm(old, rows[index]) for index in candidates if index not in taken}
        notes = {column: old[column] for column in added}
        if near and min(near.values()) <= SAME_LESION_MM:
            taken.add(index := min(near, key=near.__getitem__))
            result[index] |= notes
        else:
            result.append({key: old.get(key) for key in (*keys, *POSITION_COLUMNS)} | notes | {"status": "note"})
    return result


def same_cells(rows: Sequence[Row], others: Sequence[Row], columns: Sequence[str], keys: Sequence[str]) -> bool:
    """Whether two tables say the same in ``columns``, in any order and however a spreadsheet spells it."""
    order = [*keys, *columns]
    first, second = (sorted(_key(row, order, _as_resaved) for row in table) for table in (rows, others))
    return first == second


def _by_key(rows: Sequence[Row], keys: Sequence[str], spelling: Any) -> dict[tuple[str, ...], list[int]]:
    indices: dict[tuple[str, ...], list[int]] = {}
    for index, row in enumerate(rows):
        indices.setdefault(_key(row, keys, spelling), []).append(index)
    return indices


def _key(row: Row, keys: Sequence[str], spelling: Any) -> tuple[str, ...]:
    return tuple(spelling(row.get(key)) for key in keys)


def _as_written(cell: Any) -> str:
    return "" if cell is None else str(cell).strip().removeprefix("'")


def _as_resaved(cell: Any) -> str:
    """A spreadsheet drops the zeros of 007, rounds, writes TRUE, and may use a decimal comma."""
    number = _number(cell)
    return _as_written(cell).casefold() if number is None else f"{number:.9g}"


def _number(cell: Any) -> float | None:
    try:
        return float(_as_written(cell).replace(",", "."))
    except ValueError:
        return None


def _distance_mm(old: Row, new: Row) -> float:
    """A note on a row with no place is about its whole case."""
    here, there = ([n for key in POSITION_COLUMNS if (n := _number(row.get(key))) is not None] for row in (old, new))
    if not here:
        return 0
    return math.dist(here, there) if len(here) == len(there) else math.inf
