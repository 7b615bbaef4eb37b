"""Everything that is known about one measured case."""

from dataclasses import dataclass
from typing import Any

from ..io.volume import Volume
from ..morphometry import Morphometry

FORMAT_VERSION = 1
AORTA_BUNDLE = "aaa_cacunet"
TITLES = {AORTA_BUNDLE: "Abdominal aorta", "uia_mtmu": "Intracranial aneurysms"}


@dataclass(frozen=True, eq=False)
class CaseResult:
    """``scan`` is in HU on the mask's grid, and ``finding`` is one line such as "2 aneurysms".

    ``warnings`` is complete, the morphometry's included. ``model`` holds the rows that say which model made the mask,
    and is None for another tool's.
    """

    name: str
    bundle: str
    mask: Volume
    scan: Volume | None
    morphometry: Morphometry
    finding: str
    warnings: list[str]
    model: dict[str, str] | None

    def as_json(self) -> dict[str, Any]:
        """The content of ``measurements.json``."""
        return {
            "format_version": FORMAT_VERSION,
            "case": self.name,
            "bundle": self.bundle,
            "finding": self.finding,
            "warnings": self.warnings,
            "model": self.model,
            **self.morphometry.values,
        }
