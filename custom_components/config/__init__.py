"""The few functions that the bundles' JSON calls, and the check for mistyped ids."""

from .call_stack import find_root
from .check import check_ids
from .flags import is_not_rank0, read_flags
from .inherited import Inherited, stretched_decay
from .recipes import configured_recipe, configured_settings, model_network, model_recipe

__all__ = [
    "Inherited",
    "check_ids",
    "configured_recipe",
    "configured_settings",
    "find_root",
    "is_not_rank0",
    "model_network",
    "model_recipe",
    "read_flags",
    "stretched_decay",
]
