"""What goes into a comparison of two visits, and what comes out."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np
from trimesh import Trimesh

from ..errors import Notice, UserError
from ..io.volume import Volume

CHECK_VISITS = "Check the table of visits."


@dataclass(frozen=True, eq=False)
class Visit:
    """``values`` is the content of the case's ``measurements.json``. Its surfaces and its scan may be missing."""

    values: dict[str, Any]
    surfaces: dict[str, Trimesh] = field(default_factory=dict)
    scan: Volume | None = None

    @property
    def case(self) -> str:
        return self.values["case"]

    @property
    def is_plain(self) -> bool:
        return "no_contrast" in self.values.get("warning_codes", ())


class Mismatch(UserError):
    """Two visits cannot be compared. ``cause`` is for programs, and the message for people."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class Status(StrEnum):
    COMPARED = "compared"
    NEW = "new"
    VANISHED = "vanished"
    NOT_COMPARED = "not_compared"


@dataclass(frozen=True)
class Size:
    """``lesion`` is the number in that visit's own report."""

    diameter_mm: float | None = None
    volume_mm3: float | None = None
    lesion: int | None = None


@dataclass(frozen=True)
class Change:
    """One target at two visits. ``reason`` says why a size is missing."""

    target: str
    status: Status
    before: Size = Size()
    after: Size = Size()
    scatter_mm: float | None = None
    scatter_mm3: float | None = None
    shared_length_mm: float | None = None
    same_level_from_mm: float | None = None
    equal_area_change_mm: float | None = None
    reason: str | None = None
    warnings: tuple[Notice, ...] = ()

    @property
    def change_mm(self) -> float | None:
        return _difference(self.before.diameter_mm, self.after.diameter_mm)

    @property
    def change_mm3(self) -> float | None:
        return _difference(self.before.volume_mm3, self.after.volume_mm3)

    @property
    def within_scatter(self) -> bool | None:
        return _is_within(self.change_mm, self.scatter_mm)

    @property
    def volume_within_scatter(self) -> bool | None:
        return _is_within(self.change_mm3, self.scatter_mm3)


def _difference(before: float | None, after: float | None) -> float | None:
    return None if before is None or after is None else after - before


def _is_within(change: float | None, scatter: float | None) -> bool | None:
    return None if change is None or scatter is None else bool(abs(change) <= scatter)


@dataclass(frozen=True, eq=False)
class Comparison:
    """``likeness`` is the correlation of the registered scans' details, or None if there were no scans."""

    earlier: Visit
    later: Visit
    pose: np.ndarray
    likeness: float | None
    changes: list[Change]
    warnings: list[Notice]
