"""The measurement groups of a DICOM report, from the values in ``measurements.json``."""

from typing import Any

from .aorta_summary import parts_of

Groups = dict[str, dict[str, Any]]


def aorta_groups(values: dict[str, Any]) -> Groups:
    return parts_of(values)


def lesion_groups(values: dict[str, Any]) -> Groups:
    return {f"lesion_{lesion['number']}": lesion for lesion in values["lesions"]}


def region_groups(values: dict[str, Any]) -> Groups:
    return values["labels"]
