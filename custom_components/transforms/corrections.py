"""Changing a mask of lesions where a person has pointed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import Notice, UserError
from ..io.points import ANEURYSM, NOT_ANEURYSM, Point
from ..io.volume import Volume
from ..voxels import crop
from .evidence import Evidence, centroid_of
from .landmarks import ENHANCED_HU
from .pieces import REACH_MM, box_of, index_of, piece_at, pieces_of, places, values_at
from .resample import Grid, resample_classes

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


def refuse_contradiction(points: Sequence[Point], pointed: Sequence[Volume]) -> None:
    for point in points:
        if point.kind == NOT_ANEURYSM and any(values_at(lesion, point.ras_mm)[0] for lesion in pointed):
            raise UserError(
                f"The {point} lies in a lesion that another point calls an aneurysm. Remove one of the two: a point "
                "drops a whole lesion, and does not trim it."
            )


def dropped(point: Point, lesion: Volume) -> Notice:
    volume = lesion.array.sum() * lesion.voxel_mm3
    return Notice(DROPPED_AT_POINT, f"The {point} dropped a lesion of {volume:.0f} mm³.", point.ras_mm)


def nothing_to_drop(point: Point) -> Notice:
    text = f"The {point} changed nothing, as no lesion lies within {REACH_MM} mm of it."
    return Notice(NOTHING_AT_POINT, text, point.ras_mm)


def amend_without_model(
    mask: Volume, points: Sequence[Point], evidence: Evidence
) -> tuple[Volume, Evidence, list[Notice]]:
    """Drop lesions and mark others as pointed at, by the points that the mask does not follow yet."""
    followed = [vars(point) for point in evidence.followed]  # under MONAI Label, the classes are two copies
    points = [point for point in points if vars(point) not in followed]
    lesions, notices = pieces_of(mask) if points else [], []
    chosen: dict[str, list[Volume]] = {ANEURYSM: [], NOT_ANEURYSM: []}
    for point in points:
        require_inside(point, mask)
        if lesion := piece_at(lesions, point.ras_mm):
            chosen[point.kind].append(lesion)
            notices += [dropped(point, lesion)] * (point.kind == NOT_ANEURYSM)
        elif point.kind == NOT_ANEURYSM:
            notices.append(nothing_to_drop(point))
        else:
            advice = "Measuring runs no model: give the point to inference, which outlines it."
            notices.append(Notice(NOTHING_AT_POINT, f"The mask has no lesion at the {point}. {advice}"))
    refuse_contradiction(points, chosen[ANEURYSM])
    pointed = [replace(evidence.lesion_at(centroid_of(lesion)), pointed=True) for lesion in chosen[ANEURYSM]]
    return redrawn(mask, chosen[NOT_ANEURYSM]), replace(evidence, lesions=[*pointed, *evidence.lesions]), notices
