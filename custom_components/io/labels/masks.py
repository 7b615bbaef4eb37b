"""Any supported label file, as uint8 in the bundle's numbering."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...errors import UserError
from ..grids import SliceStream, onto_grid
from ..hounsfield import AIR_HU
from ..itk_files import open_itk, text_header
from ..scans import open_file
from ..source import NRRD_SUFFIXES, Source, has_suffix, reading
from ..volume import Volume
from .label_map import describe_labels
from .monai_label import numbering_by_name, submitted_names
from .slicer import parse_segments, segment_labels

WHOLE_NUMBER_TOLERANCE = 0.01  # a label scaled into 8 bits comes back up to 0.004 off
MAX_DISTINCT_VALUES = 200  # more than any atlas, fewer than the noise in a scan
LISTED_VALUES = 6


def read_mask(
    source: Source,
    *,
    labels: Mapping[int, str],
    label_map: Mapping[int, int] | None = None,
    like: Volume | None = None,
    map_flag: str = "--label_map",
) -> Volume:
    """Read a mask that holds only 0 and ``labels`` once ``label_map`` is applied; with ``like``, on that grid."""
    label_map = label_map or {}
    if unknown := set(label_map.values()) - {0, *labels}:
        raise UserError(f"{map_flag} converts to {min(unknown)}, but the labels are {describe_labels(labels)}.")
    if source.is_dicom:
        raise UserError(f"{source.path} is DICOM, which is not read as a mask. Export the mask as .nii.gz or .nrrd.")
    numbering = {0: 0, **{value: value for value in labels}, **label_map}
    with reading(source):
        segments = parse_segments(source.path, text_header(source.path)) if _is_nrrd(source) else []
        if segments:
            stream = open_itk(source.path, layered=True)
            layers = segment_labels(source.path, segments, labels=labels, label_map=label_map, map_flag=map_flag)
        elif names := submitted_names(source.path):
            values = {
                int(value)
                for plane in open_file(source).slices
                for value in np.unique(_whole_numbers(source.path, plane))
            }
            stream, layers = (
                open_file(source),
                {0: numbering_by_name(source.path, names, values - {0}, labels, label_map)},
            )
        else:
            stream, layers = open_file(source), {0: numbering}
        mask = Volume(_renumbered(source.path, stream, layers, labels, map_flag), stream.affine)
        return mask if like is None else onto_grid(source.path, mask, like, may_be_cropped=bool(segments))


def _is_nrrd(source: Source) -> bool:
    return has_suffix(source.path, NRRD_SUFFIXES)


def _renumbered(
    path: Path, stream: SliceStream, layers: Mapping[int, Mapping[int, int]], labels: Mapping[int, str], map_flag: str
) -> np.ndarray:
    mask = np.zeros(stream.shape, np.uint8, order="F")
    strays: set[int] = set()
    for index, planes in enumerate(stream.slices):
        target = mask[:, :, index]
        for layer, plane in enumerate(planes if planes.ndim == 3 else [planes]):
            numbering = {0: 0, **layers.get(layer, {})}
            if not numbering[0] and not plane.any():
                continue
            whole = _whole_numbers(path, plane)
            values = {0, *map(int, np.unique(whole[whole != 0]))}
            strays |= values - numbering.keys()
            for value in values:
                if label := numbering.get(value):
                    # Where layers overlap the lower label wins: lumen drawn inside a filled sac stays lumen.
                    target[(whole == value) & ((target == 0) | (target > label))] = label
        if len(strays) > MAX_DISTINCT_VALUES or (len(strays) > 1 and min(strays) < AIR_HU / 2):
            raise UserError(
                f"{path} holds values from {min(strays)} to {max(strays)}, so it is a scan and not a mask. "
                "Give the label file."
            )
    if strays:
        listed = ", ".join(map(str, sorted(strays)[:LISTED_VALUES])) + (", …" if len(strays) > LISTED_VALUES else "")
        # No example: only the person who drew it knows which value is which, and a wrong map swaps labels unseen.
        raise UserError(
            f"{path} holds {listed}, but the labels are {describe_labels(labels)}. See in a viewer what each value in "
            f"it marks, and convert them with {map_flag} VALUE:LABEL,VALUE:LABEL (the label 0 drops a value)."
        )
    return mask


def _whole_numbers(path: Path, plane: np.ndarray) -> np.ndarray:
    if plane.dtype.kind != "f":
        return plane
    whole = np.rint(plane)
    if not np.isfinite(plane).all() or np.abs(plane - whole).max() > WHOLE_NUMBER_TOLERANCE:
        raise UserError(
            f"{path} holds values that are not whole numbers, so it is a scan, a probability map or an interpolated "
            "mask. Give the label file; resample labels by nearest neighbour."
        )
    return whole
