"""MONAI Label's clicks as points. They come as voxel indices (i, j, k), in the order of the file's own axes."""

from collections.abc import Sequence

import numpy as np
from nibabel.affines import apply_affine
from torch import nn

from ...errors import UserError
from ...io.points import ANEURYSM, NOT_ANEURYSM, Point
from ...runtime.pointing import follow_points
from ...transforms.corrections import NOTHING_AT_POINT
from ...transforms.steps import Data

KINDS = {"foreground": ANEURYSM, "background": NOT_ANEURYSM}


def follow_clicks(data: Data, networks: Sequence[nn.Module], patch_size: Sequence[int]) -> Data:
    """``data`` holds the request and the automatic mask. A click that does nothing is refused, to show its message."""
    refusals = []
    for reverse in _slice_orders(data):
        try:
            followed = follow_points(data | {"points": _points(data, reverse)}, networks, patch_size)
            if idle := [warning for warning in followed.get("warnings", ()) if warning.code == NOTHING_AT_POINT]:
                raise UserError(idle[0])
            return followed
        except UserError as error:
            refusals.append(error)
    raise UserError(f"{refusals[0]} Delete that click to go on.")


def _slice_orders(data: Data) -> tuple[bool, ...]:
    """From release 5.8, Slicer reverses the slices of a left-handed file. Its requests do not name its release."""
    may_be_slicer = "client_id" in data and data.get("result_extension") == ".nrrd"
    return (True, False) if may_be_slicer and np.linalg.det(data["scan"].affine) < 0 else (False,)


def _points(data: Data, reverse: bool) -> list[Point]:
    points, scan = [], data["scan"]
    for key, kind in KINDS.items():
        try:
            indices = np.array(data.get(key) or np.empty((0, 3)), float)
        except (TypeError, ValueError):
            indices = np.empty(0)
        if indices.shape[1:] != (3,) or not np.isfinite(indices).all():
            raise UserError(f"{key} must be a list of voxel indices such as [[120, 240, 80]], but is {data[key]!r}.")
        if reverse:
            indices[:, 2] = scan.array.shape[2] - 1 - indices[:, 2]
        points += [Point(kind, tuple(place)) for place in apply_affine(scan.affine, indices).tolist()]
    return points
