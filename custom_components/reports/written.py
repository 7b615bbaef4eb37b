"""A folder's tables and pages, which every run writes anew, and which people add to meanwhile."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from ..errors import Fault, UserError
from ..io import read_json, write_bytes, write_json, write_text
from ..io.digests import bytes_digest
from ..io.tables import Table, plain_title, read_table, table_with
from .additions import rows_of, same_cells, with_additions
from .resaved import with_names_restored
from .tables import BYTE_ORDER_MARK, csv_text

RECORD, EARLIER_RECORD = "written.json", ".written.json"
FORMAT_VERSION = 1

logger = logging.getLogger(__name__)


def _renamed(table: Table, names: Sequence[str]) -> Table:
    return replace(
        table, titles=[f"{title} (added)" if plain_title(title) in names else title for title in table.titles]
    )


class Written:
    """Remembers each file as it was last written. Whatever a person has changed since is carried over or copied."""

    def __init__(self, folder: Path, *, overwrite: bool = False) -> None:
        self.folder, self.overwrite = folder, overwrite
        stored = [path for name in (RECORD, EARLIER_RECORD) if (path := folder / name).is_file()]
        self.files: dict[str, str] = read_json(stored[0])["files"] if stored else {}

    def check_tables(self, names: Sequence[str]) -> None:
        """Before a long run, and not after it."""
        for path in (self.folder / name for name in names if name.endswith(".csv")):
            try:
                if path.is_file() and not self.overwrite:
                    read_table(path, ["case"])
            except UserError as error:
                raise UserError(f"{error} Or move it away: this run would replace it.", Fault.PROTECTED) from error

    def update_table(
        self,
        name: str,
        rows: Sequence[dict[str, Any]],
        columns: Sequence[str],
        keys: Sequence[str],
        newer: Sequence[str] = (),
    ) -> None:
        """``newer`` are columns that an earlier release lacked. In its table, a column of such a name is a person's."""
        path, titles = self.folder / name, list(columns)
        added: dict[int, str] = {}
        if path.is_file():
            try:
                table = read_table(path, keys)
            except UserError:
                self._keep_copy(path)
            else:
                last = table_with(self.files.get(name, "").removeprefix(BYTE_ORDER_MARK), keys)
                theirs = () if set(newer) <= set(map(plain_title, (last or table).titles)) else newer
                earlier, added = rows_of(_renamed(table, theirs), columns)
                written = rows_of(_renamed(last, theirs), columns)[0] if last else rows
                earlier = with_names_restored(earlier, written, columns, keys)
                if not same_cells(earlier, written, columns, keys):
                    self._keep_copy(path)
                rows = with_additions(rows, earlier, list(added), keys)
        write_text(path, text := csv_text(rows, [*columns, *added], [*titles, *added.values()]))
        self._record(name, text)

    @contextmanager
    def replacing(self, name: str) -> Iterator[Path]:
        path = self.folder / name
        if path.is_file() and self.files.get(name, digest := bytes_digest(path).hex()) != digest:
            self._keep_copy(path)
        yield path
        self._record(name, bytes_digest(path).hex())

    def _keep_copy(self, path: Path) -> None:
        if not self.overwrite:
            copies = (path.with_stem(f"{path.stem}_edited_{number}") for number in count(1))
            write_bytes(copy := next(copy for copy in copies if not copy.exists()), path.read_bytes())
            logger.warning("%s was not as the last run left it. That version is kept as %s.", path, copy.name)

    def _record(self, name: str, content: str) -> None:
        self.files[name] = content
        write_json(self.folder / RECORD, {"format_version": FORMAT_VERSION, "files": self.files})
