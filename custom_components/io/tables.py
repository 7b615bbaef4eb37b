"""A CSV file as a spreadsheet saves it."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import UserError

HEADER_WITHIN_ROWS = 20


@dataclass(frozen=True)
class Table:
    """Every row is as long as ``titles``. ``first_row`` is the number that a spreadsheet gives ``rows[0]``."""

    titles: list[str]
    rows: list[list[str]]
    first_row: int

    def column(self, title: str) -> int:
        return [plain_title(own) for own in self.titles].index(title)

    def numbered_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Without empty rows and repeated headers."""
        for number, row in enumerate(self.rows, self.first_row):
            if any(cell.strip() for cell in row) and row != self.titles:
                yield number, row


def plain_title(title: str) -> str:
    return "_".join(title.casefold().split())


def possible_tables(text: str) -> Iterator[Table]:
    """For each delimiter, each early row as the header. Title rows defeat csv.Sniffer, so the caller picks."""
    for delimiter in ",;\t|":
        try:
            rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            continue
        width = max(map(len, rows), default=0)
        rows = [row + [""] * (width - len(row)) for row in rows]
        for start, titles in enumerate(rows[:HEADER_WITHIN_ROWS]):
            yield Table(titles, rows[start + 1 :], start + 2)


def table_with(text: str, titles: Sequence[str]) -> Table | None:
    return next((table for table in possible_tables(text) if set(titles) <= set(map(plain_title, table.titles))), None)


def read_table(path: Path, titles: Sequence[str]) -> Table:
    """The table that has at least these columns."""
    try:
        table = table_with(path.read_text(encoding="utf-8-sig"), titles)
    except OSError as error:
        raise UserError(f"Could not read {path}: {error.strerror}. Check its permissions.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    if table is None:
        raise UserError(f"{path} needs the column{'s' * (len(titles) > 1)} {', '.join(titles)} in its header.")
    return table
