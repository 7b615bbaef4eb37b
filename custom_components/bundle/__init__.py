"""The functions that a bundle's configs call to find their folder, vet their flags and name their network."""

from .flags import begin, chosen_settings
from .location import find_root
from .network import network_def

__all__ = ["begin", "chosen_settings", "find_root", "network_def"]
