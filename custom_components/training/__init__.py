"""Patches, the training step, schedules, checkpoints and stored models."""
