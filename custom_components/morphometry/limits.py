"""What limits the measurement of an aorta, as flags and as sentences."""

from typing import Any

import numpy as np

from ..errors import Notice
from ..io.volume import Volume
from .grid import to_index
from .result import Unmeasurable
from .structure import Structure

MIN_MAIN_SHARE = 0.95  # of the mask's volume: below it, the pieces off the aorta are worth a warning
CUT_OFF = "The aneurysm is cut off by {}: it may be wider, longer and larger than measured."
SENTENCES = {
    "includes_arch": "The mask reaches the aortic arch. Length and diameters start at its top; any ascending aorta "
    "counts only in the whole volumes and surfaces.",
    "no_bifurcation": "No iliac bifurcation was found, so the trunk runs to the lower end of the mask.",
    "has_gap": "The mask has a gap. The centreline crosses it, but nothing is measured inside it.",
    "in_pieces": "{share:.0%} of the {name} is not joined to the main vessel. It counts in the whole volumes, but not "
    "in length or diameters.",
    "at_kink": "The widest section lies in a sharp bend, so its diameter is taken across the bend.",
    "no_lumen": "The mask has thrombus but no lumen.",
    "no_trunk": "Length and diameters could not be measured. {reason}",
    "coarsened": "The mask is so large or ragged that its shape was measured on a coarser grid.",
    "z_range": "Only the part from z = {low:g} to {high:g} mm was measured.",
}


def aorta_limits(
    scan_grid: Volume,
    aneurysm: Structure,
    lumen: Structure,
    sac: dict[str, Any],
    z_range_mm: tuple[float, float] | None,
    *,
    coarsened: bool,
) -> tuple[dict[str, Any], list[Notice]]:
    trunk, tree = aneurysm.trunk, aneurysm.tree
    has_mask = not isinstance(aneurysm.measures["volume_mm3"], Unmeasurable)
    cuts = _cuts(scan_grid, aneurysm, sac)
    widest = trunk.sections[aneurysm.widest] if trunk else None
    flags = {
        "cut_off": bool(cuts),
        "includes_arch": bool(trunk and trunk.starts_at_arch),
        "bifurcation_found": bool(trunk and trunk.ends_at_bifurcation),
        "has_gap": any(structure.tree and structure.tree.has_gap for structure in (aneurysm, lumen)),
        "in_pieces": any(structure.tree and structure.tree.share < MIN_MAIN_SHARE for structure in (aneurysm, lumen)),
        "at_kink": widest is not None and widest.chord_across_fold is not None,
    }
    pieces = [
        (name, 1 - one.share)
        for name, one in (("mask", tree), ("lumen", lumen.tree))
        if one and one.share < MIN_MAIN_SHARE
    ]
    name, share = pieces[0] if pieces else ("", 0)
    low, high = z_range_mm or (0, 0)
    applies = flags | {
        "no_bifurcation": trunk and not flags["bifurcation_found"],
        "no_lumen": has_mask and isinstance(lumen.measures["volume_mm3"], Unmeasurable),
        "no_trunk": has_mask and not trunk,
        "coarsened": coarsened,
        "z_range": z_range_mm,
    }
    details = {"name": name, "share": share, "reason": aneurysm.measures["max_diameter_mm"], "low": low, "high": high}
    warnings = [Notice("cut_off", CUT_OFF.format(cut)) for cut in cuts]
    warnings += [Notice(code, text.format(**details)) for code, text in SENTENCES.items() if applies[code]]
    return {**flags, "z_range_mm": z_range_mm}, warnings


def _cuts(scan_grid: Volume, aneurysm: Structure, sac: dict[str, Any]) -> list[str]:
    """Whatever ends the sac before it has narrowed. Every aorta leaves the scan somewhere; that alone is no cut."""
    trunk = aneurysm.trunk
    if trunk is None or isinstance(sac["limits_mm"], Unmeasurable):
        return []
    cuts = []
    landmarks = (trunk.starts_at_arch, trunk.ends_at_bifurcation)
    for end, at_landmark in zip((0, -1), landmarks, strict=True):
        if sac["limits_mm"][end] != aneurysm.span[end]:
            continue
        if aneurysm.span[end] != trunk.positions[end]:
            cuts.append("the z range")
        elif not at_landmark:
            cuts.append("the edge of the scan" if _at_edge(scan_grid, trunk.points[[end]]) else "the end of the mask")
    upper, lower = sac["limits_mm"]
    along = zip(trunk.sections, trunk.positions, strict=True)
    if any(cut and upper <= position <= lower and _at_edge(scan_grid, cut.outline) for cut, position in along):
        cuts.append("the edge of the scan")
    return list(dict.fromkeys(cuts))


def _at_edge(scan_grid: Volume, points: np.ndarray) -> bool:
    index = to_index(scan_grid, points)
    return bool(((index < 0) | (index > np.subtract(scan_grid.array.shape, 1))).any())
