"""CSV files that open safely in a spreadsheet."""

import csv
import io
import math
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from ..io.atomic import write_text

BYTE_ORDER_MARK = "\ufeff"
FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # some locales run the full-width forms too


class Typed(str):
    """A cell that a person typed into one of our tables. It goes back as it was."""


def csv_text(rows: Sequence[dict[Any, Any]], columns: Sequence[Any], titles: Sequence[str] = ()) -> str:
    """``columns`` of ``rows``. None, NaN and absent keys are empty cells.

    Excel reads UTF-8 only after a byte-order mark. A table in plain ASCII needs none, and so spares other programs it.
    """
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, titles or columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue() if text.getvalue().isascii() else BYTE_ORDER_MARK + text.getvalue()


def write_csv(path: Path, rows: Sequence[dict[str, Any]], columns: Sequence[str]) -> None:
    write_text(path, csv_text(rows, columns))


def _cell(value: Any) -> Any:
    """Numbers stay numbers. Text that a spreadsheet would run gets a leading apostrophe."""
    if isinstance(value, Typed):
        return value
    if value is None or isinstance(value, Real):
        return None if value is None or math.isnan(value) else value
    text = str(value).replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if text.startswith(("\t", "\n")) or text.lstrip().startswith(FORMULA_STARTS) else text
