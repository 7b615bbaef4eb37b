"""Serving models in MONAI Label. Only ``server`` and ``clicks`` import without its environment."""
