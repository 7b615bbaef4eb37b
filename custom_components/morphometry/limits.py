"""What limits the measurement of an aorta, as flags and as sentences."""

from typing import Any

import numpy as np

from ..io.volume import Volume
from .grid import to_index
from .result import Unmeasurable
from .structure import Structure

MIN_MAIN_SHARE = 0.95  # of the mask's volume: below it, the pieces off the aorta are worth a warning


def aorta_limits(
    scan_grid: Volume,
    aneurysm: Structure,
    lumen: Structure,
    sac: dict[str, Any],
    z_range_mm: tuple[float, float] | None,
    *,
    coarsened: bool,
) -> tuple[dict[str, Any], list[str]]:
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
    warnings = [f"The aneurysm is cut off by {cut}: it may be wider, longer and larger than measured." for cut in cuts]
    if flags["includes_arch"]:
        warnings.append(
            "The mask reaches the aortic arch. Length and diameters start at its top; any ascending aorta counts only "
            "in the whole volumes and surfaces."
        )
    if trunk and not flags["bifurcation_found"]:
        warnings.append("No iliac bifurcation was found, so the trunk runs to the lower end of the mask.")
    if flags["has_gap"]:
        warnings.append("The mask has a gap. The centreline crosses it, but nothing is measured inside it.")
    for name, piece in (("mask", tree), ("lumen", lumen.tree)):
        if piece and piece.share < MIN_MAIN_SHARE:
            warnings.append(
                f"{1 - piece.share:.0%} of the {name} is not joined to the main vessel. It counts in the whole "
                "volumes, but not in length or diameters."
            )
            break
    if flags["at_kink"]:
        warnings.append("The widest section lies in a sharp bend, so its diameter is taken across the bend.")
    if has_mask and isinstance(lumen.measures["volume_mm3"], Unmeasurable):
        warnings.append("The mask has thrombus but no lumen.")
    if has_mask and not trunk:
        warnings.append(f"Length and diameters could not be measured. {aneurysm.measures['max_diameter_mm']}")
    if coarsened:
        warnings.append("The mask is so large or ragged that its shape was measured on a coarser grid.")
    if z_range_mm:
        warnings.append(f"Only the part from z = {z_range_mm[0]:g} to {z_range_mm[1]:g} mm was measured.")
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
