"""The scans in a file or a folder tree, whatever else lies beside them."""

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ...errors import UserError
from ..dicom.archives import archive_sources
from ..dicom.headers import may_be_dicom, read_header
from ..dicom.series import dicom_sources
from ..source import (
    ARCHIVE_SUFFIXES,
    FORMATS,
    RESULT_MASK,
    RESULT_SCAN,
    VOLUME_SUFFIXES,
    Source,
    case_name,
    has_suffix,
)
from .tree import existing, file_source, has_sibling, is_in_result, list_tree

UNREAD_SUFFIXES = (
    ".img",
    ".img.gz",
    ".mgz",
    ".mgh",
    ".mnc",
    ".vti",
    ".gipl",
    ".gipl.gz",
    ".nii.bz2",
    ".nii.zst",
    ".rec",
)

logger = logging.getLogger(__name__)


def source_of(path: Path | str) -> Source:
    """The one scan that a file or a DICOM folder holds, named after it."""
    path = existing(path)
    sources = scans_under(path)
    if not sources:
        raise UserError(why_no_scan(path))
    if len(sources) > 1:
        raise UserError(several_scans(path, sources))
    return dataclasses.replace(sources[0], name=case_name(path, path))


def why_no_scan(path: Path) -> str:
    files = list_tree(path, ())[0] if path.is_dir() else [path]
    verb = "holds" if path.is_dir() else "is"
    if kind := next((header.label_kind for file in files if (header := read_header(file)) and header.label_kind), None):
        return f"{path} {verb} a DICOM {kind}, which is a label. Give the CT series that it was drawn on."
    if unread := unread_files(path):
        return f"{unread[0]} is in a format that is not read. Convert it to {FORMATS}."
    return (
        f"{path} holds no scans. Give {FORMATS}, or a folder of them."
        if path.is_dir()
        else f"{path} is not a scan. Give {FORMATS}."
    )


def several_scans(path: Path, sources: Sequence[Source]) -> str:
    names = ", ".join(source.name for source in sources)
    return f"{path} holds {len(sources)} scans where one is needed: {names}. Put each in a folder of its own."


def scans_under(root: Path, *, exclude: Sequence[Path] = ()) -> list[Source]:
    if not root.is_dir():
        if has_suffix(root, VOLUME_SUFFIXES):
            return [file_source(root, case_name(root, root))]
        if has_suffix(root, ARCHIVE_SUFFIXES):
            return archive_sources(root, root)
        found = dicom_sources({root: read_header(root)}, root.parent, as_scans=True)
        name, folder = case_name(root, root), case_name(root.parent, root.parent)
        return [dataclasses.replace(one, name=name + one.name.removeprefix(folder), path=root) for one in found]
    files, sources = list_tree(root, exclude)
    volumes = [file for file in files if has_suffix(file, VOLUME_SUFFIXES)]
    sources += [file_source(file, case_name(file, root)) for file in volumes if not _is_derived(file, root)]
    sources += dicom_sources(
        {file: read_header(file) for file in sorted(set(files) - set(volumes))}, root, as_scans=True
    )
    for file in _unread(files):
        logger.warning("%s was left out, as its format is not read. Convert it to %s.", file, FORMATS)
    names, unpacked = {source.name for source in sources}, {source.uids for source in sources if source.uids}
    for archive in (file for file in files if has_suffix(file, ARCHIVE_SUFFIXES)):
        # People unpack an archive and leave it there.
        sources += [one for one in archive_sources(archive, root) if one.name not in names and one.uids not in unpacked]
    return sources


def unread_files(root: Path, exclude: Sequence[Path] = ()) -> list[Path]:
    """What looks like a scan in another format."""
    return _unread(list_tree(root, exclude)[0] if root.is_dir() else [root])


def _unread(files: list[Path]) -> list[Path]:
    unread = [file for file in files if has_suffix(file, UNREAD_SUFFIXES) and not may_be_dicom(file)]
    headers = (file for file in files if unread and has_suffix(file, (".mhd", ".nhdr")))
    voxels = {own for header in headers for own in file_source(header, "").files}
    return [file for file in unread if file not in voxels]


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
    """A segmentation, or any volume in one of our own results."""
    if is_in_result(file):
        return True
    if file.name == RESULT_SCAN and has_sibling(file, RESULT_MASK):
        runs = (folder / "run.json" for folder in file.parents if folder.is_relative_to(root))
        return has_sibling(file, "measurements.json") or any(run.exists() for run in runs)
    return file.name == RESULT_MASK or has_suffix(file, (".seg.nrrd",))
