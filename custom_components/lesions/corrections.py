"""Changing a mask of lesions where a person has pointed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from ..anatomy.landmarks import ENHANCED_HU
from ..errors import Notice, UserError
from ..io.points import ANEURYSM, NOT_ANEURYSM, Point
from ..io.volume import Volume
from ..resample import Grid, resample_classes
from ..voxels import crop
from .marks import IN_MASK, Mark, marks_of, outline_of
from .pieces import REACH_MM, box_of, index_of, intersects, piece_at, pieces_of, places, values_at

NOTHING_AT_POINT, DROPPED_AT_POINT, CUT_SHORT = POINT_CODES = ("nothing_at_point", "dropped_at_point", "cut_short")
CHECK_PLACE = "Check that it belongs to this scan, and that its coordinates are RAS and not LPS."
SAMPLE_MM = 1.0
BONE_HU = 1000  # no artery is this bright
SAME_LESION_SHARE = 0.3  # of an automatic lesion: a pointed outline that covers less is of its neighbour


def require_inside(point: Point, scan: Volume) -> None:
    index = index_of(scan, point.ras_mm)
    if not ((index >= 0) & (index < scan.array.shape)).all():
        raise UserError(f"The {point} lies outside the scan. {CHECK_PLACE}")


def require_vessel(point: Point, scan: Volume) -> None:
    """The brighter half of its surroundings decides, as a small sac has brain all around it."""
    near = _ball(point, scan)
    hu = np.sort(scan.array[box_of(near, scan)][near.array])
    if (bright := hu[len(hu) // 2 :].mean()) < ENHANCED_HU:
        evidence = f"the scan has {bright:.0f} HU there, and blood with contrast has {ENHANCED_HU} or more"
    elif (median := np.median(hu)) > BONE_HU:
        evidence = f"the scan has {median:.0f} HU there, which is bone or metal"
    else:
        return
    raise UserError(f"The {point} lies on no vessel: {evidence}. {CHECK_PLACE}")


def _ball(point: Point, scan: Volume) -> Volume:
    voxel = _voxel(point, scan)
    part = crop(scan, box_of(voxel, scan, np.ceil(SAMPLE_MM / scan.spacing)))
    distances = np.linalg.norm(places(Volume(np.ones_like(part.array, bool), part.affine)) - point.ras_mm, axis=1)
    return Volume((distances <= max(SAMPLE_MM, distances.min())).reshape(part.array.shape), part.affine)


def _voxel(point: Point, scan: Volume) -> Volume:
    box = tuple(slice(at, at + 1) for at in index_of(scan, point.ras_mm))
    return Volume(np.ones((1, 1, 1), bool), Grid.of(scan).part(box).affine)


def on_scan_grid(outline: Volume, point: Point, scan: Volume) -> Volume:
    """One piece, from a map that passes 0.5 at its outline. Thick slices must not make it vanish."""
    grid = Grid.of(scan)
    classes = resample_classes(outline.array[None], outline.affine, grid.part(grid.box_around(Grid.of(outline))))
    return max(pieces_of(classes), key=lambda piece: piece.array.sum(), default=_voxel(point, scan))


def is_replaced(lesion: Volume, outline: Volume, point: Point) -> bool:
    """Whether an automatic lesion is the one that was outlined from this point, and not its neighbour."""
    share = values_at(outline, places(lesion)).mean()
    return bool(share >= SAME_LESION_SHARE or (share > 0 and piece_at([lesion], point.ras_mm)))


def redrawn(mask: Volume, removed: Sequence[Volume], added: Sequence[Volume] = ()) -> Volume:
    if not removed and not added:
        return mask
    array = mask.array.copy(order="K")
    for value, pieces in ((0, removed), (1, added)):
        for piece in pieces:
            array[box_of(piece, mask)][piece.array] = value
    return Volume(array, mask.affine)


class Contradiction(UserError):
    def __init__(self, dropping: Point, outlining: Point) -> None:
        super().__init__(
            f"The {dropping} lies in a lesion that another point calls an aneurysm. Remove one of the two: a point "
            "drops a whole lesion, and does not trim it."
        )
        self.points = dropping, outlining


def refuse_contradiction(points: Sequence[Point], pointed: dict[Point, Volume]) -> None:
    for point, (other, lesion) in product(points, pointed.items()):
        if point.kind == NOT_ANEURYSM and values_at(lesion, point.ras_mm)[0]:
            raise Contradiction(point, other)


def dropped(point: Point, lesion: Volume) -> Notice:
    volume = lesion.array.sum() * lesion.voxel_mm3
    return Notice(DROPPED_AT_POINT, f"The {point} dropped a lesion of {volume:.0f} mm³.", point.ras_mm)


def nothing_to_drop(point: Point) -> Notice:
    text = f"The {point} changed nothing, as no lesion lies within {REACH_MM} mm of it."
    return Notice(NOTHING_AT_POINT, text, point.ras_mm)


class PointOutline(NamedTuple):
    """What a model drew for a point, on a part of the scan's grid. If it drew nothing, ``warnings`` say why."""

    voxels: Volume | None
    warnings: list[Notice]


@dataclass(frozen=True, eq=False)
class Followed:
    """A mask after its points. ``marks`` are those that no point dropped, and ``pointed`` the lesions pointed at."""

    mask: Volume
    marks: list[Mark]
    pointed: list[Volume]
    warnings: list[Notice]


def follow(
    points: Sequence[Point],
    mask: Volume,
    scan: Volume | None = None,
    probability: Volume | None = None,
    outline_at: Callable[[Point], PointOutline | None] = lambda _: None,
    *,
    keep_outlines: bool = False,
) -> Followed:
    """Add and drop lesions. The result does not depend on the points' order.

    Args:
        probability: the model's, which gives its candidates.
        outline_at: gives None if no model is at hand.
        keep_outlines: never outline a lesion of the mask again, as when a person drew it.
    """
    marks = marks_of(probability) if probability else []
    lesions, removed, added, dismissed, warnings = pieces_of(mask), [], {}, [], []
    candidates = {outline_of(one, probability): one for one in marks if probability and not intersects(one.core, mask)}
    shapes = {Volume(outline.array > IN_MASK, outline.affine): outline for outline in candidates}
    for point in dict.fromkeys(points):
        require_inside(point, mask)
        piece = piece_at([*lesions, *shapes], point.ras_mm)
        lesion, candidate = (None, shapes[piece]) if piece in shapes else (piece, None)
        if point.kind == ANEURYSM:
            if scan and not piece:  # accepting the model's own mark invents nothing
                require_vessel(point, scan)
            outline = None if lesion and keep_outlines else outline_at(point)
            if outline and outline.voxels:
                new = Volume(outline.voxels.array > 0, outline.voxels.affine)
                warnings += outline.warnings
            elif candidate:
                new = on_scan_grid(candidate, point, mask)
            elif lesion:
                new = lesion
            else:
                warnings += outline.warnings if outline else [_no_model(point)]
                continue
            added[point] = new
            removed += [one for one in lesions if not keep_outlines and is_replaced(one, new, point)]
        elif lesion:
            removed.append(lesion)
            warnings.append(dropped(point, lesion))
        elif candidate:
            dismissed.append(candidates[candidate])
        else:
            warnings.append(nothing_to_drop(point))
    refuse_contradiction(points, added)
    marks = [mark for mark in marks if mark not in dismissed and not any(intersects(mark.core, one) for one in removed)]
    return Followed(redrawn(mask, removed, [*added.values()]), marks, [*added.values()], warnings)


def _no_model(point: Point) -> Notice:
    advice = "No model was at hand to outline one. Segment the scan again, or draw the lesion yourself."
    return Notice(NOTHING_AT_POINT, f"The mask has no lesion at the {point}. {advice}", point.ras_mm)
