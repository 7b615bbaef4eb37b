"""The trainer, its patches and its handlers."""

from .engine import Trainer
from .handlers import ProgressBar, TensorBoardLog
from .optimizers import Muon, parameter_groups
from .validation import MeanLabelDice, Validator

__all__ = ["MeanLabelDice", "Muon", "ProgressBar", "TensorBoardLog", "Trainer", "Validator", "parameter_groups"]
