"""What a measurement returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from trimesh import Trimesh

from ..errors import Notice
from .doubt import Doubt

DECIMALS = 3  # a micrometre: far below any voxel, and it keeps the JSON readable


@dataclass(frozen=True, eq=False)
class Morphometry:
    """``values`` is plain and ready for JSON, and ``warnings`` say what limits it.

    ``notes`` are routine facts about what was measured, and ``doubts`` are reasons to think that the mask is wrong.
    ``surfaces`` are closed and ``flow_surfaces`` are open. ``centrelines`` has, for a structure, each vessel's rows of
    x, y, z and radius. All are in RAS millimetres.
    """

    values: dict[str, Any]
    warnings: list[Notice] = field(default_factory=list)
    surfaces: dict[str, Trimesh] = field(default_factory=dict)
    centrelines: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    flow_surfaces: dict[str, Trimesh] = field(default_factory=dict)
    notes: list[Notice] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)


class Unmeasurable(Exception):
    """A measure does not exist for this mask. The message is the reason that the user reads."""


def no_flow_surface(name: str, reason: Unmeasurable | str) -> Notice:
    return Notice("no_flow_surface", f"No flow surface was made of {name}. {reason}")


def missing(keys: Iterable[str], reason: str | Unmeasurable) -> dict[str, Unmeasurable]:
    return dict.fromkeys(keys, Unmeasurable(str(reason)))


def entry(measures: dict[str, Any]) -> dict[str, Any]:
    """Make ``measures`` ready for JSON: each ``Unmeasurable`` becomes ``None``, with its message under ``reasons``.

    >>> entry({"volume_mm3": np.float32(2), **missing(["height_mm"], "No scan.")})
    {'volume_mm3': 2.0, 'height_mm': None, 'reasons': {'height_mm': 'No scan.'}}
    """
    reasons = {key: str(value) for key, value in measures.items() if isinstance(value, Unmeasurable)}
    return {**_plain(measures), "reasons": reasons}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return round(value, DECIMALS) + 0.0 if np.isfinite(value) else None  # adding 0.0 turns -0.0 into 0.0
    return None if isinstance(value, Unmeasurable) else value
