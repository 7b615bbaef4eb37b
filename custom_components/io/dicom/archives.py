"""DICOM series in a ``.zip``. They are unpacked only while they are read, so a cohort never fills the disk."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ...errors import UserError
from ..grids import MAX_VOXELS
from ..source import DICOM_SUFFIXES, Source, case_name, damaged, has_suffix
from .headers import Header, read_header, starts_as_dicom
from .series import dicom_sources

MAX_UNPACKED_BYTES = 2 * MAX_VOXELS


def archive_sources(archive: Path, root: Path) -> list[Source]:
    """Its series, named as if it were a folder. The folders inside, often named after the patient, do not count."""
    name = case_name(archive, root)
    try:
        with _unpacked(archive, None) as (folder, members):
            found = dicom_sources(
                {file: read_header(file) for file in members}, folder, as_scans=True, shown_as=archive
            )
    except (UserError, OSError) as error:
        return [Source(name, archive, (archive,), True, problem=str(error))]
    return [
        replace(
            source,
            name=name + source.name.removeprefix(folder.name),
            path=archive,
            files=(archive,),
            members=tuple(members[file] for file in source.files),
            problem=source.problem and source.problem.replace(str(folder), str(archive)),
        )
        for source in found
    ]


def archived_labels(archive: Path) -> dict[str, Header]:
    """Each SEG and RTSTRUCT, by its name in the archive."""
    try:
        with _unpacked(archive, None) as (_, members):
            return {
                name: header for file, name in members.items() if (header := read_header(file)) and header.label_kind
            }
    except (UserError, OSError):  # the search for scans reports it
        return {}


@contextmanager
def on_disk(source: Source) -> Iterator[Source]:
    """The same scan with files that can be opened."""
    if not source.members:
        yield source
        return
    with _unpacked(source.path, source.members) as (folder, members):
        try:
            yield replace(source, files=tuple(members), members=())
        except UserError as error:
            raise UserError(str(error).replace(str(folder), str(source.path)), error.code) from error


@contextmanager
def _unpacked(archive: Path, wanted: Sequence[str] | None) -> Iterator[tuple[Path, dict[Path, str]]]:
    """A folder, and in it each DICOM file with its name in the archive."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, members = Path(scratch, "series"), {}
        folder.mkdir()
        try:
            with zipfile.ZipFile(archive) as opened:
                entries = {entry.filename: (number, entry) for number, entry in enumerate(opened.infolist(), 1)}
                names = wanted or [name for name in entries if _is_dicom(opened, name)]
                if sum(entries[name][1].file_size for name in names) > MAX_UNPACKED_BYTES:
                    raise UserError(
                        f"{archive} unpacks to over {MAX_UNPACKED_BYTES >> 30} GB. Zip one study at a time."
                    )
                for name in names:
                    members[file := folder / f"entry_{entries[name][0]}.dcm"] = name
                    with opened.open(name) as packed, file.open("wb") as target:
                        shutil.copyfileobj(packed, target)
        except (RuntimeError, NotImplementedError) as error:
            raise UserError(f"{archive} is encrypted, or packed in a way that cannot be read. Unpack it.") from error
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError) as error:
            raise damaged(archive, "zip") from error
        yield folder, members


def _is_dicom(archive: zipfile.ZipFile, name: str) -> bool:
    if name.endswith("/") or any(part.startswith(("._", "__MACOSX")) for part in PurePosixPath(name).parts):
        return False
    with archive.open(name) as packed:
        return has_suffix(Path(name), DICOM_SUFFIXES) or starts_as_dicom(Path(name), packed.read(132))
