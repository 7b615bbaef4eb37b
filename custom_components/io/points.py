"""Points that a user has placed: a table, or a folder of 3D Slicer markups."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import UserError
from ..rules import suggestion
from .atomic import read_json
from .layouts.discovery import existing
from .source import case_name
from .tables import read_table

MARKUPS = ".mrk.json"
COLUMNS = ("case", "kind", "r_mm", "a_mm", "s_mm")
TO_RAS = {"LPS": (-1, -1, 1), "RAS": (1, 1, 1)}
ANEURYSM, NOT_ANEURYSM = LESION_KINDS = ("aneurysm", "not_aneurysm")
AORTA = "aorta"
MASK_POINT_KINDS = (*LESION_KINDS, AORTA)  # the other kinds place landmarks
# Slicer labels a new point with its list's name and a number, and these are the names that it gives to lists.
SLICERS_OWN_NAMES = ("", "f", "markupsfiducial", "point list", "pointlist")


@dataclass(frozen=True)
class Point:
    kind: str
    ras_mm: tuple[float, float, float]

    def __str__(self) -> str:
        return f"{self.kind} point at RAS ({', '.join(f'{value + 0.0:.1f}' for value in self.ras_mm)})"


def point(kind: str, coordinates: Sequence[object], kinds: Collection[str], place: str) -> Point:
    """``place`` says where it was given, for the messages."""
    if kind not in kinds:
        raise UserError(f"{place} has a point of the kind {kind!r}, which this bundle lacks. {suggestion(kind, kinds)}")
    try:
        r, a, s = (float(str(value).replace(",", ".").replace("−", "-").lstrip("'")) for value in coordinates)
    except ValueError as error:
        raise UserError(f"{place} needs three numbers for its point, and has {list(coordinates)}.") from error
    if not math.isfinite(r + a + s):
        raise UserError(f"{place} needs three numbers for its point, and has {list(coordinates)}.")
    return Point(kind, (r, a, s))


def read_points(path: Path | str, kinds: Collection[str]) -> dict[str, list[Point]]:
    """Each case's points."""
    path = existing(path)
    if path.is_dir() or path.name.endswith(MARKUPS):
        root, files = (path, sorted(path.rglob(f"*{MARKUPS}"))) if path.is_dir() else (path.parent, [path])
        points = {case_name(Path(str(file)[: -len(MARKUPS)]), root): _markups(file, kinds) for file in files}
    else:
        points, table = {}, read_table(path, COLUMNS)
        for number, row in table.checked_rows(path):
            case, kind, *coordinates = (row[table.column(name)].strip() for name in COLUMNS)
            points.setdefault(case, []).append(point(_kind(kind, kinds), coordinates, kinds, f"{path}, row {number}"))
    if not any(points.values()):
        raise UserError(f"{path} holds no points. Give a CSV of {','.join(COLUMNS)}, or a folder of <case>{MARKUPS}.")
    return points


def points_for(path: Path | str | None, kinds: Collection[str], cases: Sequence[str]) -> dict[str, list[Point]]:
    """Each case's points. A point for no case is refused, as its name is likely mistyped."""
    points = read_points(path, kinds) if path else {}
    if unknown := sorted(points.keys() - set(cases)):
        raise UserError(f"{path} has points for {unknown[0]!r}, which is no case here. {suggestion(unknown[0], cases)}")
    return points


def _kind(label: str, kinds: Collection[str]) -> str:
    return label.casefold().replace(" ", "_").replace("-", "_") or (ANEURYSM if ANEURYSM in kinds else "")


def _markup_kind(label: str, file: Path, kinds: Collection[str]) -> str:
    """Slicer numbers its labels, as in ``aorta-1``. One that it made up, or took from the file's name, says nothing."""
    name, stem = (text.casefold().rstrip("0123456789-_ ") for text in (label, file.name.removesuffix(MARKUPS)))
    is_unlabelled = name in (*SLICERS_OWN_NAMES, stem) and _kind(name, kinds) not in kinds and ANEURYSM in kinds
    return ANEURYSM if is_unlabelled else _kind(name, kinds)


def _markups(file: Path, kinds: Collection[str]) -> list[Point]:
    """Slicer writes LPS unless it says otherwise."""
    try:
        return [
            point(
                _markup_kind(control.get("label", ""), file, kinds),
                [sign * value for sign, value in zip(signs, control["position"], strict=True)],
                kinds,
                str(file),
            )
            for markup in read_json(file)["markups"]
            for signs in [TO_RAS[markup.get("coordinateSystem", "LPS")]]
            for control in markup.get("controlPoints", [])
            if control.get("positionStatus", "defined") == "defined"
        ]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{file} is not a Slicer point list. Save it again from Slicer.") from error
