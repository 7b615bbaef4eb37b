"""Synthetic CT angiography with known truth."""
