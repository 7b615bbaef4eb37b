"""Data-set layouts: which files under a root are scans, which are labels, and how they pair."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from ...errors import UserError
from ..dicom.headers import may_be_dicom
from ..labels.file_names import structure_in
from ..source import Source, case_name, has_suffix
from .case_lists import LIST_SUFFIXES, Row, listed_cases, listed_images, not_a_list, read_rows
from .cases import LabelledCase, Split, paired
from .discovery import name_clashes, scans_under, several_scans, why_no_scan
from .label_files import LABEL_FORMATS, LABEL_SUFFIXES, are_cases, is_scan, masks_under, not_read
from .patients import split_leaks, with_patients
from .references import scans_of
from .tree import existing, list_tree

# Arrays and meshes, which may be labels or may be anything else.
ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".tif", ".tiff", ".vtk", ".vtp", ".obj", ".ply")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FolderPair:
    images: Path
    labels: Path
    split: Split | None = None
    all_labelled: bool = True

    def masks(self) -> list[Source]:
        if not self.labels.is_dir():
            return []
        # The names of files and folders are enough here, and spare reading every DICOM header.
        paths = {path for file in list_tree(self.images, [self.labels])[0] for path in (file, file.parent)}
        return masks_under(self.labels, of_cases=True, scans={case_name(one, self.images).casefold() for one in paths})


def find_scans(root: Path, *, exclude: Sequence[Path] = ()) -> list[Source]:
    """Every scan in a file, a DICOM folder or a tree, by name. Of a labelled data set, only the images."""
    root = existing(root)
    if pairs := _folder_pairs(root):
        sources = [scan for pair in pairs for scans in _images(pair, pair.masks(), exclude).values() for scan in scans]
    elif listing := _case_list(root):
        file, rows = listing
        sources = listed_images(file, [row for row in rows if row.image])
        sources += _unlisted_scans(file, rows, sources, exclude) if root.is_dir() else []
    else:
        sources = scans_under(root, exclude=exclude)
    if not sources:
        raise UserError(why_no_scan(root))
    return _checked(sources)


def find_masks(root: Path, scans: Sequence[Source] = ()) -> list[Source]:
    """Every mask in a file or a tree, by name. Of a labelled data set, only the labels.

    A file that is named after one of ``scans`` is that case's mask, even if its name is also a structure's.
    """
    root = existing(root)
    if pairs := [pair for pair in _folder_pairs(root) if pair.labels.is_dir()]:
        sources = [mask for pair in pairs for mask in pair.masks()]
    elif listing := _case_list(root):
        file, rows = listing
        cases, problems = listed_cases(file, [row for row in rows if row.label])
        if problems:
            raise UserError("\n".join(problems))
        sources = [case.label for case in cases]
    else:
        sources = _loose_masks(root, scans)
    if not sources:
        raise UserError(f"{root} holds no masks. Give {LABEL_FORMATS}, or a folder of them.")
    return _checked(sources)


def _loose_masks(root: Path, scans: Sequence[Source]) -> list[Source]:
    # A folder of scans may hold structures too, and those name no case.
    real = [scan for scan in scans if scan.is_dicom or not structure_in(Path(scan.name).name) or is_scan(scan.path)]
    masks = masks_under(root, scans={scan.name.casefold() for scan in real})
    at_top = next((mask for mask in masks if mask.path == root and len(mask.structures) > 1), None)
    if at_top and not scans and are_cases(at_top) and not scans_beside(masks, root):
        masks = masks_under(root, of_cases=True)
    files = [] if masks else list_tree(root, ())[0] if root.is_dir() else [root]
    if unread := [file for file in files if has_suffix(file, ARRAY_SUFFIXES)]:
        raise UserError(not_read(unread[0]))
    return masks


def has_layout(root: Path) -> bool:
    """Whether it has folders of images and labels, or a list of cases."""
    return bool(_folder_pairs(root) or _case_list(root))


def find_labelled(root: Path) -> tuple[list[LabelledCase], list[str]]:
    """The cases of a data set, by name, and every problem with its layout. No voxels are read."""
    try:
        root = existing(root)
        pairs = [pair for pair in _folder_pairs(root) if pair.all_labelled or pair.labels.is_dir()]
        listing = _case_list(root)
    except UserError as error:
        return [], [str(error)]
    # A dataset.json that only repeats the folders is often out of date, so it must add something to be used.
    if listing and (not pairs or any(row.patient or row.split for row in listing[1])):
        cases, problems = listed_cases(*listing)
    else:
        cases, problems = _folder_cases(pairs) if pairs else _mingled_cases(root)
    cases = with_patients(cases)
    problems += name_clashes([case.image for case in cases]) + _shared_labels(cases) + split_leaks(cases)
    if not cases and not problems:
        problems.append(
            f"{root} holds no labelled scans. Give imagesTr/ and labelsTr/ (or images/ and labels/) with matching "
            "names, or a CSV UTF-8 file with the columns image and label."
        )
    return sorted(cases, key=lambda case: case.name), problems


def _unlisted_scans(file: Path, rows: list[Row], listed: list[Source], exclude: Sequence[Path]) -> list[Source]:
    """A folder's list often names only the scans that are labelled so far."""
    labels = [case.label for case in listed_cases(file, [row for row in rows if row.label])[0]]
    label_folders = {label.path.parent for label in labels} - {up for scan in listed for up in scan.path.parents}
    known = {path.resolve() for source in (*listed, *labels) for path in source.files}
    found = scans_under(file.parent, exclude=[*exclude, *label_folders])
    return [scan for scan in found if not any(path.resolve() in known for path in scan.files)]


def _checked(sources: list[Source]) -> list[Source]:
    if problems := name_clashes(sources):
        raise UserError("\n".join(problems))
    return sorted(sources, key=lambda source: source.name)


def _folder_pairs(root: Path) -> list[FolderPair]:
    try:
        folders = {entry.name.lower(): entry for entry in root.iterdir() if entry.is_dir()}
    except OSError:  # a file, or a folder that the search for scans will report
        return []
    pairs = []
    if "imagestr" in folders:
        pairs.append(FolderPair(folders["imagestr"], folders.get("labelstr", root / "labelsTr")))
    elif "labels" in folders and (folders["labels"] / "final").is_dir():  # MONAI Label, where labelling goes on
        pairs.append(FolderPair(folders.get("images", root), folders["labels"] / "final", all_labelled=False))
    elif "labels" in folders and "images" in folders:
        pairs.append(FolderPair(folders["images"], folders["labels"]))
    if "imagests" in folders:
        labels = folders.get("labelsts", root / "labelsTs")
        pairs.append(FolderPair(folders["imagests"], labels, "test", all_labelled=labels.is_dir()))
    return pairs


def _case_list(root: Path) -> tuple[Path, list[Row]] | None:
    """The list that ``root`` is, or the one at its top. A CSV outranks a JSON file, which tools leave behind."""
    if not root.is_dir():
        if not has_suffix(root, LIST_SUFFIXES):
            return None
        if (rows := read_rows(root)) is None:
            raise UserError(not_a_list(root))
        return root, rows
    files = [file for file in sorted(root.glob("[!.]*")) if has_suffix(file, LIST_SUFFIXES) and file.is_file()]
    # A table of findings may have the same columns, with "yes" or 1 for a label.
    lists = [(file, rows) for file in files if (rows := read_rows(file)) and any(_is_path(file, r.label) for r in rows)]
    lists = [(file, rows) for file, rows in lists if not has_suffix(file, (".json",))] or lists
    if len(lists) > 1:
        names = ", ".join(file.name for file, _ in lists)
        raise UserError(f"{root} holds several lists of cases: {names}. Give the one to use in place of the folder.")
    return lists[0] if lists else None


def _is_path(listing: Path, cell: str) -> bool:
    return bool(
        Path(cell).suffix or re.search(r"\w[/\\]\w\w", cell) or (cell and os.path.lexists(listing.parent / cell))
    )


def _images(pair: FolderPair, masks: Sequence[Source], exclude: Sequence[Path] = ()) -> dict[str, list[Source]]:
    """The scans by their label's name in lower case. A DICOM series may lie deep in its case's folder."""
    labelled = {mask.name.casefold(): mask.name for mask in masks}
    all_labels = pair.labels.parent if pair.labels.name == "final" else pair.labels
    scans = scans_under(pair.images, exclude=[*exclude, all_labels])
    referred = {scan: mask.name.casefold() for mask, scan in scans_of(masks, scans).items() if mask.uids}
    by_name, groups = labelled.keys() - referred.values(), defaultdict(list)
    for scan in scans:
        if scan in referred:
            groups[referred[scan]].append(scan)
            continue
        if scan.path == pair.images and len(scan.files) == 1:  # a lone multi-frame file, named after the folder
            scan = replace(scan, name=case_name(scan.files[0], pair.images))
        folders = [
            folder for folder in (scan.path, *scan.path.parents) if scan.is_dicom and pair.images in folder.parents
        ]
        names = [name.casefold() for name in (scan.name, *(case_name(folder, pair.images) for folder in folders))]
        groups[next((name for name in names if name in by_name), names[0])].append(scan)
    return {
        name: [replace(own[0], name=labelled[name])] if name in by_name and len(own) == 1 else own
        for name, own in groups.items()
    }


def _folder_cases(pairs: list[FolderPair]) -> tuple[list[LabelledCase], list[str]]:
    cases, problems = [], []
    for pair in pairs:
        if not pair.labels.is_dir():
            problems.append(f"{pair.labels} does not exist. Put each scan's label there, under the scan's name.")
            continue
        masks = pair.masks()
        images = _images(pair, masks)
        problems += name_clashes(masks)
        unused = {mask.name.casefold(): mask for mask in masks}
        unnamed = [scans[0] for name, scans in images.items() if name not in unused]
        others = scans_of([mask for name, mask in unused.items() if name not in images], unnamed)
        referred = {scan.path for mask, scan in scans_of(masks, [*chain(*images.values())]).items() if scan.is_dicom}
        for name, scans in images.items():
            own = [mask for mask, scan in others.items() if scan == scans[0]]
            label = unused.pop(own[0].name.casefold() if len(own) == 1 else name, None)
            if label is None:
                # A label for one series in a folder says that the study's others are not meant.
                is_meant = pair.all_labelled and scans[0].path not in referred
                problems += [_no_label(scans[0], pair.labels)] * is_meant
            elif len(scans) > 1:
                problems += name_clashes(scans) or [several_scans(pair.images / label.name, scans)]
            else:
                cases.append(paired(scans[0], label, split=pair.split))
        problems += [_no_scan(mask, pair.images) for mask in unused.values()]
    return cases, problems


def _mingled_cases(root: Path) -> tuple[list[LabelledCase], list[str]]:
    """Labels that lie among their scans, as an archive exports them, or in a folder for each case."""
    masks = [mask for mask in masks_under(root) if mask.structures or not is_scan(mask.path)] if root.is_dir() else []
    scans = scans_beside(masks, root) if masks else []
    found = scans_of(masks, scans)
    if not found:
        return [], []
    labels = defaultdict(list)
    for mask, scan in found.items():
        labels[scan].append(mask)
    problems = [_no_scan(mask, root) for mask in masks if mask not in found]
    problems += [
        f"{scan.path} has several labels: {' and '.join(str(mask.path) for mask in own)}. Keep one of them."
        for scan, own in labels.items()
        if len(own) > 1
    ]
    # A study has many series, of which a label names one. A patient with none is worth a word.
    patients = {scan.patient for scan in labels} - {None}
    for scan in (scan for scan in scans if scan not in labels and scan.patient not in patients):
        logger.warning("%s has no label, and is left out.", scan.path)
    return [paired(scan, own[0]) for scan, own in labels.items() if len(own) == 1], problems


def scans_beside(masks: Sequence[Source], root: Path) -> list[Source]:
    taken = {file for mask in masks if not mask.members for file in mask.files}
    return [scan for scan in scans_under(root) if taken.isdisjoint(scan.files)]


def _no_label(scan: Source, labels: Path) -> str:
    folder = labels / scan.name
    files = list_tree(folder, ())[0] if folder.is_dir() else []
    if files and not any(has_suffix(file, LABEL_SUFFIXES) or may_be_dicom(file) for file in files):
        return not_read(files[0])  # such as a picture of each slice
    return f"{scan.path} has no label. Add {folder}.nii.gz, or remove the scan."


def _no_scan(mask: Source, images: Path) -> str:
    if mask.problem:
        return mask.problem
    if mask.uids:
        return f"{mask.path} refers to no single series in {images} that lacks a label. Add it, or remove the label."
    return f"{mask.path} has no scan of that name in {images}. Add the scan, or rename or remove the label."


def _shared_labels(cases: list[LabelledCase]) -> list[str]:
    users = defaultdict(set)
    for case in cases:
        users[case.label.path].add(case.name)
    return [
        f"{label} is the label of {' and '.join(sorted(names))}. Give each scan its own label."
        for label, names in users.items()
        if len(names) > 1
    ]
