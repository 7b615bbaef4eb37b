"""Sorts a tree's DICOM files into scans. Series are never merged, and none is left out in silence."""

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
from .headers import Frame, Header
from .passes import passes_of
from .reformats import is_reformat_of
from .spectral import MATERIAL_MAP, spectral_notice
from .stack import same_orientation

ON_ONE_LINE_MM = 1.0
Series = list[Header]
Item = TypeVar("Item")

logger = logging.getLogger(__name__)


def dicom_sources(
    headers: dict[Path, Header | None], root: Path, *, as_scans: bool = False, shown_as: Path | None = None
) -> list[Source]:
    """A source for each CT series among these files, and one that will be refused for each folder of other images.

    Args:
        as_scans: leave out material maps, and reformats whose source is here. A mask's series may look like either.
        shown_as: the place that the log names, for files that lie in a temporary folder.
    """
    images = [header for header in headers.values() if header and not (header.is_damaged or header.label_kind)]
    stacks = _stacks([header for header in images if header.is_ct and header.frames and not header.unusable])
    stacks = [stack for stack in stacks if len(_positions(stack)) > 1]
    skipped = _skipped(stacks, headers) if as_scans else {}
    scans = [stack for stack in stacks if stack[0].file not in skipped]
    used = {header.file for scan in scans for header in scan}
    broken = _broken_files(headers, used)
    unused = [replace(h, unusable=skipped.get(h.file, h.unusable)) for h in images if h.file not in used]
    skipped_uids = {
        (own[0].patient, own[0].study): frozenset[str]().union(*(header.uids for header in own))
        for own in _grouped((h for h in unused if h.file in skipped), lambda header: (header.patient, header.study))
    }

    sources = []
    # Skipped series count in the naming, so that a case keeps its name when a label brings one of them back.
    for neighbours in _grouped(stacks, _folder):
        for scan, (name, path) in zip(neighbours, _names(neighbours, root), strict=True):
            if scan[0].file in skipped:
                continue
            folders = {header.file.parent for header in scan} if len(scan) > 1 else set()
            faults = [str(damaged(file, "DICOM")) for file in broken if file.parent in folders]
            faults += [_no_geometry(h.file) for h in unused if h.series == scan[0].series and _lacks_geometry(h)]
            beside = skipped_uids.get((scan[0].patient, scan[0].study), frozenset())
            for suffix, own in passes_of([frame for header in scan for frame in header.frames]).items():
                source = _source(name + suffix, path, scan, own)
                sources.append(replace(source, problem=next(iter(faults), None), skipped_uids=beside))
    failed = _failed_exports(scans, unused, broken, root)
    refused = {file for source in failed for file in source.files}
    left_out = [header for header in unused if header.unusable and header.file not in refused]
    for folder, number, cause in dict.fromkeys((h.file.parent, h.series_number, h.unusable) for h in left_out):
        series = "a series" if number is None else f"series {number}"
        logger.warning("Skipped %s in %s: it %s.", series, shown_as or folder, cause)
    return sources + failed


def _skipped(stacks: list[Series], headers: dict[Path, Header | None]) -> dict[Path, str]:
    """The files of the series that are not read, each with the cause. A reformat that has a label is read."""
    labelled = {uid for header in headers.values() if header and header.label_kind for uid in header.refers_to}
    causes: dict[Path, str] = {}
    for study in _grouped(stacks, lambda stack: (stack[0].patient, stack[0].study or _folder(stack))):
        for stack in study:
            has_label = any(header.uids & labelled for header in stack)
            if stack[0].spectral == MATERIAL_MAP:
                cause = "is a material map from spectral CT (such as an iodine map), not a CT image"
            elif not has_label and any(is_reformat_of(stack, other) for other in study if other is not stack):
                cause = "is a reformat of a thin axial series, which is read in its place"
            else:
                continue
            causes |= {header.file: cause for header in stack}
    return causes


def _source(name: str, path: Path, series: Series, frames: list[Frame]) -> Source:
    """``frames`` are those of one pass."""
    indices = {own[0].file: tuple(frame.index for frame in own) for own in _grouped(frames, lambda frame: frame.file)}
    headers = [header for header in series if header.file in indices]
    first, is_part = headers[0], len(frames) < sum(len(header.frames) for header in headers)
    return Source(
        name,
        first.file if is_part and len(headers) == 1 else path,
        tuple(header.file for header in headers),
        True,
        first.patient or None,
        uids=frozenset[str]().union(*(header.uids for header in headers)),
        frame=first.frame_of_reference,
        frame_indices=tuple(indices[header.file] for header in headers) if is_part else (),
        warnings=(spectral_notice(first.spectral),) if first.spectral else (),
    )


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
        """Some anonymisers give each slice a series UID of its own. Spectral images of several kinds may share one."""
        is_alone = sizes[header.series] == len(header.frames) == 1
        return (header.traits, header.file.parent) if is_alone else header.series, header.spectral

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
