"""Per-case scores, lesion matching and statistics."""

from .lesions import match_lesions
from .masks import SCORES, score_masks

__all__ = ["SCORES", "match_lesions", "score_masks"]
