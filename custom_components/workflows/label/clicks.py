"""MONAI Label's clicks as points. They come as voxel indices (i, j, k) of the scan as the viewer loaded it."""

from collections.abc import Sequence

import numpy as np
from nibabel.affines import apply_affine
from torch import nn

from ...errors import UserError
from ...io.points import ANEURYSM, NOT_ANEURYSM, Point
from ...lesions.corrections import NOTHING_AT_POINT
from ...model.pointing import follow_points
from ...rules import one_of
from ...transforms.steps import Data

KINDS = {"foreground": ANEURYSM, "background": NOT_ANEURYSM}
# From release 5.8, Slicer reverses the slices of a left-handed file. Its requests do not name its release.
RELEASE = "slicer_release"
UNKNOWN, REVERSING, KEEPING = RELEASES = ("not set", "5.8 or later", "5.6 or earlier")


def follow_clicks(data: Data, networks: Sequence[nn.Module], patch_size: Sequence[int]) -> Data:
    """``data`` holds the request and the automatic mask. A click that does nothing is refused, to show its message."""
    points = _points(data)
    try:
        followed = follow_points(data | {"points": points}, networks, patch_size)
        if idle := [warning for warning in followed.get("warnings", ()) if warning.code == NOTHING_AT_POINT]:
            raise UserError(idle[0])
    except UserError as error:
        raise UserError(f"{error} Delete that click to go on.") from error
    return followed


def stated_release(data: Data) -> str:
    """The request's option, or the first of the server's own list."""
    value = data.get(RELEASE) or UNKNOWN
    release = value[0] if isinstance(value, list) else value
    one_of(*RELEASES).check(RELEASE, release)
    return release


def _is_reversed(data: Data) -> bool:
    """Whether the clicks count the slices from the file's last. Where they land is no evidence, as a click may miss."""
    is_slicer = "client_id" in data and data.get("result_extension") == ".nrrd"
    if not is_slicer or np.linalg.det(data["scan"].affine) > 0:
        return False
    if (release := stated_release(data)) == UNKNOWN:
        raise UserError(
            "Slicer's releases number the slices of this left-handed file in opposite orders, so the click could act "
            f"on the wrong slice. Under Options, choose the section infer and this model, set {RELEASE}, and press "
            "Update. The server keeps your choice until it stops."
        )
    return release == REVERSING


def _points(data: Data) -> list[Point]:
    points, scan = [], data["scan"]
    for key, kind in KINDS.items():
        try:
            indices = np.array(data.get(key) or np.empty((0, 3)), float)
        except (TypeError, ValueError):
            indices = np.empty(0)
        if indices.shape[1:] != (3,) or not np.isfinite(indices).all():
            raise UserError(f"{key} must be a list of voxel indices such as [[120, 240, 80]], but is {data[key]!r}.")
        if len(indices) and _is_reversed(data):
            indices[:, 2] = scan.array.shape[2] - 1 - indices[:, 2]
        points += [Point(kind, tuple(place)) for place in apply_affine(scan.affine, indices).tolist()]
    return points
