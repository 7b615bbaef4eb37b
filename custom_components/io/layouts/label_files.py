"""The labels in a file or a tree: volumes, surfaces, DICOM objects, and folders with a file for each structure."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...errors import UserError
from ..dicom.headers import Header, read_header
from ..dicom.pixels import stored_pixels
from ..dicom.series import dicom_sources
from ..labels.names import SCAN_NAME, names_a_structure, plain
from ..source import (
    RESULT_MASK,
    RESULT_SCAN,
    SURFACE_SUFFIXES,
    VOLUME_SUFFIXES,
    Source,
    case_name,
    has_suffix,
    split_suffix,
)
from .tree import existing, file_source, has_sibling, list_tree

LABEL_SUFFIXES = VOLUME_SUFFIXES + SURFACE_SUFFIXES
LABEL_FORMATS = ".nii, .nii.gz, .nrrd, .mha, .stl, DICOM SEG or RTSTRUCT"
PREFIXED = re.compile(r"(.+?)[-_ .](lumen|thrombus|ilt|outer[-_ ]?wall)", re.IGNORECASE)
GENERIC_FOLDER = re.compile(r"(total)?seg(mentation|mentator)?s?|masks?|labels?|structures", re.IGNORECASE)
MASK_VALUES = 32  # a slice of a scan has many more


def label_of(path: Path | str) -> Source:
    """The one label that a file or a folder holds, named after it."""
    path = existing(path)
    masks = masks_under(path)
    if len(masks) != 1:
        found = f"holds {len(masks)} labels where one is needed" if masks else "is not a label"
        raise UserError(f"{path} {found}. Give {LABEL_FORMATS}, or a folder with a file for each structure.")
    return replace(masks[0], name=case_name(path, path))


def masks_under(root: Path, *, of_cases: bool = False) -> list[Source]:
    """With ``of_cases``, the files at the top are each a case's, whatever they are called."""
    files, sources = list_tree(root, ()) if root.is_dir() else ([root], [])
    folders = defaultdict(list)
    for file in files:
        if file.name == RESULT_MASK:
            sources.append(file_source(file, case_name(file.parent, root if root.is_dir() else file.parent)))
        elif has_suffix(file, LABEL_SUFFIXES) and (file == root or not _is_ours(file)):
            folders[file.parent].append(file)
    for folder, own in folders.items():
        if _is_of_structures(own) and not (of_cases and folder == root):
            is_generic = folder != root and GENERIC_FOLDER.fullmatch(folder.name) and folder.parent != root
            names = {file: name for file in own if not re.fullmatch(SCAN_NAME, (name := _stem(file)).casefold())}
            sources.append(_structures(case_name(folder.parent if is_generic else folder, root), folder, names))
        else:
            sources += _by_prefix(own, root)
    others = [file for file in files if not has_suffix(file, LABEL_SUFFIXES) and (file == root or not _is_ours(file))]
    return sources + _dicom_labels(others, root)


def _stem(file: Path) -> str:
    return split_suffix(file.name)[0]


def _is_ours(file: Path) -> bool:
    """A result's regridded scan, its surfaces and its DICOM objects all repeat its mask."""
    if file.name == RESULT_SCAN:
        return has_sibling(file, RESULT_MASK)
    return has_suffix(file, (".stl", ".dcm")) and (
        has_sibling(file, RESULT_MASK) or has_sibling(file, "measurements.json")
    )


def _is_of_structures(files: list[Path]) -> bool:
    """``aorta_a`` and ``aorta_b`` are two cases, so the names must differ in what they call the structure."""
    names = [_stem(file) for file in files if not re.fullmatch(SCAN_NAME, _stem(file).casefold())]
    known = [name for name in names if names_a_structure(name) and not re.search(r"\d", name)]
    parts = {frozenset(filter(names_a_structure, map(plain, re.split(r"[-_ .]", name)))) for name in known}
    return len(parts) > 1 and 2 * sum(map(names_a_structure, names)) > len(names) and not _prefixes(files)


def _prefixes(files: list[Path]) -> set[str]:
    """The cases of names such as ``p1_lumen`` and ``p1_thrombus``."""
    matches = [match for file in files if (match := PREFIXED.fullmatch(_stem(file)))]
    return {
        match[1]
        for match in matches
        if sum(match[1] == other[1] for other in matches) > 1 and not names_a_structure(match[1])
    }


def _by_prefix(files: list[Path], root: Path) -> list[Source]:
    prefixes, sources, shared = _prefixes(files), [], defaultdict[str, dict[Path, str]](dict)
    for file in files:
        if (match := PREFIXED.fullmatch(_stem(file))) and match[1] in prefixes:
            shared[match[1]][file] = match[2]
        elif not (has_suffix(file, SURFACE_SUFFIXES) and _has_volume(file, files)):
            sources.append(file_source(file, case_name(file, root)))
    return sources + [
        _structures(case_name(files[0].with_name(prefix), root), min(names), names) for prefix, names in shared.items()
    ]


def _has_volume(surface: Path, files: list[Path]) -> bool:
    return any(_stem(file) == _stem(surface) and has_suffix(file, VOLUME_SUFFIXES) for file in files)


def _structures(name: str, path: Path, names: dict[Path, str]) -> Source:
    detached = [voxels for file in names for voxels in file_source(file, name).files[1:]]
    return Source(name, path, (*names, *detached), structures=tuple(names.values()))


def _dicom_labels(files: list[Path], root: Path) -> list[Source]:
    headers = {file: read_header(file) for file in files}
    objects = [header for header in headers.values() if header and header.label_kind]
    sources = [_referring(Source(case_name(one.file, root), one.file, (one.file,), True), [one]) for one in objects]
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
