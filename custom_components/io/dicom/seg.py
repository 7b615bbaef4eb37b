"""A mask as a DICOM Segmentation on the slices that it was made from."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ... import __version__
from ...errors import UserError
from ..grids import onto_grid
from ..labels.colours import LABEL_COLOURS
from ..source import Source
from ..volume import Volume
from .derived import MAX_NAME_LENGTH, new_series, series_of, writing

if TYPE_CHECKING:
    from highdicom.seg import SegmentDescription
    from pydicom import Dataset

# SNOMED CT: each label's category, then its type.
_ALTERED, _ANATOMY = ("49755003", "Morphologically Abnormal Structure"), ("91723000", "Anatomical Structure")
_TISSUE = ("85756007", "Tissue")
CODES = {
    "aneurysm": (_ALTERED, ("85659009", "Aneurysm")),
    "lumen": (_ANATOMY, ("91747007", "Lumen of blood vessel")),
    "thrombus": (_ALTERED, ("396339007", "Thrombus")),
}


def write_dicom_seg(
    path: Path, mask: Volume, source: Source, *, labels: Mapping[int, str], algorithm: str, trained_on: str = ""
) -> None:
    """Write ``mask``, which is on the grid of ``read_scan(source)``, as one BINARY segment a label."""
    import highdicom as hd

    stack, images = series_of(source, "SEG")
    grid = Volume(np.broadcast_to(np.uint8(0), stack.shape), stack.affine)
    frames, planes = [copies[0] for copies in stack.frames], stack.to_slices(onto_grid(path, mask, grid).array).T
    if len(images) < len(frames):
        if len(images) > 1 or len(frames) != images[0].NumberOfFrames:
            raise UserError(
                f"{source.path} spreads or repeats its frames over multi-frame files, so no DICOM SEG can be written "
                "for it. Use the NIfTI mask, or export the series as single slices."
            )
        planes = planes[np.argsort([frame.index for frame in frames])]
    numbers = np.zeros(256, np.uint8)  # segments must be numbered from 1 with no gaps
    numbers[sorted(labels)] = np.arange(1, len(labels) + 1)
    planes = np.ascontiguousarray(numbers[planes])

    with writing(path, source, "SEG") as partial:
        segments = [_segment(int(numbers[key]), key, labels[key], algorithm, trained_on) for key in sorted(labels)]
        hd.seg.Segmentation(
            source_images=images,
            pixel_array=planes,
            segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
            segment_descriptions=segments,
            omit_empty_frames=bool(planes.any()),
            **new_series(9001, "Aneurysm segmentation"),
        ).save_as(partial)
        if not np.array_equal(_read_back(partial, images, len(planes)), planes):
            raise UserError(f"{path} did not read back as the mask, so it was not kept. Use the NIfTI mask.")


def _segment(number: int, label: int, name: str, algorithm: str, trained_on: str) -> "SegmentDescription":
    import highdicom as hd
    from pydicom.sr.coding import Code

    category, kind = (Code(value, "SCT", meaning) for value, meaning in CODES.get(name, (_TISSUE, _TISSUE)))
    segment = hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=name,
        segmented_property_category=category,
        segmented_property_type=kind,
        algorithm_type=hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            name=algorithm[:MAX_NAME_LENGTH],
            family=Code("123110", "DCM", "Artificial Intelligence"),
            version=__version__,
        ),
        display_color=hd.color.CIELabColor.from_rgb(*bytes.fromhex(LABEL_COLOURS[label][1:])),
    )
    if trained_on:
        segment.SegmentDescription = f"The model was trained on {trained_on}."
    return segment


def _read_back(path: Path, images: list["Dataset"], count: int) -> np.ndarray:
    import highdicom as hd

    written = hd.seg.segread(path)
    uids = [image.SOPInstanceUID for image in images]
    if len(images) == count:
        return written.get_pixels_by_source_instance(uids, combine_segments=True, assert_missing_frames_are_empty=True)
    return written.get_pixels_by_source_frame(
        uids[0], list(range(1, count + 1)), combine_segments=True, assert_missing_frames_are_empty=True
    )
