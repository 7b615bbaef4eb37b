"""Which label each segment of a 3D Slicer ``.seg.nrrd`` stands for.

Slicer numbers segments in the order they were drawn, and from 1 again in each layer, so a name outranks a number.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ...errors import UserError
from ..source import damaged


@dataclass(frozen=True)
class Segment:
    number: int  # its place in Slicer's list; messages use this, since a name is free text
    words: tuple[str, ...]
    layer: int
    value: int


def parse_segments(path: Path, fields: Mapping[str, str]) -> list[Segment]:
    indices = sorted({int(match[1]) for key in fields if (match := re.match(r"segment(\d+)_", key))})
    try:
        return [
            Segment(
                number=index + 1,
                words=tuple(re.findall(r"[^\W\d_]+", fields.get(f"segment{index}_name", "").casefold())),
                # Before Slicer 4.11 each segment was a binary layer of its own.
                layer=int(fields.get(f"segment{index}_layer", 0 if f"segment{index}_labelvalue" in fields else index)),
                value=int(fields.get(f"segment{index}_labelvalue", 1)),
            )
            for index in indices
        ]
    except ValueError as error:
        raise damaged(path, "Slicer segmentation") from error


def segment_labels(
    path: Path, segments: list[Segment], *, labels: Mapping[int, str], label_map: Mapping[int, int], map_flag: str
) -> dict[int, dict[int, int]]:
    """For each layer, stored value to label. A value that has no label is left out."""
    by_name = {name.casefold(): label for label, name in labels.items()}
    named = {segment: by_name[name] for segment in segments if (name := " ".join(segment.words)) in by_name}
    layers: dict[int, dict[int, int]] = {}
    for segment in segments:
        label = named.get(segment, label_map.get(segment.value, segment.value))
        if segment not in named:
            mentioned = {by_name[word] for word in segment.words if word in by_name}
            contradicted = label in named.values() or (bool(mentioned) and label not in mentioned)
            contradicted |= "aneurysm" in segment.words and not mentioned  # an aorta's sac is lumen and thrombus
            shares_value = any(other != segment and other.value == segment.value for other in segments)
            if (contradicted and segment.value not in label_map) or (shares_value and len(labels) > 1):
                raise UserError(
                    f"{path} does not make clear which label its segment {segment.number} is. In Slicer, name each "
                    f"segment {' or '.join(labels.values())}, or convert its value {segment.value} with {map_flag}."
                )
        if label == 0 or label in labels:
            layers.setdefault(segment.layer, {})[segment.value] = label
    return layers
