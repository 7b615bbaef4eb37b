"""The few functions that the bundles' JSON calls, and the check for mistyped ids."""

from .call_stack import find_root
from .check import check_ids
from .flags import read_flags
from .inherited import Inherited
from .recipes import configured_recipe, model_network, model_recipe

__all__ = ["Inherited", "check_ids", "configured_recipe", "find_root", "model_network", "model_recipe", "read_flags"]
