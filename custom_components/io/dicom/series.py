"""Sorts a tree's DICOM files into scans. Series are never merged, and none is chosen over another."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..source import Source, case_name, damaged
from .headers import Header
from .passes import passes_of
from .stack import same_orientation

ON_ONE_LINE_MM = 1.0
Series = list[Header]
Item = TypeVar("Item")

logger = logging.getLogger(__name__)


def dicom_sources(headers: dict[Path, Header | None], root: Path) -> list[Source]:
    """A source for each CT series among these files, and one that will be refused for each folder of other images."""
    images = [header for header in headers.values() if header and not (header.is_damaged or header.label_kind)]
    stacks = _stacks([header for header in images if header.is_ct and header.frames and not header.unusable])
    scans = [stack for stack in stacks if len(_positions(stack)) > 1]
    used = {header.file for scan in scans for header in scan}
    broken = _broken_files(headers, used)
    unused = [header for header in images if header.file not in used]

    sources = []
    for neighbours in _grouped(scans, _folder):
        for scan, (name, path) in zip(neighbours, _names(neighbours, root), strict=True):
            folders = {header.file.parent for header in scan} if len(scan) > 1 else set()
            faults = [str(damaged(file, "DICOM")) for file in broken if file.parent in folders]
            faults += [_no_geometry(h.file) for h in unused if h.series == scan[0].series and _lacks_geometry(h)]
            for suffix, own in passes_of(scan).items():
                sources.append(replace(_source(name + suffix, path, own), problem=next(iter(faults), None)))
    failed = _failed_exports(scans, unused, broken, root)
    refused = {file for source in failed for file in source.files}
    for folder, cause in dict.fromkeys((h.file.parent, h.unusable) for h in unused if h.file not in refused):
        if cause:
            logger.warning("Skipped a series in %s: it %s.", folder, cause)
    return sources + failed


def _source(name: str, path: Path, series: Series) -> Source:
    first, uids = series[0], frozenset[str]().union(*(header.uids for header in series))
    files = tuple(header.file for header in series)
    return Source(name, path, files, True, first.patient or None, uids=uids, frame=first.frame_of_reference)


def _failed_exports(scans: list[Series], unused: list[Header], broken: list[Path], root: Path) -> list[Source]:
    """Images that belong with no CT series are reported, or a patient would drop out of the cohort unnoticed."""
    sources = []
    leftovers = unused + [Header(file, is_damaged=True) for file in broken]
    taken = {header.file.parent for scan in scans for header in scan} | {_folder(scan) for scan in scans}
    studies = {(scan[0].patient, scan[0].study) for scan in scans}
    for group in _grouped(leftovers, lambda header: header.file.parent):
        folder = group[0].file.parent
        beside_a_scan = all(
            (header.patient, header.study) in studies and (header.study or header.is_picture) for header in group
        )
        if folder not in taken and not beside_a_scan:
            sources.append(_refused(group, root))
    # A multi-frame file is a scan by itself, so a broken one beside it is another scan, not its missing slice.
    multi_frame_only = taken - {header.file.parent for scan in scans if len(scan) > 1 for header in scan}
    return sources + [
        Source(case_name(file, root), file, (file,), True, problem=str(damaged(file, "DICOM")))
        for file in broken
        if file.parent in multi_frame_only
    ]


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _stacks(headers: list[Header]) -> list[Series]:
    sizes = Counter(header.series for header in headers)

    def series_of(header: Header) -> Hashable:
        """Some anonymisers give each slice a series UID of its own."""
        is_alone = sizes[header.series] == len(header.frames) == 1
        return (header.traits, header.file.parent) if is_alone else header.series

    stacks = []
    for series in _grouped(headers, series_of):
        for stack in _by_orientation(series):
            folders = _grouped(stack, lambda header: header.file.parent)
            stacks += [stack] if len(folders) > 1 and _is_spread(stack, folders) else folders
    return stacks


def _is_spread(stack: Series, folders: list[Series]) -> bool:
    """Archives spread one series over folders; but a copy, or another scan under a reused UID, stands alone."""
    positions = np.array(list(_positions(stack)))
    if not stack[0].has_series_uid or len(positions) < sum(len(_positions(folder)) for folder in folders):
        return False
    offsets = positions - positions[0]
    longest = offsets[np.linalg.norm(offsets, axis=1).argmax()]
    return bool(np.linalg.norm(np.cross(offsets, longest), axis=1).max() <= ON_ONE_LINE_MM * np.linalg.norm(longest))


def _by_orientation(series: Series) -> list[Series]:
    """Scanners file reformats and reference images under the series that they were made from."""
    stacks: list[Series] = []
    for header in series:
        for stack in stacks:
            if same_orientation(stack[0].frames[0], header.frames[0]):
                stack.append(header)
                break
        else:
            stacks.append([header])
    return stacks


def _positions(series: Series) -> set[tuple[float, ...]]:
    return {tuple(round(mm, 1) for mm in frame.position) for header in series for frame in header.frames}


def _folder(series: Series) -> Path:
    return Path(os.path.commonpath(list({header.file.parent for header in series})) or ".")


def _broken_files(headers: dict[Path, Header | None], slices: set[Path]) -> list[Path]:
    """Damaged DICOM, and files too short to tell that are named like the slices beside them."""

    def pattern(file: Path) -> tuple[Path, str]:
        return file.parent, re.sub(r"\d+", "0", file.name)

    patterns = set(map(pattern, slices))
    return [
        file
        for file, header in headers.items()
        if (header.is_damaged if header else pattern(file) in patterns and _is_stub(file))
    ]


def _is_stub(file: Path) -> bool:
    return not (os.access(file, os.R_OK) and file.stat().st_size >= 132)


def _names(neighbours: list[Series], root: Path) -> list[tuple[str, Path]]:
    folder = _folder(neighbours[0])
    if len(neighbours) == 1:
        return [(case_name(folder, root), folder)]
    if all(len(scan) == 1 for scan in neighbours):
        return [(case_name(scan[0].file, root), scan[0].file) for scan in neighbours]
    numbers = [scan[0].series_number for scan in neighbours]
    seen: Counter[int | None] = Counter()
    names = []
    for number in numbers:
        seen[number] += 1
        is_unique = number is not None and numbers.count(number) == 1
        suffix = f"{number}" if is_unique else f"{number or 0}-{seen[number]}"
        names.append((f"{case_name(folder, root)}_series-{suffix}", folder))
    return names


def _lacks_geometry(header: Header) -> bool:
    return not (header.frames or header.is_picture)


def _no_geometry(file: Path) -> str:
    return f"{file} lacks its position, orientation or pixel spacing. Export the series again with those kept."


def _refused(headers: list[Header], root: Path) -> Source:
    folder = headers[0].file.parent
    if broken := [header for header in headers if header.is_damaged]:
        problem = str(damaged(broken[0].file, "DICOM"))
    elif not any(header.is_ct for header in headers):
        problem = f"{folder} is not CT, so it has no Hounsfield units and no --hu_offset can help. Give a CT angiogram."
    elif causes := [header.unusable for header in headers if header.unusable]:
        problem = f"{folder} {causes[0]}. Give the CT series that it was made from."
    elif unplaced := [header for header in headers if _lacks_geometry(header)]:
        problem = _no_geometry(unplaced[0].file)
    else:
        place = headers[0].file if len(headers) == 1 else folder
        problem = (
            f"{place} holds only 2D images (a slice, scout or screen capture). Give the folder of a whole CT series."
        )
    return Source(case_name(folder, root), folder, tuple(header.file for header in headers), True, problem=problem)
