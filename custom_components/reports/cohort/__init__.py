"""The table and the list of a results folder."""
