"""Serving models in MONAI Label. Only ``server``, ``guard`` and ``clicks`` import without its environment."""
