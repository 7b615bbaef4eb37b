"""One case's results on disk, and which of the files there are ours to replace."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..io import Source, file_digest, read_json, write_json
from ..io.atomic import PARTIAL_PREFIX
from ..io.digests import bytes_digest, opaque_key

KINDS = ("inference", "measurement", "evaluation")


@dataclass(frozen=True)
class CaseFolder:
    """``outputs`` are the patterns of the files that this kind of run writes.

    Each kind leaves a hidden stamp with the hash of its input and of each file. It has a key once the case is complete.
    """

    path: Path
    kind: str
    outputs: Sequence[str]

    def stamp(self, kind: str | None = None) -> dict[str, Any]:
        path = self._stamp_path(kind)
        return read_json(path) if path.is_file() else {}

    def digests(self) -> dict[str, str]:
        return {path.name: bytes_digest(path).hex() for path in self._files()}

    def is_of_another_input(self, source: Source) -> bool:
        """Two folders may each hold a ct.nii.gz. A file that has only moved, or only changed, is not another."""
        stamp = self.stamp()
        return bool(stamp) and stamp["path"] != _path_key(source) and stamp["content"] != file_digest(source)

    def foreign_files(self) -> list[Path]:
        """The outputs that no run left as they are now, and so may be a person's work."""
        stamps = [stamp for kind in KINDS if (stamp := self.stamp(kind))]
        if any("key" not in stamp for stamp in stamps):  # a killed run, which had checked before it began
            return []
        known = {entry for stamp in stamps for entry in stamp["files"].items()}
        return [self.path / name for name, digest in self.digests().items() if (name, digest) not in known]

    def begin(self, source: Source) -> None:
        write_json(self._stamp_path(), {"path": _path_key(source), "content": file_digest(source)})

    def complete(self, key: str, facts: dict[str, Any]) -> None:
        write_json(self._stamp_path(), self.stamp() | {"key": key, "files": self.digests(), "facts": facts})

    def clear(self, *, spare: Collection[Path] = ()) -> None:
        if self.path.is_dir():
            for path in {self._stamp_path(), *self._files(), *self.path.glob(f"{PARTIAL_PREFIX}*")} - set(spare):
                path.unlink(missing_ok=True)
            if not any(self.path.iterdir()):
                self.path.rmdir()

    def _stamp_path(self, kind: str | None = None) -> Path:
        return self.path / f".{kind or self.kind}.json"

    def _files(self) -> list[Path]:
        return [path for pattern in self.outputs for path in self.path.glob(pattern) if path.is_file()]


def _path_key(source: Source) -> str:
    return opaque_key(str(source.path.resolve()))  # results get shared, and folders are named after patients
