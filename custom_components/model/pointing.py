"""Following a person's points on a scan whose automatic mask is ready. It takes a moment, however large the scan."""

from collections.abc import Sequence
from functools import partial

from monai.utils import convert_to_tensor
from torch import nn

from ..errors import Notice, UserError
from ..inferers.pointed import PointedInferer, takes_points
from ..io import Volume
from ..io.points import LESION_KINDS, Point
from ..lesions.corrections import CHECK_PLACE, CUT_SHORT, NOTHING_AT_POINT, PointOutline, follow, on_scan_grid
from ..lesions.pieces import index_of
from ..tasks.base import WRONG_BODY_PART
from ..transforms.steps import Data, as_pred, mask_of


def follow_points(data: Data, networks: Sequence[nn.Module], patch_size: Sequence[int]) -> Data:
    """``data`` is as postprocessing leaves it, and stays as it is."""
    points = [point for point in data.get("points", ()) if point.kind in LESION_KINDS]
    warnings = list(data.get("warnings", ()))
    if not points or any(warning.code == WRONG_BODY_PART for warning in warnings):
        return data
    outline_at = partial(outline_lesion, data, networks, patch_size)
    followed = follow(points, mask_of(data), data["scan"], data.get("probability"), outline_at)
    changed = {"pred": as_pred(followed.mask), "marks": followed.marks, "pointed": followed.pointed}
    return data | changed | {"warnings": warnings + followed.warnings, "followed": points}


def outline_lesion(data: Data, networks: Sequence[nn.Module], patch_size: Sequence[int], point: Point) -> PointOutline:
    """What the model outlines when it is shown the point. ``data`` has been through preprocessing."""
    image, affine = convert_to_tensor(data["image"], track_meta=False), data["image"].affine.cpu().numpy()
    index = index_of(Volume(image[0], affine), point.ras_mm)
    if not ((index >= -1) & (index <= image.shape[1:])).all():
        raise UserError(
            f"The {point} lies below the head, in the part of the scan that the model is not shown. {CHECK_PLACE}"
        )
    if not takes_points(networks[0]):
        return _nothing(
            point,
            "this model takes no points, so it can only accept its own candidates. Use one trained with use_points",
        )
    outline, is_whole = PointedInferer(image, affine, networks, patch_size)(point.ras_mm)
    if outline is None:
        return _nothing(
            point,
            "the model sees no aneurysm there. Move the point to the middle of the sac, or draw the lesion yourself",
        )
    text = f"The outline at the {point} reaches the edge of what the model was shown, so the lesion may be larger."
    warnings = [] if is_whole else [Notice(CUT_SHORT, text, point.ras_mm)]
    return PointOutline(on_scan_grid(outline, point, data["scan"]), warnings)


def _nothing(point: Point, cause: str) -> PointOutline:
    return PointOutline(
        None, [Notice(NOTHING_AT_POINT, f"Nothing was outlined at the {point}: {cause}.", point.ras_mm)]
    )
