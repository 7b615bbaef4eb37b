"""The segments of a 3D Slicer ``.seg.nrrd``. Slicer numbers them as they were drawn, and from 1 again in each layer."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..source import damaged


@dataclass(frozen=True)
class Segment:
    number: int  # its place in Slicer's list
    name: str
    layer: int
    value: int


def parse_segments(path: Path, fields: Mapping[str, str]) -> list[Segment]:
    indices = sorted({int(match[1]) for key in fields if (match := re.match(r"segment(\d+)_", key))})
    try:
        return [
            Segment(
                number=index + 1,
                name=fields.get(f"segment{index}_name", ""),
                # Before Slicer 4.11 each segment was a binary layer of its own.
                layer=int(fields.get(f"segment{index}_layer", 0 if f"segment{index}_labelvalue" in fields else index)),
                value=int(fields.get(f"segment{index}_labelvalue", 1)),
            )
            for index in indices
        ]
    except ValueError as error:
        raise damaged(path, "Slicer segmentation") from error
