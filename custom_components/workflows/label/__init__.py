"""Serving models in MONAI Label. The files that name ``monailabel`` at their top import only in its environment."""
