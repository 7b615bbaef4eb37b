"""The data sets that the configs name. They read nothing until a run asks, so a config builds with no data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import Fault, UserError
from ..io import (
    LabelledCase,
    Scan,
    Source,
    Volume,
    file_digest,
    find_labelled,
    find_scans,
    labelled_case,
    parse_label_map,
    read_mask,
    read_scan,
    source_of,
)
from ..io.digests import digest_of
from ..io.labels.monai_label import submitted_names
from ..tasks import Task


def required_path(value: Path | str | None, flag: str, what: str) -> Path:
    if not value:
        raise UserError(f"Name {what} with --{flag}.", Fault.SETTING)
    return Path(value)


class Inputs:
    """Where a run's files are and how to read them.

    Args:
        data: ``{"image": path, "label": path}`` items as MONAI Label gives, or cases, in place of a folder.
    """

    def __init__(
        self,
        task: Task,
        dataset_dir: Path | str | None = None,
        *,
        data: Sequence[Mapping[str, Any] | LabelledCase] | None = None,
        hu_offset: float = 0,
        label_map: Any = None,
        map_flag: str = "--label_map",
    ) -> None:
        self.task = task
        self.dataset_dir = dataset_dir
        self.data = data
        self.hu_offset = hu_offset
        self.label_map = parse_label_map(label_map)
        self.map_flag = map_flag

    @property
    def root(self) -> Path:
        return required_path(self.dataset_dir, "dataset_dir", "the data")

    @property
    def is_given(self) -> bool:
        return self.data is not None or bool(self.dataset_dir)

    def labelled(self) -> tuple[list[LabelledCase], list[str]]:
        """The cases, and every problem with their layout."""
        if self.data is None:
            return find_labelled(self.root)
        return [
            item if isinstance(item, LabelledCase) else labelled_case(item["image"], item["label"])
            for item in self.data
        ], []

    def scans(self, exclude: Path) -> list[Source]:
        if self.data is None:
            return find_scans(self.root, exclude=[exclude])
        return [item.image if isinstance(item, LabelledCase) else source_of(item["image"]) for item in self.data]

    def scan(self, source: Source) -> Scan:
        return read_scan(source, hu_offset=self.hu_offset)

    def mask(self, source: Source, like: Volume | None = None) -> Volume:
        return read_mask(source, labels=self.task.labels, label_map=self.label_map, like=like, map_flag=self.map_flag)

    def label(self, source: Source, like: Volume) -> Volume:
        """A mask to learn from or to score against."""
        label = self.mask(source, like)
        if problem := self.task.label_problem(label):
            raise UserError(f"{source.path} {problem}")
        return label

    def offset_of(self, source: Source) -> float:
        """``hu_offset``, if this scan needs it."""
        return self.scan(source).hu_offset if self.hu_offset else 0

    def digest(self, *sources: Source) -> str:
        """Changes whenever reading these files would give something else."""
        names = [names for source in sources if (names := submitted_names(source.path))]
        return digest_of([file_digest(source) for source in sources], self.hu_offset, self.label_map, *names)
