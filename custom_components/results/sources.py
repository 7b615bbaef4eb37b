"""``sources.json``: where a folder's scans and models lie. Paths can name patients, so no other file holds them."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import UserError
from ..io import Scan, Source, content_digest, file_digest, find_scans, read_json, read_scan, write_json
from ..io.digests import digest_of, grid_digest
from ..io.layouts.discovery import scans_under
from ..io.source import absolute
from ..model.migrations import require_format
from .lock import exclusive
from .record import ScanIdentity

SOURCES = "sources.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class ScanFile:
    """A scan on disk. It is hashed and read when that is first needed."""

    source: Source
    hu_offset: float = 0

    @cached_property
    def digest(self) -> str:
        return file_digest(self.source)

    @cached_property
    def scan(self) -> Scan:
        return read_scan(self.source, hu_offset=self.hu_offset)

    @cached_property
    def identity(self) -> ScanIdentity:
        return ScanIdentity(self.digest, content_digest(self.scan), grid_digest(self.scan), self.scan.hu_offset)

    def unread(self, hu_offset: float | None = None) -> "ScanFile":
        """A copy for one case's work, so that a list of a cohort's scans never holds their voxels."""
        copy = ScanFile(self.source, self.hu_offset if hu_offset is None else hu_offset)
        vars(copy)["digest"] = self.digest
        return copy

    def with_voxels(self, scan: Scan) -> "ScanFile":
        vars(copy := self.unread())["scan"] = scan
        return copy

    def is_same_as(self, known: ScanIdentity) -> bool:
        """The same voxels in another file are the same scan. Of an earlier release's, only the grid may be known."""
        if known.files == self.digest:
            return True
        if known.voxels is None and known.files:
            return False
        return known.voxels in (None, self.identity.voxels) and known.grid in (None, self.identity.grid)


class Place(NamedTuple):
    """``root`` is the folder in which the scan was found."""

    path: str
    root: str
    signature: str


class Sources:
    """A scan is listed by its hash and its case, so a run that fails never makes a case point at another scan."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / SOURCES
        self.content = self._read()
        self._changed: set[tuple[str, str]] = set()
        self._found: dict[tuple[Path, str], list[ScanFile]] = {}
        self.given: list[Path] = []  # this run's own folders, as they were typed

    def remember(
        self, scans: Mapping[str, ScanFile], root: Path | None = None, models: Mapping[str, Path] | None = None
    ) -> None:
        """``root`` is the folder in which the scans were found, and ``models`` are by the hash of their weights."""
        entries: dict[str, dict[str, Place]] = {}
        self.given += [root] if root else []
        for case, scan in scans.items():
            with suppress(UserError):  # its case reports that
                path = absolute(scan.source.path)
                digest = scan.digest
                entries.setdefault(digest, {})[case] = Place(str(path), str(absolute(root or path)), _signature(path))
        self._add(entries, {digest: str(absolute(folder)) for digest, folder in (models or {}).items()})

    def reload(self) -> None:
        self.content = self._read()

    def take_over(self, other: "Sources", case: str, scan: ScanIdentity | None) -> None:
        """Remember what another folder knows of a case that is copied from there."""
        entry = other._entry(case, scan)
        self._add({scan.files: {case: entry}} if entry and scan and scan.files else {}, other.content["models"])

    def model_folder(self, weights_sha256: str | None) -> Path | None:
        return Path(folder) if (folder := self.content["models"].get(weights_sha256 or "")) else None

    def scan_paths(self) -> set[Path]:
        return {Path(place.path) for place in self._all_places()}

    def scan_path(self, case: str, scan: ScanIdentity | None) -> Path | None:
        return Path(entry.path) if (entry := self._entry(case, scan)) else None

    def has_changed(self, case: str, scan: ScanIdentity | None) -> bool:
        """Whether another scan now lies in the place of the case's. A scan that has gone has not changed."""
        entry = self._entry(case, scan)
        if not entry or not Path(entry.path).exists() or (signature := _signature(Path(entry.path))) == entry.signature:
            return False
        if (case, signature) not in self._changed:
            with suppress(UserError):
                if found := self.scan(case, scan):  # it was copied or renamed, and need not be hashed again
                    self.remember({case: found}, Path(entry.root))
                    return False
        self._changed.add((case, signature))
        return True

    def scan(self, case: str, known: ScanIdentity | None) -> ScanFile | None:
        """None if the folder does not say where it is. It is also found if it was renamed within its folder."""
        if not known or not (entry := self._entry(case, known)):
            return None
        path, root = Path(entry.path), Path(entry.root)
        for scans in self._search(path, root):
            for listed in scans:
                with suppress(UserError):
                    scan = listed.unread(known.hu_offset)
                    if scan.digest == known.files or (scan.source.path == path and scan.is_same_as(known)):
                        return scan
        if path.exists():
            raise UserError(f"The scan of {case} has changed since its mask was made: {path}. Segment it again.")
        raise UserError(f"The scan of {case} is no longer at {path}. Name the folder of the scans with --image_dir.")

    def hide_paths(self, text: str) -> str:
        """A message as it may be stored in the results: without the folders above the scans."""
        roots = {*self.given, *map(absolute, self.given), *(Path(one.root) for one in self._all_places())}
        folders = {str(root.parent if root.suffix and not root.is_dir() else root) for root in roots} - {".", os.sep}
        for folder in sorted(folders, key=len, reverse=True):
            alone = r"|(?![\w-])" if os.sep in folder else ""  # a bare word, such as scans, may be part of the sentence
            text = re.sub(rf"(?<!\S){re.escape(folder)}(?:(?=[/\\]){alone})", "…", text)
        return text

    def _search(self, path: Path, root: Path) -> Iterable[list[ScanFile]]:
        """Many cases may have to look through the same folder, whose scans are then hashed only once."""
        with suppress(OSError, UserError):
            yield list(map(ScanFile, scans_under(path))) if path.exists() else []
            if (key := (root, _signature(root))) not in self._found:
                self._found[key] = list(map(ScanFile, find_scans(root, exclude=[self.folder])))
            yield self._found[key]

    def _entry(self, case: str, scan: ScanIdentity | None) -> Place | None:
        """Two cases may be copies of one scan. A case that was renamed takes any."""
        places = self.content["scans"].get(scan.files or "", {}) if scan else {}
        return places.get(case) or next(iter(places.values()), None)

    def _all_places(self) -> list[Place]:
        return [place for places in self.content["scans"].values() for place in places.values()]

    def _add(self, scans: dict[str, dict[str, Place]], models: dict[str, str]) -> None:
        with exclusive(self.folder):
            self.reload()
            known = self.content["scans"]
            known |= {digest: known.get(digest, {}) | places for digest, places in scans.items()}
            self.content["models"] |= models
            if known or self.content["models"]:
                header = {"format_version": FORMAT_VERSION, "folder": str(absolute(self.folder))}
                write_json(self.path, header | self.content)

    def _read(self) -> dict[str, dict[str, Any]]:
        if not self.path.is_file():
            return {"scans": {}, "models": {}}
        stored = read_json(self.path)
        try:
            require_format(stored["format_version"], FORMAT_VERSION)
            was = stored["folder"]
            scans = {
                digest: {
                    case: Place(self._moved(was, path), self._moved(was, root), signature)
                    for case, (path, root, signature) in places.items()
                }
                for digest, places in stored["scans"].items()
            }
            return {"scans": scans, "models": {key: self._moved(was, path) for key, path in stored["models"].items()}}
        except (AttributeError, KeyError, TypeError, ValueError, UserError) as error:
            raise UserError(f"{self.path} cannot be used. Remove it, and give the scans with --image_dir.") from error

    def _moved(self, folder_was: str, path: str) -> str:
        """A study that was moved or copied as a whole has its scans at the same place beside its results."""
        with suppress(ValueError):  # on Windows, two drives have no relative path
            if (beside := absolute(self.folder / os.path.relpath(path, folder_was))).exists():
                return str(beside)
        return path


def _signature(path: Path) -> str:
    """Changes whenever the files may have, and needs none of them to be read."""
    files = [file for file in sorted(path.rglob("*")) if file.is_file()] if path.is_dir() else [path]
    return digest_of([(file.name, (status := file.stat()).st_size, status.st_mtime_ns) for file in files])[:16]
