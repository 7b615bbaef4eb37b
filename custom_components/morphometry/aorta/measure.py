"""The morphometry of an aorta from its lumen and thrombus labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from trimesh import Trimesh

from ...errors import UserError
from ...io.points import Point
from ...io.volume import Volume
from ...voxels import to_ras_order
from ..doubt import weighty
from ..flow import aortic_flow_surface
from ..result import Morphometry, Unmeasurable, entry, missing, no_flow_surface
from .endograft import NECK_KEYS, measure_neck
from .image_doubts import image_doubts
from .labels import EVERYWHERE, Labels
from .landmarks import LANDMARKS, find_landmarks, given_point
from .limits import Traced, aorta_limits
from .sacs import SAC_KEYS, find_sacs, measure_sacs
from .segments import SEGMENTS, measure_segments
from .shape_doubts import NO_AORTA, NOT_MEASURABLE, shape_doubts
from .structure import Stretch, measure_structure
from .thrombus import measure_thrombus
from .tracing.tree import VesselTree
from .vessels import TRUNK, Fields, Vessel, trace_vessels

POINT_KINDS = ("aorta", "renal", "bifurcation")


def measure_aorta(
    mask: np.ndarray,
    affine: np.ndarray,
    *,
    image: np.ndarray | None = None,
    z_range_mm: tuple[float, float] | None = None,
    points: Sequence[Point] = (),
    flow_surface: bool = False,
) -> Morphometry:
    """Measure ``mask`` (1 = lumen, 2 = thrombus), whose ``affine`` maps an index to RAS millimetres.

    docs/measurements.md defines the entries of the result's ``values``.

    Args:
        image: the scan in HU on the same grid, which shows the lungs, the renal arteries and calcium.
        z_range_mm: the lowest and highest RAS z to measure.
        points: an ``aorta`` point picks the piece to measure, and the other kinds place their landmarks.
        flow_surface: also make the lumen's surface with open ends.
    """
    z_range = (z_range_mm[0], z_range_mm[1]) if z_range_mm else EVERYWHERE
    if not z_range[0] < z_range[1]:
        raise UserError(f"The z range must be LOW,HIGH in millimetres with LOW below HIGH, but it is {z_range_mm}.")
    if image is not None and image.shape != mask.shape:
        raise ValueError(f"The image must have the mask's shape {mask.shape}, but it has {image.shape}.")
    scan_grid = to_ras_order(Volume(mask, affine))
    scan = None if image is None else to_ras_order(Volume(image, affine))
    labels = Labels(scan_grid, z_range)
    traced: Traced | None
    outer: Stretch | Unmeasurable
    lumen: Stretch | Unmeasurable
    try:
        traced = found = _trace(labels, scan, z_range, points)
    except Unmeasurable as reason:
        traced, outer, lumen, along = None, reason, reason, _nothing_along(reason)
        flags, warnings, notes = aorta_limits(scan_grid, labels, reason, z_range_mm)
        doubts = [NOT_MEASURABLE if labels.outer.volume_mm3 else NO_AORTA]
    else:
        outer, lumen = found.stretch, _open_stretch(found.vessels[TRUNK], z_range)
        along = _along(found, labels, scan_grid, scan, z_range)
        flags, warnings, notes = aorta_limits(scan_grid, labels, found, z_range_mm)
        doubts = [*shape_doubts(found, labels, scan_grid), *(image_doubts(found, labels, scan) if scan else ())]
    values = {
        "lumen": entry(measure_structure(labels.lumen.volume_mm3, labels.lumen.surface, lumen)),
        "aneurysm": entry(measure_structure(labels.outer.volume_mm3, labels.outer.surface, outer) | flags),
        "thrombus": entry(measure_thrombus(labels, traced.tree if traced else None)),
        **along,
    }
    shapes = {"lumen": labels.lumen, "aneurysm": labels.outer, "thrombus": labels.thrombus}
    surfaces = {name: shape.surface for name, shape in shapes.items() if not isinstance(shape.surface, Unmeasurable)}
    centrelines, flow = _centrelines(traced.vessels) if traced else {}, {}
    try:
        flow = {"lumen": _flow_surface(labels, traced)} if flow_surface else {}
    except Unmeasurable as reason:
        warnings.append(no_flow_surface("the lumen", reason))
    return Morphometry(values, warnings, surfaces, centrelines, flow, notes, weighty(doubts))


def _centrelines(vessels: dict[str, Vessel]) -> dict[str, dict[str, np.ndarray]]:
    lumens = {name: vessel.lumen.with_radii() for name, vessel in vessels.items() if vessel.is_open.any()}
    outer = {name: vessel.outer.with_radii() for name, vessel in vessels.items()}
    return {"aneurysm": outer} | ({"lumen": lumens} if lumens else {})


def _flow_surface(labels: Labels, traced: Traced | None) -> Trimesh:
    if traced is None or labels.lumen.field is None:
        raise Unmeasurable("It has no centreline.")
    return aortic_flow_surface(labels.lumen.field, [vessel.lumen for vessel in traced.vessels.values()])


def _trace(labels: Labels, scan: Volume | None, z_range: tuple[float, float], points: Sequence[Point]) -> Traced:
    field, whole = labels.outer.field, labels.outer.whole_surface
    if isinstance(labels.outer.surface, Unmeasurable):
        raise labels.outer.surface
    assert field is not None and whole is not None
    fields = Fields(field, labels.lumen.field, labels.thrombus.mask, np.asarray(whole.vertices))
    aorta, renal, bifurcation = (given_point(points, kind, field, fields.wall) for kind in POINT_KINDS)
    tree = VesselTree(field, aorta)
    vessels = trace_vessels(fields, tree, bifurcation)
    stretch = Stretch.within(vessels[TRUNK].outer, z_range)
    landmarks = find_landmarks(vessels[TRUNK], scan, renal, bifurcation_given=bifurcation is not None)
    return Traced(tree, vessels, stretch, landmarks, find_sacs(vessels, landmarks, z_range))


def _open_stretch(vessel: Vessel, z_range: tuple[float, float]) -> Stretch | Unmeasurable:
    """The lumen's, without an occlusion at either end."""
    closed = ~vessel.is_open & np.isfinite(vessel.outer.diameters)
    if closed.all() or not vessel.is_open.any():
        return Unmeasurable("The trunk holds no lumen.")
    positions, (first, last) = vessel.lumen.positions, np.flatnonzero(vessel.is_open)[[0, -1]]
    try:
        start, end = positions[first if closed[:first].any() else 0], positions[last if closed[last:].any() else -1]
        return Stretch.within(vessel.lumen, z_range).part(start, end)
    except Unmeasurable as reason:
        return reason


def _along(
    traced: Traced, labels: Labels, scan_grid: Volume, scan: Volume | None, z_range: tuple[float, float]
) -> dict[str, Any]:
    sacs, sac = measure_sacs(traced.sacs, traced.landmarks, labels.voxels, traced.vessels, scan_grid)
    return {
        "sac": entry(sac),
        "sacs": [entry(one) for one in sacs],
        "landmarks": entry(traced.landmarks.measures()),
        "segments": entry(measure_segments(traced.vessels, traced.landmarks, labels, scan, z_range)),
        "neck": entry(measure_neck(traced.stretch, traced.landmarks, traced.sacs)),
    }


def _nothing_along(reason: Unmeasurable) -> dict[str, Any]:
    groups = {"sac": SAC_KEYS, "landmarks": LANDMARKS, "segments": SEGMENTS, "neck": NECK_KEYS}
    return {name: entry(missing(keys, reason)) for name, keys in groups.items()} | {"sacs": []}
