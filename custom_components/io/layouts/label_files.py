"""The labels in a file or a tree: volumes, surfaces, DICOM objects, and folders with a file for each structure."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...errors import UserError
from ..dicom.archives import archived_labels
from ..dicom.headers import Header, may_be_dicom, read_header
from ..dicom.pixels import stored_pixels
from ..dicom.series import dicom_sources
from ..labels.file_names import differ_only_in_place, may_name_a_case, structure_in
from ..labels.volumes import Values
from ..scans import open_file
from ..source import (
    ARCHIVE_SUFFIXES,
    RESULT_MASK,
    RESULT_SCAN,
    SURFACE_SUFFIXES,
    VOLUME_SUFFIXES,
    Source,
    case_name,
    has_suffix,
    split_suffix,
)
from .discovery import unread_files
from .tree import existing, file_source, has_sibling, is_in_result, list_tree

LABEL_SUFFIXES = VOLUME_SUFFIXES + SURFACE_SUFFIXES
LABEL_FORMATS = ".nii, .nii.gz, .nrrd, .mha, .stl, DICOM SEG or RTSTRUCT"
GENERIC_FOLDER = re.compile(r"\D*(seg|mask|label|structure|total)\D*", re.IGNORECASE)
SCAN_NAME = re.compile(r"cta?|imag(e|ing)|img|scan|volume", re.IGNORECASE)
ANY_SUFFIX = re.compile(r"(?<=[^/])\.\w+(\.(gz|bz2|zst|xz))?$", re.IGNORECASE)
FILES_TRIED = 8  # an atlas has over a hundred, which are slow to read
MASK_VALUES, ATLAS_VALUES = 32, 130  # a slice of a scan has many more


def label_of(path: Path | str) -> Source:
    """The one label that a file or a folder holds, named after it."""
    path = existing(path)
    masks = masks_under(path)
    if len(masks) != 1:
        found = f"holds {len(masks)} labels where one is needed" if masks else "is not a label"
        raise UserError(f"{path} {found}. Give {LABEL_FORMATS}, or a folder with a file for each structure.")
    return replace(masks[0], name=case_name(path, path))


def masks_under(root: Path, *, of_cases: bool = False, scans: Collection[str] = ()) -> list[Source]:
    """A label in a format that is not read is among them, to be refused by name.

    Args:
        of_cases: the files at the top are each a case's, whatever they are called.
        scans: the names of scans, in lower case. A file with such a name is that case's label, and not a structure.
    """
    files, sources = list_tree(root, ()) if root.is_dir() else ([root], [])
    unread = _unread_labels(files, root)
    folders, others = defaultdict[Path, list[Path]](list), list[Path]()
    for file in files:
        if file.name == RESULT_MASK:
            sources.append(file_source(file, case_name(file.parent, root if root.is_dir() else file.parent)))
        elif file == root or not _is_ours(file):
            (folders[file.parent] if has_suffix(file, LABEL_SUFFIXES) or file in unread else others).append(file)
    for folder, own in folders.items():
        sources += _in_folder(own, root, scans, of_cases=of_cases and folder == root, skip_scans=len(files) > 1)
    for index, source in enumerate(sources):
        if refused := unread.intersection(source.files):
            sources[index] = replace(source, problem=not_read(min(refused)))
    sources += _dicom_labels(others, root)
    return sources + _named_for_scans(others, root, scans, sources)


def _named_for_scans(files: list[Path], root: Path, scans: Collection[str], labels: list[Source]) -> list[Source]:
    """A file of any format that bears the name of a scan with no label is meant for its label."""
    if any(label.is_dicom for label in labels):  # names do not say which scans these belong to
        return []
    labelled = {name.casefold() for one in labels for name in (one.name, one.case, one.name.rpartition("/")[0])}
    unlabelled = set(scans) - labelled
    named = {_case_name(file, root): file for file in files}
    return [
        Source(name, file, (file,), problem=not_read(file))
        for name, file in named.items()
        if name.casefold() in unlabelled and not may_be_dicom(file)
    ]


def not_read(file: Path) -> str:
    return f"{file} is in a format that is not read. Convert it to {LABEL_FORMATS}."


def _unread_labels(files: list[Path], root: Path) -> set[Path]:
    """Volumes in other formats, less those that have been converted and left beside their copies."""
    converted = {(file.parent, _stem(file)) for file in files if has_suffix(file, LABEL_SUFFIXES)}
    unread = (file for file in unread_files(root) if not SCAN_NAME.fullmatch(_stem(file)))
    return {file for file in unread if (file.parent, _stem(file)) not in converted}


def corrections_among(files: list[Path]) -> list[Source]:
    """The masks among the files of one case's results. Slicer saves the scan there too, and a surface is no mask."""
    volumes = [file for file in files if has_suffix(file, VOLUME_SUFFIXES) and not is_scan(file)]
    sources = _in_folder(volumes, volumes[0].parent, (), of_cases=False, skip_scans=False) if volumes else []
    headers = [header for file in files if has_suffix(file, (".dcm",)) and (header := read_header(file))]
    return sources + [Source(one.file.stem, one.file, (one.file,), True) for one in headers if one.label_kind]


def _stem(file: Path) -> str:
    stem, suffix = split_suffix(file.name)
    return stem if suffix else ANY_SUFFIX.sub("", stem)


def _case_name(file: Path, root: Path) -> str:
    return case_name(file, root) if split_suffix(file.name)[1] else ANY_SUFFIX.sub("", case_name(file, root))


def _is_ours(file: Path) -> bool:
    """A result's other masks, its regridded scan, its surfaces and its DICOM objects all repeat its mask."""
    if is_in_result(file):
        return True
    if file.name == RESULT_SCAN:
        return has_sibling(file, RESULT_MASK)
    return has_suffix(file, (".stl", ".dcm")) and (
        has_sibling(file, RESULT_MASK) or has_sibling(file, "measurements.json")
    )


def _in_folder(
    files: list[Path], root: Path, scans: Collection[str], *, of_cases: bool, skip_scans: bool
) -> list[Source]:
    """Files that name the same case and a structure each are one label."""
    folder = files[0].parent
    cases = defaultdict[str, dict[Path, str]](dict)
    has_scan = any(SCAN_NAME.fullmatch(_stem(file)) for file in files)
    # A scan may be named after its case's folder, and that case after a structure.
    files = [file for file in files if not (skip_scans and _stem(file) == folder.name and is_scan(file))]
    whole_cases = {file for file in files if _case_name(file, root).casefold() in scans}
    for file in files:
        # Beside one scan, aneurysm_1 and aneurysm_2 are its lesions. Anywhere else they are two cases.
        named = structure_in(re.sub(r"[-_ ]\d$", "", _stem(file)) if has_scan else _stem(file))
        if named and (named.case or not of_cases) and file not in whole_cases:
            cases[named.case][file] = named.structure
    own, sources = cases[""], []
    for file in sorted(set(files).difference(*cases.values())):
        if skip_scans and (own or SCAN_NAME.fullmatch(_stem(file))) and is_scan(file):
            continue
        if len(own) > 1 and not re.search(r"\d", _stem(file)) and file not in whole_cases:
            own[file] = _stem(file)  # a structure whose name we do not know
        elif not (has_suffix(file, SURFACE_SUFFIXES) and _has_volume(file, files)):
            sources.append(file_source(file, _case_name(file, root)))
    if not root.is_dir():
        root = folder
    elif folder.parent != root and folder != root and GENERIC_FOLDER.fullmatch(folder.name):
        folder = folder.parent
    for case, names in cases.items():
        path = min(names, default=folder)
        name = case_name(path.with_name(case) if case else folder, root)
        if len(names) > 1:
            sources.append(_structures(name, path if case else path.parent, names))
        elif names:
            structures = () if may_name_a_case(names[path]) else (names[path],)
            sources.append(replace(file_source(path, _case_name(path, root)), structures=structures, case=name))
    return sources


def are_cases(label: Source) -> bool:
    """Whether files that were taken for one case's structures are more likely a case each, with no scans to say."""
    if differ_only_in_place(label.structures):
        return True
    # A structure is binary. One file that is not may be the others combined, and is refused when it is read.
    return sum(map(_has_several_labels, label.files[:FILES_TRIED])) > 1


def _has_several_labels(file: Path) -> bool:
    try:
        return has_suffix(file, VOLUME_SUFFIXES) and len(Values.of_file(file).values) > 2
    except (UserError, OSError):
        return False


def is_scan(file: Path) -> bool:
    """By its first slice. A file that cannot be read is left for the label's reader to refuse."""
    try:
        plane = next(open_file(file).slices) if has_suffix(file, VOLUME_SUFFIXES) else np.zeros(1)
    except (UserError, OSError):
        return False
    return bool(plane.min() < 0 or len(np.unique(plane)) > ATLAS_VALUES)


def _has_volume(surface: Path, files: list[Path]) -> bool:
    return any(_stem(file) == _stem(surface) and has_suffix(file, VOLUME_SUFFIXES) for file in files)


def _structures(name: str, path: Path, names: dict[Path, str]) -> Source:
    detached = [voxels for file in names for voxels in file_source(file, name).files[1:]]
    return Source(name, path, (*names, *detached), structures=tuple(names.values()), case=name)


def _dicom_labels(files: list[Path], root: Path) -> list[Source]:
    headers = {file: read_header(file) for file in files}
    objects = [header for header in headers.values() if header and header.label_kind]
    sources = [_referring(Source(case_name(one.file, root), one.file, (one.file,), True), [one]) for one in objects]
    loose = {source.uids for source in sources}
    for archive in (file for file in files if has_suffix(file, ARCHIVE_SUFFIXES)):
        packed = {member: one for member, one in archived_labels(archive).items() if one.refers_to not in loose}
        for number, (member, one) in enumerate(packed.items(), 1):
            name = case_name(archive, root) + f"_label-{number}" * (len(packed) > 1)
            sources.append(_referring(Source(name, archive, (archive,), True, members=(member,)), [one]))
    if root.is_dir():
        # A mask's series is often not marked as CT.
        images = {file: header and replace(header, is_ct=True, unusable="") for file, header in headers.items()}
        series = [source for source in dicom_sources(images, root) if not source.problem and _is_mask(source)]
        sources += [_referring(one, [header for file in one.files if (header := headers[file])]) for one in series]
    return sources


def _referring(source: Source, headers: list[Header]) -> Source:
    uids = frozenset[str]().union(*(header.refers_to for header in headers))
    return replace(source, uids=uids, frame=headers[0].frame_of_reference)


def _is_mask(series: Source) -> bool:
    try:
        return len(np.unique(stored_pixels(series.files[len(series.files) // 2]))) <= MASK_VALUES
    except (UserError, OSError):
        return False
