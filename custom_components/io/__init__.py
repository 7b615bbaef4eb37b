"""Scans, labels and data-set layouts in; masks out."""

from .atomic import atomic_path, read_json, write_bytes, write_json, write_text
from .cases import LabelledCase, labelled_case
from .dicom_seg import write_dicom_seg
from .digests import content_digest, file_digest
from .discovery import source_of
from .label_map import parse_label_map
from .layouts import find_labelled, find_masks, find_scans
from .masks import read_mask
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
    "labelled_case",
    "parse_label_map",
    "read_json",
    "read_mask",
    "read_scan",
    "source_of",
    "write_bytes",
    "write_dicom_seg",
    "write_json",
    "write_text",
    "write_volume",
]
