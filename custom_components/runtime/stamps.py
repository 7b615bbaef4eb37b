"""The hidden record that each kind of run leaves in a case's folder: what it read, and each file that it wrote."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..errors import Fault, Notice, UserError
from ..io import read_json, write_json
from ..model.migrations import require_format

FORMAT_VERSION = 2
# Version 1 had no codes, so its warnings are known by how they start.
LASTING_IN_VERSION_1 = {
    "The model was trained on simulated": "simulation_only",
    "The scan shows no arterial": "no_contrast",
    "The clean-up removed": "cleanup_removed",
}


@dataclass(frozen=True)
class Stamp:
    """``key`` hashes all that the result depends on, and is None while its files are being moved into place.

    Until then ``earlier`` holds the stamps whose files may still be there, so that every file of ours is known by its
    hash at every moment, and any other is a person's.
    """

    path: str
    content: str
    bundle: str | None = None
    key: str | None = None
    files: dict[str, str] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    earlier: list["Stamp"] = field(default_factory=list)

    def with_earlier(self) -> list["Stamp"]:
        return [self, *self.earlier]

    @property
    def lasting_warnings(self) -> list[Notice]:
        """Those that no mask alone can show."""
        return [Notice(*pair) for pair in self.facts.get("lasting_warnings", ())]

    def write(self, path: Path) -> None:
        write_json(path, {"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def read(cls, path: Path) -> "Stamp":
        content = read_json(path)
        try:
            require_format(version := content.pop("format_version", 1), FORMAT_VERSION)
            if version == 1 and "facts" in content:
                texts = content["facts"].get("warnings", ())
                known = LASTING_IN_VERSION_1.items()
                content["facts"]["lasting_warnings"] = [
                    [c, t] for t in texts for start, c in known if t.startswith(start)
                ]
            return cls(**content | {"earlier": [cls(**one) for one in content.get("earlier", ())]})
        except (AttributeError, TypeError, UserError) as error:
            raise UserError(f"{path} cannot be used: {error}", Fault.PROTECTED) from error
