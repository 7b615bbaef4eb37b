"""Networks from (B, C, X, Y, Z) in RAS order to logits."""

from .cacunet import CACUNet, is_cascade
from .catalogue import build_network
from .context import ContextModule
from .mamba import Mamba
from .mf_block import MFBlock
from .mtmu import MTMU

__all__ = ["MTMU", "CACUNet", "ContextModule", "MFBlock", "Mamba", "build_network", "is_cascade"]
