"""A CSV file as a spreadsheet saves it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import UserError

HEADER_WITHIN_ROWS = 20
UNSEEN = re.compile("[\x00\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
WHOLE_NUMBER = re.compile(r"[-−+]?\d+")


@dataclass(frozen=True)
class Table:
    """Every row is as long as ``titles``. ``first_row`` is the number that a spreadsheet gives ``rows[0]``."""

    titles: list[str]
    rows: list[list[str]]
    first_row: int
    header_cells: int
    """How many of ``titles`` the header's own line has. The rest are padding."""

    def column(self, title: str) -> int:
        return [plain_title(own) for own in self.titles].index(title)

    def numbered_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Without empty rows and repeated headers."""
        for number, row in enumerate(self.rows, self.first_row):
            if any(cell.strip() for cell in row) and row != self.titles:
                yield number, row

    def checked_rows(self, path: Path) -> Iterator[tuple[int, list[str]]]:
        """The numbered rows of a table that is an input, where a cell too many may have shifted the others."""
        titled = max(index for index, title in enumerate(self.titles, 1) if title.strip())
        for number, row in self.numbered_rows():
            # A spreadsheet that saves such a file pads its header. A note in an untitled column is harmless.
            has_stray_number = any(WHOLE_NUMBER.fullmatch(cell.strip()) for cell in row[titled:])
            if has_stray_number or any(cell.strip() for cell in row[self.header_cells :]):
                raise UserError(
                    f"{path}, row {number} has more cells on its line than the header has titles ({titled}). "
                    "Write decimals with a point, put text with a comma in quotes, or give each column a title."
                )
            yield number, row


def cell_text(cell: str) -> str:
    """Without the apostrophe that keeps a cell text in a spreadsheet, or the marks that pasting leaves."""
    shown = UNSEEN.sub("", cell).replace("\N{NO-BREAK SPACE}", " ")
    return unicodedata.normalize("NFC", shown).strip().removeprefix("'")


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
        padded = [row + [""] * (width - len(row)) for row in rows]
        for start, titles in enumerate(padded[:HEADER_WITHIN_ROWS]):
            yield Table(titles, padded[start + 1 :], start + 2, len(rows[start]))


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
