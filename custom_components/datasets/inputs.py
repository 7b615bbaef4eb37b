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
from ..io.labels.partial import OUTER_WALL, Label, checked_kind, partly_known
from ..io.labels.structures import Mask
from ..io.layouts.patients import with_patients
from ..io.layouts.tree import indexed_folder
from ..results.labelled import is_results_folder, reviewed_cases
from ..tasks import Task


def required_path(value: Path | str | None, flag: str, what: str) -> Path:
    if not value:
        raise UserError(f"Name {what} with --{flag}.", Fault.SETTING)
    return Path(value)


class Inputs:
    """Where a run's files are and how to read them.

    Args:
        data: ``{"image": path, "label": path}`` items as MONAI Label gives, or cases, in place of a folder.
        partial_labels: what a label with one value outlines. It is one of ``io.labels.partial.KINDS``.
    """

    def __init__(
        self,
        task: Task,
        dataset_dir: Path | str | None = None,
        *,
        data: Sequence[Mapping[str, Any] | LabelledCase] | None = None,
        hu_offset: float = 0,
        label_map: Any = None,
        partial_labels: str | None = None,
        map_flag: str = "--label_map",
    ) -> None:
        self.task = task
        self.dataset_dir = dataset_dir
        self.data = data
        self.hu_offset = hu_offset
        self.label_map = parse_label_map(label_map)
        self.partial_labels = checked_kind(partial_labels, task.is_long_vessel)
        self.map_flag = map_flag

    @property
    def root(self) -> Path:
        return indexed_folder(required_path(self.dataset_dir, "dataset_dir", "the data"))

    @property
    def is_given(self) -> bool:
        return self.data is not None or bool(self.dataset_dir)

    def labelled(self) -> tuple[list[LabelledCase], list[str]]:
        """The cases, and every problem with their layout."""
        if self.data is None:
            return reviewed_cases(self.root, self.task) if is_results_folder(self.root) else find_labelled(self.root)
        cases = [
            item if isinstance(item, LabelledCase) else labelled_case(item["image"], item["label"])
            for item in self.data
        ]
        return with_patients(cases), []

    def scans(self, exclude: Path) -> list[Source]:
        if self.data is None:
            return find_scans(self.root, exclude=[exclude])
        return [item.image if isinstance(item, LabelledCase) else source_of(item["image"]) for item in self.data]

    def scan(self, source: Source) -> Scan:
        return read_scan(source, hu_offset=self.hu_offset)

    def mask(self, source: Source, like: Volume | None = None) -> Mask:
        return read_mask(source, labels=self.task.labels, label_map=self.label_map, like=like, map_flag=self.map_flag)

    def label(self, source: Source, like: Volume) -> Label:
        """A mask to learn from or to score against, with what it leaves open marked so."""
        mask = self.mask(source, like)
        if problem := self.task.label_problem(mask, like):
            raise UserError(f"{source.path} {problem}")
        if not self.task.is_long_vessel:
            return Label(mask.array, mask.affine)
        is_outer_wall = mask.undivided or (not self.partial_labels and self.task.is_outer_wall(mask, like))
        return partly_known(mask, OUTER_WALL if is_outer_wall else self.partial_labels)

    def digest(self, *sources: Source, ignoring: str | None = None) -> str:
        """Changes whenever reading these files would give something else. ``ignoring`` is a kind of partial label."""
        names = [names for source in sources if (names := submitted_names(source.path))]
        label_map = self.label_map and {str(key): label for key, label in self.label_map.items()}
        kind = [self.partial_labels] if self.partial_labels not in (None, ignoring) else []
        return digest_of([file_digest(source) for source in sources], self.hu_offset, label_map, *names, *kind)
