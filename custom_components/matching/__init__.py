"""Two visits of a patient, brought into line and compared. A pose (4, 4) maps the earlier's RAS to the later's."""

from .aorta import AortaComparison, compare_aortas
from .change import Change, Comparison, Mismatch, Size, Status, Visit
from .lesions import LesionComparison, compare_lesions

__all__ = [
    "AortaComparison",
    "Change",
    "Comparison",
    "LesionComparison",
    "Mismatch",
    "Size",
    "Status",
    "Visit",
    "compare_aortas",
    "compare_lesions",
]
