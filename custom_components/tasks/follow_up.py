"""How each anatomy is compared from one visit to the next."""

from abc import ABC, abstractmethod
from typing import Any

from ..errors import UserError
from ..matching import AortaComparison, Comparison, LesionComparison, Visit, compare_aortas, compare_lesions
from ..reports.growth_pictures import aorta_growth_pictures, lesion_growth_pictures
from .aorta import AortaTask
from .base import Task
from .head import HeadTask


class FollowUp(ABC):
    task: Task
    needs_scans = False

    @abstractmethod
    def compare(self, earlier: Visit, later: Visit, previous: Comparison | None) -> Comparison:
        """``previous`` is the patient's last comparison that succeeded. ``Mismatch`` refuses a pair."""

    @abstractmethod
    def pictures(self, comparison: Comparison) -> dict[str, Any]: ...


class AortaFollowUp(FollowUp):
    task = AortaTask()

    def compare(self, earlier: Visit, later: Visit, previous: Comparison | None) -> Comparison:
        return compare_aortas(earlier, later)

    def pictures(self, comparison: Comparison) -> dict[str, Any]:
        assert isinstance(comparison, AortaComparison)
        return aorta_growth_pictures(comparison)


class HeadFollowUp(FollowUp):
    task = HeadTask()
    needs_scans = True  # a few sacs alone do not show how the head lay

    def compare(self, earlier: Visit, later: Visit, previous: Comparison | None) -> Comparison:
        return compare_lesions(earlier, later, previous)

    def pictures(self, comparison: Comparison) -> dict[str, Any]:
        assert isinstance(comparison, LesionComparison)
        return lesion_growth_pictures(comparison)


def follow_up_of(bundle: str) -> FollowUp:
    known = {kind.task.name: kind for kind in (AortaFollowUp(), HeadFollowUp())}
    if bundle not in known:
        raise UserError(f"Growth is measured on the results of {' or '.join(known)}, and these are of {bundle}.")
    return known[bundle]
