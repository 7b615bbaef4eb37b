"""``review.json``: what a person decided about a case. People may edit it, so every value is checked."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..io import read_json, write_json
from ..io.digests import opaque_key
from ..io.points import LESION_KINDS, Point, point
from ..lesions.pieces import REACH_MM
from ..model.migrations import require_format
from ..rules import RANGE, Rule, one_of, optional, suggestion

REVIEW = "review.json"
FORMAT_VERSION = 1
ACCEPTED, EXCLUDED = VERDICTS = ("accepted", "excluded")
TEXT = optional(Rule("text", lambda value: isinstance(value, str)))
RULES = {"z_range_mm": optional(RANGE), "verdict": optional(one_of(*VERDICTS))}


@dataclass(frozen=True)
class PlacedPoint:
    """A point, with what is needed to tell which of two decisions is the later one."""

    point: Point
    file: str | None = None
    """A hash of the name of the ``--points`` file that gave it."""
    placed_on: str | None = None
    """A hash of the corrected mask that it was placed on, or "" if there was none. None until it is first applied."""


@dataclass(frozen=True)
class Review:
    points: tuple[PlacedPoint, ...] = ()
    z_range_mm: Sequence[float] | None = None
    verdict: str | None = None
    reviewer: str | None = None
    note: str | None = None
    verdict_of: str | None = None
    """A hash of the mask that the verdict is about. None until it is first applied."""

    def __post_init__(self) -> None:
        for field in fields(self)[1:]:
            RULES.get(field.name, TEXT).check(field.name, getattr(self, field.name))
        object.__setattr__(self, "z_range_mm", self.z_range_mm and [float(z) for z in self.z_range_mm])

    def with_points(self, points: Sequence[Point], file: str | None = None) -> "Review":
        """A new point replaces one at its place, a landmark of its kind, and what the same ``file`` gave before."""
        known = [old.point for old in self.points]

        def is_replaced(old: PlacedPoint) -> bool:
            if old.point in points:
                return False
            if file and old.file == file:
                return True
            if old.point.kind in LESION_KINDS:
                return any(math.dist(old.point.ras_mm, new.ras_mm) <= REACH_MM for new in points)
            return any(new.kind == old.point.kind for new in points)

        added = [PlacedPoint(new, file) for new in dict.fromkeys(points) if new not in known]
        return replace(self, points=(*(old for old in self.points if not (points and is_replaced(old))), *added))

    def with_flags(self, points: Sequence[Point], file: Path | str | None, z_range_mm: Any) -> "Review":
        """With what ``--points`` and ``--z_range_mm`` give. A flag that is left out changes nothing."""
        review = self.with_points(points, opaque_key(Path(file).name)) if file else self
        return replace(review, z_range_mm=z_range_mm or self.z_range_mm)

    def without_points(self, points: Collection[Point]) -> "Review":
        return replace(self, points=tuple(old for old in self.points if old.point not in points))

    def with_points_placed_on(self, correction: str) -> "Review":
        """Ties each new point to the present correction."""
        points = (replace(one, placed_on=correction) if one.placed_on is None else one for one in self.points)
        return replace(self, points=tuple(points))

    def with_verdict_of(self, mask: str | None) -> "Review":
        """Ties a new verdict to the present mask."""
        return replace(self, verdict_of=self.verdict and (self.verdict_of or mask))

    def stated(self, mask: str | None) -> dict[str, str | None]:
        """What the results of this mask say of the review. The verdict about another mask has lapsed."""
        verdict = self.verdict if self.verdict_of in (None, mask) else None
        return {"verdict": verdict, "reviewer": verdict and self.reviewer, "review_note": self.note}

    def as_json(self) -> dict[str, Any]:
        points = [{**vars(one.point), "file": one.file, "placed_on": one.placed_on} for one in self.points]
        return {"format_version": FORMAT_VERSION, **vars(self), "points": points}

    def write(self, path: Path) -> None:
        write_json(path, self.as_json())

    @classmethod
    def read(cls, path: Path, point_kinds: Collection[str]) -> "Review":
        content = read_json(path)
        try:
            require_format(content.pop("format_version", FORMAT_VERSION), FORMAT_VERSION)
            names = [field.name for field in fields(cls)]
            if unknown := sorted(content.keys() - set(names)):
                raise UserError(f"it has an entry {unknown[0]!r}. {suggestion(unknown[0], names)}")
            points = tuple(
                PlacedPoint(point(one["kind"], one["ras_mm"], point_kinds, "it"), one.get("file"), one.get("placed_on"))
                for one in content.pop("points", None) or ()
            )
            return cls(points, **content)
        except UserError as error:
            raise UserError(f"{path} cannot be used: {error}") from error
        except (AttributeError, KeyError, TypeError) as error:
            raise UserError(f"{path} is not a review. Each of its points needs a kind and ras_mm.") from error
