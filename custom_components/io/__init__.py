"""Scans, labels and data-set layouts in; masks out."""
