"""The files under a root."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...errors import UserError
from ..itk_files import data_files
from ..source import (
    AUTOMATIC_MASK,
    CASE_RECORD,
    GIVEN_MASK,
    METAIMAGE_SUFFIXES,
    NRRD_SUFFIXES,
    RESULT_MASK,
    Source,
    absolute,
    case_name,
    has_suffix,
)

SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"}
DICOM_INDEX = re.compile(r"dicomdir\.?(;1)?", re.IGNORECASE)  # a disc may add a dot and a version to its name


def existing(path: Path | str) -> Path:
    """What the user means by this path. It is refused if it is not there."""
    path = Path(path).expanduser()
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise UserError(f"{path} does not exist. Check the path.") from error
    except OSError as error:
        raise UserError(f"Could not read {path}: {error.strerror}. Check the path and its permissions.") from error
    return indexed_folder(path)


def indexed_folder(path: Path) -> Path:
    """A DICOMDIR file stands for its folder, and any other path for itself."""
    return path.parent if DICOM_INDEX.fullmatch(path.name) and path.is_file() else path


def file_source(file: Path, name: str) -> Source:
    try:
        return Source(
            name, file, (file, *(data_files(file) if has_suffix(file, NRRD_SUFFIXES + METAIMAGE_SUFFIXES) else ()))
        )
    except (OSError, UserError):  # reading the scan will meet the same fault, and report it
        return Source(name, file, (file,))


def has_sibling(file: Path, name: str) -> bool:
    return file.with_name(name).exists()


def is_in_result(file: Path) -> bool:
    """Whether it lies in the folder of one of our cases."""
    masks = AUTOMATIC_MASK, GIVEN_MASK, RESULT_MASK
    return has_sibling(file, CASE_RECORD) and any(has_sibling(file, mask) for mask in masks)


def list_tree(root: Path, exclude: Sequence[Path]) -> tuple[list[Path], list[Source]]:
    """The visible files, and a source that will be refused for each folder that cannot be listed."""
    excluded = {absolute(Path(folder)).resolve() for folder in exclude}
    unreadable = []

    def walk(folder: Path, ancestors: set[Path]) -> Iterator[Path]:
        try:
            entries = [(entry, entry.is_dir()) for entry in sorted(folder.iterdir())]
        except OSError as error:
            problem = f"Could not list {folder}: {error.strerror}. Check its permissions."
            unreadable.append(Source(case_name(folder, root), folder, (), problem=problem))
            return
        for entry, is_folder in entries:
            if entry.name.startswith(".") or entry.name in SYSTEM_FOLDERS:
                continue
            if not is_folder:
                yield entry
            elif (real := entry.resolve()) not in excluded | ancestors:  # a link may lead back up
                yield from walk(entry, ancestors | {real})

    return list(walk(root, {root.resolve()})), unreadable
