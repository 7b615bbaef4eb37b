"""One case's results on disk, and which of the files there are ours to replace."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path
from typing import Any

from ..errors import Notice, UserError
from ..io import Source, atomic_path, read_json
from ..io.atomic import PARTIAL_PREFIX, writing
from ..io.digests import bytes_digest, joint_digest, opaque_key
from ..io.source import RESULT_MASK
from ..reports.case import MEASUREMENTS
from ..tasks.base import NO_CONTRAST
from .stamps import Stamp

INFERENCE, MEASUREMENT, EVALUATION = KINDS = ("inference", "measurement", "evaluation")
EARLIER = ".earlier"
WORTH_KEEPING = (RESULT_MASK, MEASUREMENTS)  # the rest can be made again from these


@dataclass(frozen=True)
class CaseFolder:
    root: Path
    name: str

    @property
    def path(self) -> Path:
        return self.root / self.name

    def stamp(self, kind: str) -> Stamp | None:
        return Stamp.read(path) if (path := self._stamp_path(kind)).is_file() else None

    def stamps(self) -> dict[str, Stamp]:
        return {kind: stamp for kind in KINDS if (stamp := self.stamp(kind))}

    def bundle(self) -> str | None:
        if stated := next((stamp.bundle for stamp in self.stamps().values() if stamp.bundle), None):
            return stated
        try:
            return read_json(self.path / MEASUREMENTS)["bundle"]  # version 1 of the stamps did not say
        except (UserError, KeyError, TypeError):
            return None

    def digests(self, patterns: Sequence[str]) -> dict[str, str]:
        return _digests(self.path, patterns)

    def foreign_files(self, patterns: Sequence[str]) -> list[str]:
        """Those that no run left as they are now, and so may be a person's work."""
        stamps = [one for stamp in self.stamps().values() for one in stamp.with_earlier()]
        known = {entry for stamp in stamps for entry in stamp.files.items()}
        return [name for name, digest in self.digests(patterns).items() if (name, digest) not in known]

    def has_measures_of_another_mask(self) -> bool:
        """Whether ``measurements.json`` is that of a corrected or another tool's mask, and not of the model's."""
        measured, inferred = self.stamp(MEASUREMENT), self.stamp(INFERENCE)
        masks = [stamp.files.get(RESULT_MASK, "") for stamp in (inferred.with_earlier() if inferred else ())]
        is_models = measured is None or measured.content in {joint_digest([bytes.fromhex(mask)]) for mask in masks}
        return not is_models and (self.path / MEASUREMENTS).exists()

    def commit(self, kind: str, staged: Path, stamp: Stamp, patterns: Sequence[str]) -> None:
        """Put the files in ``staged`` in place of those that match ``patterns``. A kill at any moment loses nothing."""
        old, present, new = self.stamp(kind), self.digests(patterns), _digests(staged, patterns)
        present |= dict(old.files.items() & self.digests(list(old.files)).items()) if old else {}  # another bundle's
        # The same result may have been asked for with fewer files this time.
        still_true = old.files.items() & present.items() if old and old.key == stamp.key else set()
        stamp = replace(stamp, files=dict(still_true) | new)
        self._archive([name for name in WORTH_KEEPING if present.get(name) not in (None, stamp.files.get(name))])
        earlier = [replace(one, earlier=[]) for one in (old.with_earlier() if old else ())]
        replace(stamp, key=None, earlier=earlier).write(self._stamp_path(kind))
        with writing(self.path):
            for name in present.keys() - stamp.files.keys():
                (self.path / name).unlink()
            for name in new:
                (staged / name).replace(self.path / name)
            if kind == INFERENCE:
                self._stamp_path(MEASUREMENT).unlink(missing_ok=True)
        stamp.write(self._stamp_path(kind))

    def retire(self, kind: str, patterns: Sequence[str]) -> None:
        """Take away a result whose input has changed, so that it does not pass for current."""
        ours = self.digests(patterns).keys() - set(self.foreign_files(patterns))
        self._archive([name for name in WORTH_KEEPING if name in ours])
        kinds = (kind, MEASUREMENT) if kind == INFERENCE else (kind,)
        with writing(self.path):
            for path in (
                *(self.path / name for name in ours),
                *map(self._stamp_path, kinds),
                *self.path.glob(f"{PARTIAL_PREFIX}*"),
            ):
                path.unlink(missing_ok=True)
            if not any(self.path.iterdir()):
                self.path.rmdir()

    def _archive(self, names: Sequence[str]) -> None:
        """In a zip, where neither a person nor a run takes it for a result."""
        if names:
            targets = (self.root / EARLIER / self.name / f"{number}.zip" for number in count(1))
            with (
                atomic_path(next(path for path in targets if not path.exists())) as partial,
                zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
            ):
                for name in names:
                    archive.write(self.path / name, name)

    def _stamp_path(self, kind: str) -> Path:
        return self.path / stamp_name(kind)


def stamp_name(kind: str) -> str:
    return f".{kind}.json"


def _digests(folder: Path, patterns: Sequence[str]) -> dict[str, str]:
    files = sorted(path for path in folder.iterdir() if path.is_file()) if folder.is_dir() else []
    return {path.name: bytes_digest(path).hex() for path in files if any(fnmatchcase(path.name, p) for p in patterns)}


def path_key(path: Path) -> str:
    return opaque_key(str(path.resolve()))  # results get shared, and folders are named after patients


@dataclass(frozen=True)
class Origin:
    """Where a mask came from. ``stamp`` is that of the inference which wrote it, unless someone has edited it since."""

    stamp: Stamp | None
    warnings: list[Notice]

    def fact(self, name: str) -> Any:
        return self.stamp.facts.get(name) if self.stamp else None

    def as_json(self) -> dict[str, Any]:
        return {
            "model": self.fact("model"),
            "inference_seconds": self.fact("inference_seconds"),
            "warnings": self.warnings,
        }


def origin_of(mask: Source) -> Origin:
    stamp = CaseFolder(mask.path.parent, "").stamp(INFERENCE) if mask.path.name == RESULT_MASK else None
    if stamp is None:
        return Origin(None, [])
    digest = bytes_digest(mask.path).hex()
    if maker := next((one for one in stamp.with_earlier() if one.files.get(RESULT_MASK) == digest), None):
        return Origin(maker, maker.lasting_warnings)
    return Origin(None, [warning for warning in stamp.lasting_warnings if warning.code == NO_CONTRAST])
