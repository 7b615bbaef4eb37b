"""The tables and pages of growth between visits."""
