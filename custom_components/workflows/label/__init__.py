"""Serving models in MONAI Label. Only ``server`` imports without its environment."""
