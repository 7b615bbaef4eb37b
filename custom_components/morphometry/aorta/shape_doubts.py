"""Where a mask is not shaped like an aorta: one smooth tube, which ends only where the scan or the aorta does."""

from collections.abc import Iterator

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial import KDTree

from ...io.volume import Volume
from ..doubt import Doubt, Sign
from ..grid import plane_axes, to_index, unit
from .labels import LUMEN, THROMBUS, Labels
from .limits import Traced
from .structure import Stretch
from .tracing.sections import Section
from .tracing.trunk import Trunk
from .vessels import TRUNK

NO_AORTA = Doubt("no_aorta", 0.95, "The mask is empty.")
NOT_MEASURABLE = Doubt("no_trunk", 0.95, "The mask is not shaped like a vessel.")
# The amounts that good masks stay under were read from simulated labels, and from a model's masks of real scans.
STOPS_SHORT = Sign("stops_short", 15, 35, "The mask stops {:.0f} mm short of the scan's {side} end.")
GAP = Sign("gap", 0, 4, "{:.0f} mm of the aorta is missing from the mask.")
APART = Sign("apart", 1, 5, "{:.0f} mL of the mask is not part of the aorta.")
MISSHAPEN = Sign("misshapen", 1.2, 2.4, "A section is misshapen: its outline strays {:.1f} mm from an ellipse.")
STEP = Sign("step", 3, 6, "The wall steps by {:.0f} mm from one section to the next.")
WAIST = Sign("waist", 0.2, 0.4, "The aorta narrows by {:.0%} and widens again.")
LONE_THROMBUS = Sign("lone_thrombus", 1, 3, "{:.0f} mL of thrombus is on no aneurysm: it may be a crus or a vein.", 0.6)
LOBES = {  # a lumen may rightly include the roots of its branches
    LUMEN: Sign("lobe", 1.2, 3, "{:.1f} mL of the lumen sticks out from the aorta's side."),
    THROMBUS: Sign("lobe", 0.1, 0.8, "{:.1f} mL of the thrombus sticks out from the aorta's side."),
}
HOLES = Sign("holes", 0.02, 0.06, "{:.0%} of the aorta is unlabelled holes.")

FORK_RADII = 1.5  # this far above the bifurcation, sections begin to take the shape of the two iliac arteries
LOBE_MM = (2.0, 25.0)  # beyond the wall: nearer is its roughness, and farther may be the ascending aorta
ARCH_MM = 50  # from its top: the arch's own branches, and its other limb, lie beside this much of the trunk
LEAST_THROMBUS_MM = 0.5  # averaged around the section
DESCENDING_MM = 160  # this far above the diaphragm the arch begins, where a mask may well end
END_DIRECTION_SECTIONS = 8
LONGEST_SCAN_MM = 2000
WAIST_SECTIONS = 25  # 50 mm: a longer narrow stretch may be the normal aorta between two sacs
NORMAL_RADIUS_MM = 11  # a stretch that is as wide as this is no waist, whatever lies on either side


def shape_doubts(traced: Traced, labels: Labels, scan_grid: Volume) -> Iterator[Doubt]:
    stretch = traced.stretch
    yield from _open_ends(traced, scan_grid)
    yield HOLES.doubt(labels.unlabelled_share)
    yield from _apart(traced, labels)
    if traced.tree.has_gap:
        yield _gap(stretch)
    yield from _lone_thrombus(traced)
    if len(stations := tubular_stations(stretch)) > 2:
        sections = [section for index in stations if (section := stretch.trunk.sections[index])]
        places = stretch.trunk.points[stations]
        misfits = [np.std(_beyond_ellipse(one, one.outline)) for one in sections]
        yield worst(MISSHAPEN, ndimage.median_filter(misfits, 3), places)
        yield worst(STEP, _steps(sections, stations), places)
        yield from _lobe(labels.voxels, traced.stretch.trunk, stations)
        yield worst(WAIST, _waists(stretch.trunk.radii[stations]), places)


def tubular_stations(stretch: Stretch) -> np.ndarray:
    """Those whose section should be a plain slice of a tube."""
    trunk = stretch.trunk
    above_fork = trunk.positions[-1] - trunk.positions > FORK_RADII * np.nan_to_num(trunk.radii)
    return np.flatnonzero(stretch.measured & trunk.whole & (above_fork | (not trunk.ends_at_bifurcation)))


def worst(sign: Sign, amounts: np.ndarray, places: np.ndarray) -> Doubt:
    return sign.doubt(amounts.max(), places[amounts.argmax()])


def _open_ends(traced: Traced, scan_grid: Volume) -> Iterator[Doubt]:
    """How far each end of the trunk could have gone on before it left the scan."""
    stretch, trunk, diaphragm = traced.stretch, traced.stretch.trunk, traced.landmarks.diaphragm
    reaches_arch = trunk.starts_at_arch or (diaphragm is not None and diaphragm.position > DESCENDING_MM)
    ends = (
        ("upper", trunk.points, reaches_arch or not stretch.stations[0]),
        ("lower", trunk.points[::-1], trunk.ends_at_bifurcation or not stretch.stations[-1]),
    )
    for side, points, is_explained in ends:
        if not is_explained:
            onwards = unit(points[0] - points[:END_DIRECTION_SECTIONS][-1])
            index = to_index(scan_grid, points[0] + np.outer(np.arange(LONGEST_SCAN_MM), onwards))
            inside = ((index > -0.5) & (index < np.subtract(scan_grid.array.shape, 0.5))).all(axis=1)
            yield STOPS_SHORT.doubt(inside.sum(), points[0], side=side)


def _gap(stretch: Stretch) -> Doubt:
    """A gap may also lie in a branch, or between the aorta and a stray piece. The trunk has every section then."""
    trunk = stretch.trunk
    empty = np.flatnonzero(stretch.stations & np.isnan(trunk.diameters))
    if not empty.size:
        return Doubt(GAP.code, 0.35, "The mask has a gap.")
    return GAP.doubt(len(empty) * trunk.positions[1], trunk.points[empty[len(empty) // 2]])


def _apart(traced: Traced, labels: Labels) -> Iterator[Doubt]:
    """What is not joined to the aorta, or was taken for another vessel."""
    points = apply_affine(labels.voxels.affine, np.argwhere(labels.voxels.array))
    if len(apart := points[~traced.tree.touches(points)]):
        middle = apart[np.linalg.norm(apart - np.median(apart, axis=0), axis=1).argmin()]
        yield APART.doubt(len(apart) * labels.voxels.voxel_mm3 / 1000, middle)


def _lone_thrombus(traced: Traced) -> Iterator[Doubt]:
    """Each stretch of the trunk that holds thrombus and reaches no sac."""
    vessel, stretch = traced.vessels[TRUNK], traced.stretch
    outer, lumen = np.nan_to_num(vessel.outer.radii), np.nan_to_num(vessel.lumen.radii)
    runs, count = ndimage.label(stretch.measured & (outer - lumen > LEAST_THROMBUS_MM))
    in_sacs = {run for sac in traced.sacs if sac.vessel == TRUNK for run in runs[sac.stretch.stations]}
    for run in set(range(1, count + 1)) - in_sacs:
        areas = np.pi * (outer**2 - lumen**2) * (runs == run)
        yield LONE_THROMBUS.doubt(areas.sum() * vessel.outer.positions[1] / 1000, vessel.outer.points[areas.argmax()])


def _lobe(labels: Volume, trunk: Trunk, stations: np.ndarray) -> Iterator[Doubt]:
    """The largest piece beyond the sections' ellipses. Sections take a flat or thin lobe for a branch, and omit it."""
    cells = np.argwhere(labels.array)
    points = apply_affine(labels.affine, cells)
    nearest, beyond = KDTree(trunk.points).query(points)[1], np.zeros(len(points))
    for index in stations[trunk.positions[stations] > ARCH_MM * trunk.starts_at_arch]:
        if section := trunk.sections[index]:
            beyond[nearest == index] = _beyond_ellipse(section, points[nearest == index])
    for label, sign in LOBES.items():
        sticks_out = (beyond > LOBE_MM[0]) & (beyond < LOBE_MM[1]) & (labels.array[tuple(cells.T)] == label)
        if sticks_out.any():
            lobe = largest_piece(labels.array > 0, sticks_out)
            yield sign.doubt(lobe.sum() * labels.voxel_mm3 / 1000, np.median(points[lobe], axis=0))


def largest_piece(region: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The largest connected part of ``chosen``, which has a value for each voxel of ``region``."""
    filled = np.zeros(region.shape, bool)
    filled[region] = chosen
    pieces = ndimage.label(filled)[0][region]
    return np.asarray(pieces == np.bincount(pieces[chosen]).argmax())


def _beyond_ellipse(section: Section, points: np.ndarray) -> np.ndarray:
    """How far each point lies outside the ellipse that fits the outline best, as its first two harmonics."""

    def waves_and_radii(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = plane_axes(section.normal) @ (places - section.centroid).T
        angles = np.outer(np.arctan2(y, x), (1, 2))
        return np.column_stack([np.ones(len(x)), np.cos(angles), np.sin(angles)]), np.hypot(x, y)

    waves, radii = waves_and_radii(points)
    return radii - waves @ np.linalg.lstsq(*waves_and_radii(section.outline), rcond=None)[0]


def _steps(sections: list[Section], stations: np.ndarray) -> np.ndarray:
    """How far the wall moves sideways from each section to its neighbour, where it moves most."""
    steps = np.zeros(len(sections))
    for index in np.flatnonzero(np.diff(stations) == 1):
        axes = plane_axes(sections[index].normal).T
        here, there = (one.outline @ axes for one in sections[index : index + 2])
        steps[index] = max(np.percentile(KDTree(a).query(b)[0], 90) for a, b in ((here, there), (there, here)))
    return steps


def _waists(radii: np.ndarray) -> np.ndarray:
    radii = np.minimum(radii, NORMAL_RADIUS_MM)
    return 1 - radii / ndimage.grey_closing(radii, WAIST_SECTIONS, mode="nearest")
