"""A mask as a DICOM Segmentation on the slices that it was made from."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ... import __version__
from ...errors import Notice, UserError
from ..grids import onto_grid
from ..labels.colours import LABEL_COLOURS
from ..quiet import quiet_pydicom
from ..source import Source
from ..volume import Volume
from .derived import MAX_NAME_LENGTH, new_series, series_of, writing
from .stack import Stack

if TYPE_CHECKING:
    from highdicom import PlanePositionSequence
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
EVEN_WITHIN_STEPS = 0.25  # a reader that takes the nearest slice of a regular grid then finds the right one
TIE_PIXELS = 0.001  # dcmqi refuses a frame that starts half a pixel before the first, but not one half a pixel after
UNEVEN = Notice(
    "uneven_dicom_seg",
    "The DICOM SEG lies on slices that are unevenly spaced. 3D Slicer and dcmqi refuse such a file, or show it with "
    "gaps. In those programs, open mask.nii.gz with scan.nii.gz.",
)


def write_dicom_seg(
    path: Path,
    mask: Volume,
    source: Source,
    *,
    labels: Mapping[int, str],
    algorithm: str,
    trained_on: str = "",
    is_edited: bool = False,
) -> list[Notice]:
    """Write ``mask``, which is on the grid of ``read_scan(source)``, as one BINARY segment a label.

    Returns the warnings about the file.
    """
    import highdicom as hd

    stack, images = series_of(source, "SEG")
    numbers = np.zeros(256, np.uint8)  # segments must be numbered from 1 with no gaps
    numbers[sorted(labels)] = np.arange(1, len(labels) + 1)
    planes = numbers[_on_slices(path, mask, stack)]
    filled = np.flatnonzero(planes.any(axis=(1, 2)))
    span = slice(filled[0], filled[-1] + 1) if filled.size else slice(None)
    first, step_mm = stack.frames[0][0], _even_step_mm(stack, span)
    upright = _upright(planes, stack, span) if step_mm else None
    frames, places = upright or (_in_stored_order(planes, stack, images, source), None)

    with writing(path, source, "SEG") as partial:
        made = {"algorithm": algorithm, "trained_on": trained_on}
        seg = hd.seg.Segmentation(
            source_images=images,
            pixel_array=np.ascontiguousarray(frames),
            plane_positions=places,
            pixel_measures=hd.PixelMeasuresSequence(first.spacing[::-1], first.thickness or step_mm)
            if places
            else None,
            segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
            segment_descriptions=[
                _segment(int(numbers[key]), key, labels[key], **made, is_edited=is_edited) for key in sorted(labels)
            ],
            omit_empty_frames=bool(filled.size),
            **new_series(9001, "Aneurysm segmentation"),
        )
        if step_mm:  # readers build their grid from this, and the series' own value is often absent or nominal
            seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SpacingBetweenSlices = f"{step_mm:.8g}"
        seg.save_as(partial)
        if not np.array_equal(_read_back(partial, stack), planes):
            raise UserError(f"{path} did not read back as the mask, so it was not kept. Use the NIfTI mask.")
    return [UNEVEN] if filled.size and not step_mm else []


def seg_of(path: Path, mask: Volume, stack: Stack) -> "Dataset | None":
    """The header of the SEG at ``path``, if there is one and it holds this mask, whose labels count from 1."""
    import pydicom

    with quiet_pydicom():
        if path.is_file() and np.array_equal(_read_back(path, stack), _on_slices(path, mask, stack)):
            return pydicom.dcmread(path, stop_before_pixels=True)
    return None


def _on_slices(path: Path, mask: Volume, stack: Stack) -> np.ndarray:
    """As (slices, rows, columns)."""
    grid = Volume(np.broadcast_to(np.uint8(0), stack.shape), stack.affine)
    return stack.to_slices(onto_grid(path, mask, grid).array).T


def _in_stored_order(planes: np.ndarray, stack: Stack, images: list["Dataset"], source: Source) -> np.ndarray:
    if len(images) == len(planes):
        return planes
    if len(images) > 1 or len(planes) != images[0].NumberOfFrames:
        raise UserError(
            f"{source.path} spreads or repeats its frames over multi-frame files, so no DICOM SEG can be written "
            "for it. Use the NIfTI mask, or export the series as single slices."
        )
    return planes[np.argsort([copies[0].index for copies in stack.frames])]


def _geometry(stack: Stack) -> tuple[np.ndarray, np.ndarray]:
    """Each slice's first pixel in LPS, and as rows the steps of one column, one row and 1 mm across the slices."""
    first = stack.frames[0][0]
    directions = np.reshape(first.orientation, (2, 3))
    axes = np.vstack([directions * np.array(first.spacing)[:, None], np.cross(*directions)])
    return np.array([copies[0].position for copies in stack.frames]), axes


def _even_step_mm(stack: Stack, span: slice) -> float | None:
    """The distance between these slices, or None if it varies."""
    positions, axes = _geometry(stack)
    heights = positions @ axes[2]
    own = heights[span]
    if len(own) == 1:
        return float(np.gradient(heights)[span][0])
    even, step = np.linspace(own[0], own[-1], len(own), retstep=True)
    return float(step) if np.abs(own - even).max() < EVEN_WITHIN_STEPS * step else None


def _upright(planes: np.ndarray, stack: Stack, span: slice) -> tuple[np.ndarray, list["PlanePositionSequence"]] | None:
    """Larger frames that lie straight above each other, with their places. None if the slices do so already.

    dcmqi takes every frame to start above the first, so it refuses or distorts the slices of a tilted gantry. Each
    frame is extended by whole pixels, so every voxel keeps its exact place, and dcmqi is within half a pixel of it.
    """
    from highdicom import PlanePositionSequence

    positions, axes = _geometry(stack)
    positions, planes = positions[span], planes[span]
    shifts = np.floor(((positions - positions[0]) @ np.linalg.inv(axes))[:, :2] + 0.5 - TIE_PIXELS).astype(int)
    if not shifts.any():
        return None
    shifts -= shifts.min(axis=0)
    frames = [
        np.pad(plane, np.c_[shift, shifts.max(axis=0) - shift][::-1])
        for plane, shift in zip(planes, shifts, strict=True)
    ]
    return np.stack(frames), [PlanePositionSequence("PATIENT", at) for at in (positions - shifts @ axes[:2]).tolist()]


def _segment(
    number: int, label: int, name: str, *, algorithm: str, trained_on: str, is_edited: bool
) -> "SegmentDescription":
    import highdicom as hd
    from pydicom.sr.coding import Code

    category, kind = (Code(value, "SCT", meaning) for value, meaning in CODES.get(name, (_TISSUE, _TISSUE)))
    segment = hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=name,
        segmented_property_category=category,
        segmented_property_type=kind,
        algorithm_type="SEMIAUTOMATIC" if is_edited else "AUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            name=algorithm[:MAX_NAME_LENGTH],
            family=Code("123110", "DCM", "Artificial Intelligence"),
            version=__version__,
        ),
        display_color=hd.color.CIELabColor.from_rgb(*bytes.fromhex(LABEL_COLOURS[label][1:])),
    )
    sentences = ["A person changed the model's mask."] * is_edited
    sentences += [f"The model was trained on {trained_on}."] * bool(trained_on)
    if sentences:
        segment.SegmentDescription = " ".join(sentences)
    return segment


def _read_back(path: Path, stack: Stack) -> np.ndarray:
    """The segments' numbers on the slices, by the places that the file gives its frames."""
    import pydicom

    seg, (positions, axes) = pydicom.dcmread(path), _geometry(stack)
    planes = np.zeros(stack.stored_shape[::-1], np.uint8)
    frames = seg.pixel_array.reshape(-1, seg.Rows, seg.Columns)
    for groups, frame in zip(seg.PerFrameFunctionalGroupsSequence, frames, strict=True):
        place = np.array(groups.PlanePositionSequence[0].ImagePositionPatient, float)
        offsets = (place - positions) @ np.linalg.inv(axes)
        nearest = np.abs(offsets[:, 2]).argmin()
        rows, columns = (np.argwhere(frame) + np.rint(offsets[nearest, 1::-1]).astype(int)).T
        named = groups if "SegmentIdentificationSequence" in groups else seg.SharedFunctionalGroupsSequence[0]
        planes[nearest, rows, columns] = named.SegmentIdentificationSequence[0].ReferencedSegmentNumber
    return planes
