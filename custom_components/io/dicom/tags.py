"""Reading attributes that a classic file keeps at the top, and an enhanced file in its functional groups."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydicom import Dataset


def text(dataset: "Dataset", keyword: str) -> str:
    value = dataset.get(keyword)
    return "" if value is None else str(value).strip()


def groups_of_frames(dataset: "Dataset") -> list[list["Dataset"]]:
    """Each frame's own functional group, and then the shared one. A classic file has one frame with neither."""
    shared = list(dataset.get("SharedFunctionalGroupsSequence") or ())[:1]
    return [[own, *shared] for own in dataset.get("PerFrameFunctionalGroupsSequence") or ()] or [shared]


def lookup(dataset: "Dataset", groups: list["Dataset"], sequence: str, keyword: str) -> Any:
    for group in groups:
        for item in group.get(sequence) or ():
            if item.get(keyword) is not None:
                return item.get(keyword)
    return dataset.get(keyword)
