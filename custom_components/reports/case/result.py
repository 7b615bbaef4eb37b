"""Everything that is known about one measured case."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...errors import Notice
from ...io.volume import Volume
from ...morphometry import Morphometry
from .score import ReviewScore, review_score_of

FORMAT_VERSION = 3  # earlier versions lack some keys, and are otherwise read as they are
VERDICT_KEYS = ("verdict", "reviewer", "review_note")  # verdict.py fills them in
AUTOMATIC, POINTED, CORRECTED, GIVEN = "automatic", "pointed", "corrected", "given"


@dataclass(frozen=True, eq=False)
class CaseResult:
    """``scan`` is in HU on the mask's grid, and ``finding`` is one line such as "2 aneurysms".

    ``warnings`` is complete, the morphometry's included. ``model`` holds the rows that say which model made the mask,
    and is None for another tool's.
    """

    name: str
    bundle: str
    title: str
    mask: Volume
    scan: Volume | None
    morphometry: Morphometry
    surface_labels: dict[str, int]  # the surfaces to show, each with the label whose colour it takes
    finding: str
    warnings: list[Notice]
    model: dict[str, str] | None
    mask_source: str = AUTOMATIC

    @cached_property
    def review_score(self) -> ReviewScore:
        return review_score_of(self.morphometry, self.warnings)

    def as_json(self) -> dict[str, Any]:
        """The content of ``measurements.json``."""
        return {
            "format_version": FORMAT_VERSION,
            "case": self.name,
            "bundle": self.bundle,
            "finding": self.finding,
            "warnings": self.warnings,
            "warning_codes": [warning.code for warning in self.warnings],
            "notes": self.morphometry.notes,
            "note_codes": [note.code for note in self.morphometry.notes],
            **self.review_score.as_json(),
            "model": self.model,
            "mask_source": self.mask_source,
            **dict.fromkeys(VERDICT_KEYS),
            **self.morphometry.values,
        }
