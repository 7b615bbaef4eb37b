"""A results folder. A case's result is a function of its scan, the model and its review, and of nothing hidden.

``case`` reads a case's folder and replaces its files. ``current_mask`` applies the review to the model's mask, and
``update`` measures that mask. ``folder`` is the whole: its cases and its table.
"""
