"""Data sets that a CSV or a Decathlon JSON file lists."""

import json
import os
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...errors import UserError
from ..source import Source, absolute, case_name, split_suffix
from ..tables import cell_text, possible_tables
from .cases import SPLIT_WORDS, LabelledCase, paired
from .discovery import source_of
from .label_files import label_of
from .tree import indexed_folder

LIST_SUFFIXES = (".csv", ".tsv", ".json")
MAX_LIST_BYTES = 2**24
_PATH = "s?(file)?(path|name)?"
# In order of preference. cta_img_file, aneurysm_seg_file, id and subset are the Large IA data set's.
COLUMNS = {
    "image": (f"(cta?)?(image|img){_PATH}", f"(scan|volume|cta?){_PATH}"),
    "label": (f"label{_PATH}", f"(aneurysm)?(mask|seg|segmentation|gt|groundtruth){_PATH}"),
    "patient": ("(patient|subject|participant|pat)(id|no|number)?|pid|mrn",),
    "identifier": ("(case)?id",),
    "split": ("(data)?split|subset|partition", "set"),
}
NO_VALUE = re.compile(r"#?n/?a|nan|null|none|unknown|[-?]|#.*[!?]", re.IGNORECASE)
LAYOUT_FOLDER = re.compile(r"^images(Tr|Ts)/")


@dataclass(frozen=True)
class Row:
    place: str  # for messages
    image: str
    label: str
    patient: str = ""
    split: str = ""
    identifier: str = ""  # of a row or of a patient: it counts as a patient only where it repeats


def read_rows(file: Path) -> list[Row] | None:
    """``None`` if the file is not a list of images and labels."""
    try:
        if file.stat().st_size > MAX_LIST_BYTES:
            return None
        text = file.read_text(encoding="utf-8-sig", errors="backslashreplace")
    except OSError as error:
        raise UserError(f"Could not read {file}: {error.strerror}. Check its permissions.") from error
    return _json_rows(file, text) if file.suffix.lower() == ".json" else _csv_rows(file, text)


def not_a_list(file: Path) -> str:
    if file.suffix.lower() == ".json":
        return f'{file} is not a list of cases. Give JSON like {{"training": [{{"image": …, "label": …}}]}}.'
    return (
        f"{file} is not a list of cases. Give a folder, or a table of at most {MAX_LIST_BYTES >> 20} MB saved as "
        "CSV UTF-8, with the columns image and label (and, if you like, patient and split)."
    )


def _columns(titles: list[str]) -> dict[str, list[int]]:
    """For each role, the columns that carry its most preferred title."""
    plain = [re.sub(r"[\W_]", "", title.casefold()) for title in titles]
    columns: dict[str, list[int]] = {}
    for role, patterns in COLUMNS.items():
        for pattern in patterns:
            if found := [index for index, title in enumerate(plain) if re.fullmatch(pattern, title)]:
                columns.setdefault(role, found)
    return columns


def _csv_rows(file: Path, text: str) -> list[Row] | None:
    table = next(
        (table for table in possible_tables(text) if {"image", "label"} <= _columns(table.titles).keys()), None
    )
    if table is None:
        return None
    rows = [_row(f"{file}, row {number}", table.titles, cells) for number, cells in table.checked_rows(file)]
    return [row for row in rows if row.image or row.label or row.split]


def _row(place: str, titles: list[str], cells: list[str]) -> Row:
    values = {"image": "", "label": ""}
    for role, indices in _columns(titles).items():
        found = {unicodedata.normalize("NFC", cells[index]).strip() for index in indices if index < len(cells)} - {""}
        if len(found) > 1:
            raise UserError(f"{place} has {len(found)} different columns for the {role}. Keep one, or rename the rest.")
        values[role] = next(iter(found), "")
    for role in values.keys() - {"image", "label"}:
        values[role] = unicodedata.normalize("NFKC", cell_text(values[role]))  # full-width digits and letters
    if NO_VALUE.fullmatch(values.get("patient", "")):
        values["patient"] = ""
    return Row(place, **values)


def _json_rows(file: Path, text: str) -> list[Row] | None:
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        if not re.search(r"""["']label["']\s*:""", text) or not re.search(r"""["']image["']\s*:""", text):
            return None
        # Python points at what follows a comma that should not be there.
        before = text[: error.pos].rstrip()
        if before.endswith(",") and text[error.pos :].lstrip().startswith(("]", "}")):
            raise UserError(f"{file}, line {len(before.splitlines())}, ends a list with a comma. Remove it.") from error
        raise UserError(f"{file}, line {error.lineno}, is not valid JSON: {error.msg}. Correct it.") from error
    except (ValueError, RecursionError):
        return None
    sections = content if isinstance(content, dict) else {"training": content}
    rows = []
    for section, entries in sections.items():
        if section.lower() not in SPLIT_WORDS or not isinstance(entries, list):
            continue
        for number, entry in enumerate(entries, 1):
            fields = entry if isinstance(entry, dict) else {"image": entry}
            row = _row(f"{file}, {section} entry {number}", list(fields), list(map(_json_cell, fields.values())))
            if row.label or SPLIT_WORDS[section.lower()] != "test":  # the Decathlon's test scans have no labels
                rows.append((row, SPLIT_WORDS[section.lower()]))
    if not any(row.label for row, _ in rows):
        return None
    # With no validation section, "training" only means labelled, and the split is still to be made.
    is_split = any(split == "val" for _, split in rows)
    return [replace(row, split=row.split or (split if is_split or split == "test" else "")) for row, split in rows]


def _json_cell(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:  # MONAI's lists of channels
        value = value[0]
    return "" if value is None else str(value)


def listed_images(file: Path, rows: list[Row]) -> list[Source]:
    """Each row's scan, named by its path under the folder that all of them share."""
    paths = [_located(file, row.image) for row in rows]
    folders = [path.parent for path, row in zip(paths, rows, strict=True) if row.image and os.path.lexists(path)]
    shared = Path(os.path.commonpath(folders or [absolute(file).parent]))
    names = [LAYOUT_FOLDER.sub("", case_name(path, shared if shared in path.parents else path)) for path in paths]
    return [_source(row, "image", path, name) for row, path, name in zip(rows, paths, names, strict=True)]


def listed_cases(file: Path, rows: list[Row]) -> tuple[list[LabelledCase], list[str]]:
    cases, problems = [], []
    uses = Counter(row.identifier for row in rows)
    for row, image in zip(rows, listed_images(file, rows), strict=True):
        label = _source(row, "label", _located(file, row.label), image.name)
        faults = [source.problem for source in (image, label) if source.problem and not source.files]
        split = SPLIT_WORDS.get(row.split.casefold())
        if row.split and not split:
            faults.append(f"{row.place} has the split {row.split!r}. Write train, val or test.")
        problems += faults
        if not faults:
            patient = row.patient or (row.identifier if uses[row.identifier] > 1 else "")
            cases.append(paired(image, label, patient=patient, split=split))
    return cases, problems


def _located(file: Path, cell: str) -> Path:
    path = absolute(file.parent / os.path.expanduser(cell.replace("\\", "/")))  # noqa: PTH111 (never raises)
    stem, suffix = split_suffix(path.name)
    # nnU-Net's first version lists its images without their _0000, and macOS stores accents decomposed.
    spellings = (path, path.parent / f"{stem}_0000{suffix}", Path(unicodedata.normalize("NFD", str(path))))
    return indexed_folder(next(filter(os.path.lexists, spellings), path))


def _source(row: Row, role: str, path: Path, name: str) -> Source:
    cell = row.image if role == "image" else row.label
    if not cell:
        return Source(name, path, (), problem=f"{row.place} has no {role}. Fill it in, or remove the row.")
    try:
        return replace((source_of if role == "image" else label_of)(path), name=name)
    except UserError as error:
        hint = " Save the list as CSV UTF-8 if the name has accents." if re.search(r"\\x[89a-f]", cell) else ""
        return Source(name, path, (), problem=f"{row.place}: {error}{hint}")
