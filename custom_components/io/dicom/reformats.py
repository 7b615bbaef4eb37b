"""Coronal, sagittal and thick reformats. They repeat their thin axial source, and measure less well than it does."""

import numpy as np

from .headers import Frame, Header

THIN_MM = 2.5
THICKER = 1.5  # an axial series is a thick reformat from this many times its source's thickness
SAME_PASS_S = 10  # contrast phases lie further apart
COVERED_SHARE = 0.9  # of a reformat's slices, as the outermost may overhang its source
Series = list[Header]


def is_reformat_of(series: Series, source: Series) -> bool:
    """Both are of one study. Another phase, kind of spectral image or range is a scan in its own right."""
    spaces = {series[0].frame_of_reference, source[0].frame_of_reference} - {""}
    if len(spaces) > 1 or series[0].spectral != source[0].spectral:
        return False
    frames, originals = ([frame for header in one for frame in header.frames] for one in (series, source))
    if not _is_axial(originals[0]):
        return False
    thickness, thin = _thickness_mm(frames), _thickness_mm(originals)
    if _is_axial(frames[0]):
        is_coarser = series[0].is_derived and thickness >= THICKER * thin
    else:
        is_coarser = thin <= max(thickness, THIN_MM)
    return is_coarser and _is_same_pass(frames, originals) and _covers(originals, frames, thickness)


def _is_axial(frame: Frame) -> bool:
    return bool(np.abs(frame.normal).argmax() == 2)


def _thickness_mm(frames: list[Frame]) -> float:
    """Or the step, where the header gives no thickness."""
    levels = np.unique(np.round(np.array([frame.position for frame in frames]) @ frames[0].normal, 2))
    return frames[0].thickness or float(np.ptp(levels)) / max(len(levels) - 1, 1)


def _is_same_pass(frames: list[Frame], originals: list[Frame]) -> bool:
    """By their times, or else by their acquisitions' numbers. A reformat often has neither."""
    own, theirs = ([s for frame in one if (s := frame.timing.seconds) is not None] for one in (frames, originals))
    if own and theirs:
        return min(theirs) - SAME_PASS_S <= min(own) <= max(theirs) + SAME_PASS_S
    own, theirs = ([n for frame in one if (n := frame.timing.acquisition[-1])] for one in (frames, originals))
    return not (own and theirs) or own[0] in theirs


def _covers(originals: list[Frame], frames: list[Frame], margin_mm: float) -> bool:
    """Whether the centres of the frames lie between the first and the last original slice."""
    first, normal = frames[0], originals[0].normal
    to_centre = (np.multiply(first.size, first.spacing) / 2) @ np.reshape(first.orientation, (2, 3))
    centres = (np.array([frame.position for frame in frames]) + to_centre) @ normal
    levels = np.array([frame.position for frame in originals]) @ normal
    inside = (centres > levels.min() - margin_mm) & (centres < levels.max() + margin_mm)
    return bool(inside.mean() >= COVERED_SHARE)
