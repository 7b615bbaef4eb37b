"""Scans, labels and data-set layouts in; masks out."""

from .atomic import atomic_path, read_json, write_bytes, write_json, write_text
from .dicom.report import write_dicom_report
from .dicom.seg import write_dicom_seg
from .digests import content_digest, file_digest
from .labels.label_map import parse_label_map
from .labels.masks import read_mask
from .layouts.cases import LabelledCase, labelled_case
from .layouts.discovery import source_of
from .layouts.folders import find_labelled, find_masks, find_scans
from .layouts.label_files import label_of
from .nifti import write_volume
from .scans import Scan, read_scan
from .source import Source
from .volume import Volume

__all__ = [
    "LabelledCase",
    "Scan",
    "Source",
    "Volume",
    "atomic_path",
    "content_digest",
    "file_digest",
    "find_labelled",
    "find_masks",
    "find_scans",
    "label_of",
    "labelled_case",
    "parse_label_map",
    "read_json",
    "read_mask",
    "read_scan",
    "source_of",
    "write_bytes",
    "write_dicom_report",
    "write_dicom_seg",
    "write_json",
    "write_text",
    "write_volume",
]
