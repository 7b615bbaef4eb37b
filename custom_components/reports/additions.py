"""Carrying the columns that a person added to one of our tables over to its next version."""

import math
from collections.abc import Sequence
from typing import Any

from ..io.tables import Table, plain_title
from .resaved import Row, as_number, as_resaved, key_of
from .tables import Typed

POSITION_COLUMNS = ("centroid_r_mm", "centroid_a_mm", "centroid_s_mm")
SAME_LESION_MM = 5  # lesions are numbered by size, so a note follows its lesion's place and not its number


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
    by_key: dict[tuple[str, ...], list[int]] = {}
    for index, row in enumerate(rows):
        by_key.setdefault(key_of(row, keys), []).append(index)
    noted = [old for old in earlier if any(old[column].strip() for column in added)]
    for old in sorted(noted, key=lambda row: row.get("status") == "note"):
        candidates = by_key.get(key_of(old, keys), [])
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
    first, second = (sorted([as_resaved(row.get(key)) for key in order] for row in table) for table in (rows, others))
    return first == second


def _distance_mm(old: Row, new: Row) -> float:
    """A note on a row with no place is about its whole case."""
    here, there = ([n for key in POSITION_COLUMNS if (n := as_number(row.get(key))) is not None] for row in (old, new))
    if not here:
        return 0
    return math.dist(here, there) if len(here) == len(there) else math.inf
