"""CSV files that open safely in a spreadsheet."""

import csv
import io
import math
from numbers import Real
from pathlib import Path
from typing import Any

from ..io.atomic import write_text

FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # some locales run the full-width forms too


def write_csv(path: Path, rows: list[dict[str, Any]], columns: list[str]) -> None:
    """Write ``columns`` of ``rows`` as UTF-8. None, NaN and absent keys are empty cells."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    write_text(path, text.getvalue())


def _cell(value: Any) -> Any:
    """Numbers stay numbers. Text that a spreadsheet would run gets a leading apostrophe."""
    if value is None or isinstance(value, Real):
        return None if value is None or math.isnan(value) else value
    text = str(value).replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if text.startswith(("\t", "\n")) or text.lstrip().startswith(FORMULA_STARTS) else text
