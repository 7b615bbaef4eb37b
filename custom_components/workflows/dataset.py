"""The data sets that the configs name. They read nothing until a run asks, so a config builds with no data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import UserError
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
from ..tasks import LABELS
from ..training.cache import digest_of


def required_path(value: Path | str | None, flag: str, what: str) -> Path:
    if not value:
        raise UserError(f"Name {what} with --{flag}.")
    return Path(value)


class Inputs:
    """Where a run's files are and how to read them.

    Args:
        data: ``{"image": path, "label": path}`` items as MONAI Label gives, or cases, in place of a folder.
    """

    def __init__(
        self,
        bundle: str,
        dataset_dir: Path | str | None = None,
        *,
        data: Sequence[Mapping[str, Any] | LabelledCase] | None = None,
        hu_offset: float = 0,
        label_map: Any = None,
    ) -> None:
        self.bundle = bundle
        self.labels = LABELS[bundle]
        self.dataset_dir = dataset_dir
        self.data = data
        self.hu_offset = hu_offset
        self.label_map = parse_label_map(label_map)

    @property
    def root(self) -> Path:
        return required_path(self.dataset_dir, "dataset_dir", "the data")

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
        return read_mask(source, labels=self.labels, label_map=self.label_map, like=like)

    def digest(self, *sources: Source) -> str:
        """Changes whenever reading these files would give something else."""
        return digest_of([file_digest(source) for source in sources], self.hu_offset, self.label_map)
