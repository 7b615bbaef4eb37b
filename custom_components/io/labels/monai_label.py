"""What the values of a label that was submitted to MONAI Label stand for.

Slicer numbers its segments by their place among the labels of all served models, so with both bundles lumen is 2.
The names come with the upload, and MONAI Label keeps them in its index of the studies.
"""

from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any

from ...errors import UserError
from ..atomic import read_json
from ..source import split_suffix

INDEX = "datastore_v2.json"
Names = tuple[tuple[int, str], ...]  # each segment's stated value and name, in the upload's order


def submitted_names(label: Path) -> Names:
    """Of ``STUDIES/labels/<tag>/<case>``, and none for any other file."""
    labels = next((folder for folder in label.absolute().parents if folder.name == "labels"), None)
    if labels is None or not (index := labels.with_name(INDEX)).is_file():
        return ()
    tag, *parts = label.absolute().relative_to(labels).parts
    try:
        case = _objects(index, index.stat().st_mtime_ns).get(split_suffix("/".join(parts))[0], {})
        segments = case.get("labels", {}).get(tag, {}).get("info", {}).get("label_info") or []
        return tuple((int(segment["idx"]), str(segment["name"])) for segment in segments)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{index} does not say which segments {label} holds. Submit that label again.") from error


@lru_cache(maxsize=1)
def _objects(index: Path, _modified: int) -> dict[str, Any]:
    return read_json(index)["objects"]


def names_by_value(path: Path, names: Names, values: Collection[int]) -> dict[int, str]:
    """Slicer counts the segments that it leaves out in the stated values, but not in the file."""
    readings = dict(names), {place: name for place, (_, name) in enumerate(names, start=1)}
    fitting = [{value: reading[value] for value in values} for reading in readings if set(values) <= reading.keys()]
    if not fitting or fitting[0] != fitting[-1]:
        raise UserError(f"The values in {path} do not fit the segments that were submitted with it. Submit it again.")
    return fitting[0]
