"""A stored model: its recipe, card and weights. It is data, and nothing in it is ever evaluated."""

from .recipe import Recipe
from .stored import StoredModel

__all__ = ["Recipe", "StoredModel"]
