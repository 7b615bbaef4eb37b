"""The files of one case: its measures, its page and its pictures, its surfaces and its DICOM objects."""
