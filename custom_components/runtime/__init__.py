"""What every run needs: its settings, its ranks, the loop over a cohort, and whose file is whose."""

from .dataset import Inputs
from .monai_call import find_root
from .recipes import configured_recipe, model_network, model_recipe
from .settings import begin

__all__ = ["Inputs", "begin", "configured_recipe", "find_root", "model_network", "model_recipe"]
