"""The scans or masks in a file or a folder tree, whatever else lies beside them."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...errors import UserError
from ..dicom.series import dicom_sources
from ..itk_files import data_files
from ..source import (
    FORMATS,
    NIFTI_SUFFIXES,
    RESULT_MASK,
    RESULT_SCAN,
    VOLUME_SUFFIXES,
    Source,
    absolute,
    case_name,
    has_suffix,
)

SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"}


def source_of(path: Path | str) -> Source:
    """The one scan or mask that a file or a DICOM folder holds, named after it."""
    path = existing(path)
    sources = scans_under(path)
    if not sources:
        raise UserError(f"{path} is not a scan. Give {FORMATS}.")
    if len(sources) > 1:
        raise UserError(several_scans(path, sources))
    return dataclasses.replace(sources[0], name=case_name(path, path))


def several_scans(path: Path, sources: Sequence[Source]) -> str:
    names = ", ".join(source.name for source in sources)
    return f"{path} holds {len(sources)} scans where one is needed: {names}. Put each in a folder of its own."


def existing(path: Path | str) -> Path:
    path = Path(path).expanduser()
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise UserError(f"{path} does not exist. Check the path.") from error
    except OSError as error:
        raise UserError(f"Could not read {path}: {error.strerror}. Check the path and its permissions.") from error
    return path


def scans_under(root: Path, *, exclude: Sequence[Path] = ()) -> list[Source]:
    if not root.is_dir():
        if has_suffix(root, VOLUME_SUFFIXES):
            return [file_source(root, case_name(root, root))]
        found = dicom_sources([root], root.parent)
        return [dataclasses.replace(source, name=case_name(root, root), path=root) for source in found]
    files, sources = _list_tree(root, exclude)
    volumes = [file for file in files if has_suffix(file, VOLUME_SUFFIXES)]
    sources += [file_source(file, case_name(file, root)) for file in volumes if not _is_derived(file, root)]
    return sources + dicom_sources(sorted(set(files) - set(volumes)), root)


def masks_under(root: Path) -> list[Source]:
    files, sources = _list_tree(root, ()) if root.is_dir() else ([root], [])
    for file in files:
        if file.name == RESULT_MASK:
            name = case_name(file.parent, root if root.is_dir() else file.parent)
            sources.append(file_source(file, name))
        elif has_suffix(file, VOLUME_SUFFIXES) and not (file.name == RESULT_SCAN and _has_sibling(file, RESULT_MASK)):
            sources.append(file_source(file, case_name(file, root)))
    return sources


def file_source(file: Path, name: str) -> Source:
    try:
        return Source(name, file, (file, *(() if has_suffix(file, NIFTI_SUFFIXES) else data_files(file))))
    except (OSError, UserError):  # reading the scan will meet the same fault, and report it
        return Source(name, file, (file,))


def name_clashes(sources: Sequence[Source]) -> list[str]:
    """Letter case is ignored, as some file systems ignore it."""
    by_name = defaultdict(list)
    for source in sources:
        by_name[source.name.casefold()].append(source)
    return [
        f"{' and '.join(str(source.path) for source in same)} would share the case name {same[0].name}. "
        "Rename or remove one."
        for same in by_name.values()
        if len(same) > 1
    ]


def _is_derived(file: Path, root: Path) -> bool:
    """A segmentation, or the regridded scan in one of our own results."""
    if file.name == RESULT_SCAN and _has_sibling(file, RESULT_MASK):
        runs = (folder / "run.json" for folder in file.parents if folder.is_relative_to(root))
        return _has_sibling(file, "measurements.json") or any(run.exists() for run in runs)
    return file.name == RESULT_MASK or has_suffix(file, (".seg.nrrd",))


def _has_sibling(file: Path, name: str) -> bool:
    return file.with_name(name).exists()


def _list_tree(root: Path, exclude: Sequence[Path]) -> tuple[list[Path], list[Source]]:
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
