"""Reviewing a results folder in the browser: ``session`` changes its cases, and ``server`` answers the pages."""
