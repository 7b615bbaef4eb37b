"""Following a person's points on a scan whose automatic mask is ready. It takes a moment, however large the scan."""

from collections.abc import Sequence

from monai.utils import convert_to_tensor
from torch import nn

from ..errors import Notice, UserError
from ..inferers.pointed import PointedInferer, takes_points
from ..io import Volume
from ..io.points import LESION_KINDS, NOT_ANEURYSM, Point
from ..tasks.base import WRONG_BODY_PART
from ..transforms import corrections
from ..transforms.corrections import CUT_SHORT, NOTHING_AT_POINT
from ..transforms.marks import IN_MASK, Mark, outline_of
from ..transforms.pieces import index_of, overlaps, piece_at, pieces_of
from ..transforms.steps import Data, as_pred, mask_of


def follow_points(data: Data, networks: Sequence[nn.Module], patch_size: Sequence[int]) -> Data:
    """``data`` is as postprocessing leaves it, and stays as it is. The result does not depend on the points' order."""
    points = [point for point in dict.fromkeys(data.get("points", ())) if point.kind in LESION_KINDS]
    warnings = list(data.get("warnings", ()))
    if not points or any(warning.code == WRONG_BODY_PART for warning in warnings):
        return data
    mask, marks = mask_of(data), data.get("marks", [])
    lesions, removed, added, settled = pieces_of(mask), [], [], []
    for point in points:
        corrections.require_inside(point, mask)
        lesion, mark = piece_at(lesions, point.ras_mm), _mark_at(data, point)
        if point.kind == NOT_ANEURYSM:
            if lesion:
                removed.append(lesion)
                warnings.append(corrections.dropped(point, lesion))
            elif not mark:
                warnings.append(corrections.nothing_to_drop(point))
        else:
            if not (lesion or mark):  # what the model has marked by itself is not invented
                corrections.require_vessel(point, data["scan"])
            outline, notices = _outline(data, point, networks, patch_size)
            if outline is None and mark and not lesion:
                outline = outline_of(mark, data["probability"])
            if piece := corrections.on_scan_grid(outline, point, mask) if outline else lesion:
                added.append(piece)
                removed += [one for one in lesions if one is lesion or corrections.is_replaced(one, piece)]
            warnings += notices if piece else [_nothing_found(point, takes_points(networks[0]))]
        settled.append(mark)
    corrections.refuse_contradiction(points, added)
    marks = [mark for mark in marks if mark not in settled and not any(overlaps(mark.core, one) for one in removed)]
    changed = {"pred": as_pred(corrections.redrawn(mask, removed, added)), "marks": marks, "warnings": warnings}
    return data | changed | {"pointed": added, "followed": points}


def _mark_at(data: Data, point: Point) -> Mark | None:
    """A point anywhere in the outline that a candidate was listed with will do."""
    marks = data.get("marks", [])
    if not (core := piece_at([mark.core for mark in marks], point.ras_mm)):
        outlines = [outline_of(mark, data["probability"]) for mark in marks]
        pieces = [Volume(outline.array > IN_MASK, outline.affine) for outline in outlines]
        return marks[pieces.index(piece)] if (piece := piece_at(pieces, point.ras_mm)) else None
    return next(mark for mark in marks if mark.core is core)


def _outline(
    data: Data, point: Point, networks: Sequence[nn.Module], patch_size: Sequence[int]
) -> tuple[Volume | None, list[Notice]]:
    image, affine = convert_to_tensor(data["image"], track_meta=False), data["image"].affine.cpu().numpy()
    index = index_of(Volume(image[0], affine), point.ras_mm)
    if not ((index >= -1) & (index <= image.shape[1:])).all():
        raise UserError(
            f"The {point} lies below the head, in the part of the scan that the model is not shown. "
            + corrections.CHECK_PLACE
        )
    if not takes_points(networks[0]):
        return None, []
    outline, is_whole = PointedInferer(image, affine, networks, patch_size)(point.ras_mm)
    text = f"The outline at the {point} reaches the edge of what the model was shown, so the lesion may be larger."
    return outline, [] if is_whole else [Notice(CUT_SHORT, text)]


def _nothing_found(point: Point, was_shown_the_point: bool) -> Notice:
    cause = (
        "the model sees no aneurysm there. Move the point to the middle of the sac, or draw the lesion yourself"
        if was_shown_the_point
        else "this model takes no points, so it can only accept its own candidates. Use one trained with use_points"
    )
    return Notice(NOTHING_AT_POINT, f"Nothing was outlined at the {point}: {cause}.")
