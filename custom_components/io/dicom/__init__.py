"""DICOM series in; segmentations and reports out."""
