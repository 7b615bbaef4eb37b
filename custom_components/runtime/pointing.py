"""Following a person's points on a scan whose automatic mask is ready. It takes a moment, however large the scan."""

from collections.abc import Sequence

from monai.utils import convert_to_tensor
from torch import nn

from ..errors import Notice, UserError
from ..inferers.pointed import PointedInferer, takes_points
from ..io import Volume
from ..io.points import ANEURYSM, LESION_KINDS, Point
from ..tasks.base import WRONG_BODY_PART
from ..transforms import corrections
from ..transforms.corrections import CUT_SHORT, NOTHING_AT_POINT
from ..transforms.evidence import is_in
from ..transforms.marks import IN_MASK, Mark, outline_of
from ..transforms.pieces import index_of, piece_at, pieces_of
from ..transforms.steps import Data, as_pred, mask_of


def follow_points(data: Data, networks: Sequence[nn.Module], patch_size: Sequence[int]) -> Data:
    """``data`` is as postprocessing leaves it, and stays as it is. The result does not depend on the points' order."""
    points = [point for point in dict.fromkeys(data.get("points", ())) if point.kind in LESION_KINDS]
    warnings = list(data.get("warnings", ()))
    if not points or any(warning.code == WRONG_BODY_PART for warning in warnings):
        return data
    mask, marks = mask_of(data), data.get("marks", [])
    lesions, removed, added, dismissed = pieces_of(mask), [], [], []
    for point in points:
        corrections.require_inside(point, mask)
        lesion, candidate = _marked_at(data, point, mask, lesions)
        if point.kind == ANEURYSM:
            piece, notices = _lesion_at(data, point, lesion, candidate, networks, patch_size)
            warnings += notices
            if piece:
                added.append(piece)
                removed += [one for one in lesions if corrections.is_replaced(one, piece, point)]
        elif lesion:
            removed.append(lesion)
            warnings.append(corrections.dropped(point, lesion))
        elif candidate:
            dismissed.append(candidate)
        else:
            warnings.append(corrections.nothing_to_drop(point))
    corrections.refuse_contradiction(points, added)
    marks = [mark for mark in marks if mark not in dismissed and not any(is_in(mark, one) for one in removed)]
    changed = {"pred": as_pred(corrections.redrawn(mask, removed, added)), "marks": marks, "warnings": warnings}
    return data | changed | {"pointed": added, "followed": points}


def _marked_at(data: Data, point: Point, mask: Volume, lesions: list[Volume]) -> tuple[Volume | None, Mark | None]:
    """The lesion at the point or the candidate there, whichever is nearer."""
    candidates = {}
    for mark in data.get("marks", []):
        if not is_in(mark, mask):
            outline = outline_of(mark, data["probability"])
            candidates[Volume(outline.array > IN_MASK, outline.affine)] = mark
    piece = piece_at([*lesions, *candidates], point.ras_mm)
    return (None, candidates[piece]) if piece in candidates else (piece, None)


def _lesion_at(
    data: Data,
    point: Point,
    lesion: Volume | None,
    candidate: Mark | None,
    networks: Sequence[nn.Module],
    patch_size: Sequence[int],
) -> tuple[Volume | None, list[Notice]]:
    """What the model outlines when shown the point, or else what it had marked there by itself."""
    if not (lesion or candidate):  # accepting the model's own mark invents nothing
        corrections.require_vessel(point, data["scan"])
    outline, notices = _outline(data, point, networks, patch_size)
    if outline is None and candidate:
        outline = outline_of(candidate, data["probability"])
    if outline:
        return corrections.on_scan_grid(outline, point, data["scan"]), notices
    return lesion, [] if lesion else [_nothing_found(point, takes_points(networks[0]))]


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
