"""What limits the measurement of an aorta, as flags and as sentences."""

from dataclasses import dataclass
from typing import Any

from ...errors import Notice
from ...io.volume import Volume
from ..result import Unmeasurable
from .labels import Labels
from .landmarks import Landmarks
from .sacs import Sac, cuts_of
from .structure import Stretch
from .tracing.tree import VesselTree
from .vessels import TRUNK, Vessel

MIN_MAIN_SHARE = 0.95  # of the mask's volume: below it, the pieces off the aorta are worth a warning
MAX_UNLABELLED_SHARE = 0.03  # of the envelope: sealing the crotch and the creases of a clean mask adds less
CUT_OFF = "The {} is cut off by {}: it may be wider, longer and larger than measured."
SENTENCES = {
    "includes_arch": "The mask reaches the aortic arch. Length and diameters start at its top; any ascending aorta "
    "counts only in the whole volumes and surfaces.",
    "no_bifurcation": "No iliac bifurcation was found, so the trunk runs to the lower end of the mask.",
    "no_landmarks": "Nothing shows which part of the aorta this is, so it was taken to be abdominal. Give the scan "
    "with --image_dir, or a renal point with --points.",
    "has_gap": "The mask has a gap. The centreline crosses it, but nothing is measured inside it.",
    "in_pieces": "{apart:.0%} of the mask is not joined to the main vessel. It counts in the whole volumes, but not "
    "in length or diameters.",
    "other_vessel": "{other_ml:.0f} mL of the mask was taken for another vessel that touches the aorta. It counts in "
    "the whole volumes, but not in surfaces, length or diameters.",
    "has_holes": "{unlabelled:.0%} of the aorta is unlabelled holes or seams. Diameters and surfaces are of its outer "
    "envelope, and volumes count only what is labelled.",
    "skipped_slices": "The mask was drawn on some slices only. The {skipped} between them were interpolated, and count "
    "in every measure.",
    "at_kink": "The widest section lies in a sharp bend, so its diameter is taken across the bend.",
    "no_lumen": "The mask has thrombus but no lumen.",
    "no_trunk": "Length and diameters could not be measured. {reason}",
    "coarsened": "The mask is so large or ragged that its shape was measured on a coarser grid.",
    "z_range": "Only the part from z = {low:g} to {high:g} mm was measured.",
}
ROUTINE = ("includes_arch", "no_bifurcation", "at_kink", "z_range")  # as true of good masks as of bad ones


@dataclass(frozen=True, eq=False)
class Traced:
    """``stretch`` is the measured part of the trunk."""

    tree: VesselTree
    vessels: dict[str, Vessel]
    stretch: Stretch
    landmarks: Landmarks
    sacs: list[Sac]


def aorta_limits(
    scan_grid: Volume, labels: Labels, outcome: Traced | Unmeasurable, z_range_mm: tuple[float, float] | None
) -> tuple[dict[str, Any], list[Notice], list[Notice]]:
    """The flags, the warnings and the notes."""
    traced = outcome if isinstance(outcome, Traced) else None
    trunk = traced.stretch.trunk if traced else None
    cuts = [(sac, cut) for sac in (traced.sacs if traced else ()) for cut in cuts_of(scan_grid, sac)]
    apart = 1 - traced.tree.share if traced else 0
    flags = {
        "cut_off": bool(cuts),
        "includes_arch": bool(trunk and trunk.starts_at_arch),
        "bifurcation_found": bool(trunk and trunk.ends_at_bifurcation),
        "has_gap": bool(traced and traced.tree.has_gap),
        "in_pieces": apart > 1 - MIN_MAIN_SHARE,
        "at_kink": bool(traced and traced.stretch.widest_section.chord_across_fold is not None),
    }
    applies = flags | {
        "no_bifurcation": traced and not flags["bifurcation_found"],
        "no_landmarks": traced and not traced.landmarks.diaphragm,
        "other_vessel": labels.other_vessels_mm3,
        "has_holes": labels.unlabelled_share > MAX_UNLABELLED_SHARE,
        "skipped_slices": labels.skipped_slices,
        "no_lumen": labels.outer.volume_mm3 and not labels.lumen.volume_mm3,
        "no_trunk": labels.outer.volume_mm3 and not traced,
        "coarsened": labels.coarsened,
        "z_range": z_range_mm,
    }
    low, high = z_range_mm or (0, 0)
    details = {"apart": apart, "reason": outcome, "low": low, "high": high, "skipped": labels.skipped_slices}
    details |= {"other_ml": labels.other_vessels_mm3 / 1000, "unlabelled": labels.unlabelled_share}
    named = [("aneurysm" if sac.vessel == TRUNK else f"{sac.vessel.replace('_', ' ')} sac", cut) for sac, cut in cuts]
    warnings = [Notice("cut_off", CUT_OFF.format(*pair)) for pair in dict.fromkeys(named)]
    notices = [Notice(code, text.format(**details)) for code, text in SENTENCES.items() if applies[code]]
    warnings += [notice for notice in notices if notice.code not in ROUTINE]
    return {**flags, "z_range_mm": z_range_mm}, warnings, [notice for notice in notices if notice.code in ROUTINE]
