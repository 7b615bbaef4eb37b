"""How each anatomy is compared from one visit to the next."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..errors import UserError
from ..matching import Comparison, Visit, compare_aortas, compare_lesions
from ..reports.growth.pictures import aorta_growth_pictures, lesion_growth_pictures
from .aorta import AortaTask
from .base import Task
from .head import HeadTask


@dataclass(frozen=True)
class FollowUp:
    """``compare`` takes two visits, and the patient's last comparison that succeeded. ``Mismatch`` refuses a pair."""

    task: Task
    compare: Callable[[Visit, Visit, Comparison | None], Comparison]
    pictures: Callable[[Any], dict[str, Any]]  # of what ``compare`` gave
    needs_scans: bool = False


FOLLOW_UPS = (
    FollowUp(AortaTask(), lambda earlier, later, _: compare_aortas(earlier, later), aorta_growth_pictures),
    # A few sacs alone do not show how the head lay.
    FollowUp(HeadTask(), compare_lesions, lesion_growth_pictures, needs_scans=True),
)


def follow_up_of(bundle: str) -> FollowUp:
    known = {kind.task.name: kind for kind in FOLLOW_UPS}
    if bundle not in known:
        raise UserError(f"Growth is measured on the results of {' or '.join(known)}, and these are of {bundle}.")
    return known[bundle]
