"""The data of the interactive viewer: the region around the mask, small enough to carry in the page."""

import base64
import gzip
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import nibabel
import numpy as np
from matplotlib.colors import to_rgb
from numpy.typing import ArrayLike
from scipy import ndimage
from trimesh import Trimesh

from ...io.labels.colours import LABEL_COLOURS
from ...io.volume import Volume
from ...morphometry.grid import resample, to_index, world_bounds
from ...morphometry.lesion.neck import enhanced_blood
from ...morphometry.result import Unmeasurable
from ...morphometry.surface import level_surface, smooth_field, within_budget
from ...voxels import bounding_box, crop
from .result import CaseResult
from .slices import AIR_HU, WINDOW_HU, labelled_surfaces

MARGIN_MM = 20.0
MAX_VOXELS = 2_000_000  # about 2 MB of page
STORED_HU = (-300.0, 1230.0)  # in one byte, at 6 HU a step
WINDOWS_HU = {"Angiography": WINDOW_HU, "Soft tissue": (-160.0, 240.0), "Bone and calcium": STORED_HU}
WIDE_MM = 90.0  # in a wider region a small lesion is only a dot, and the voxels become coarse
FINEST_CLOSE_UP_MM = 0.5
CLOSE_UP_VOXELS = 60  # along a side, at most; the close-up of a large lesion has larger voxels
# The sides of the close-ups, in turn. At 0.5 mm the first ten take about 0.2 MB each, and the others a third of that.
CLOSE_UPS_MM = (30.0,) * 10 + (20.0,) * 110
CLEARANCE_MM = 5.0  # what a view must show around a place
MAX_TRIANGLES = 60_000
THROMBUS_OPACITY = 0.5
ARTERY_COLOUR, ARTERY_OPACITY = "#d9d4cc", 0.5  # a lesion behind its artery still shows


class Target(NamedTuple):
    """A place that has a button in the viewer.

    ``size_mm`` is that of a lesion or a candidate, and ``kind`` is the kind of point that moves a landmark.
    """

    name: str
    ras: Sequence[float]
    size_mm: float = 0.0
    kind: str | None = None


class PointKinds(NamedTuple):
    """The ``names`` that ``--points`` takes, and the kind to offer outside and inside the mask, if one is evident."""

    names: Sequence[str] = ()
    outside: str | None = None
    inside: str | None = None


def viewer_data(
    result: CaseResult, targets: Sequence[Target], kinds: PointKinds, *, of_lesions: bool = False
) -> dict[str, Any] | None:
    """None where there is nothing to show. The views hold the targets, and the places of all doubts and warnings.

    Args:
        of_lesions: add the arteries in 3D and, where the region is wide, a close-up of each place.
    """
    flagged = [doubt.ras_mm for doubt in result.review_score.doubts] + [warning.ras_mm for warning in result.warnings]
    places = [*targets, *(Target("", ras) for ras in flagged if ras)]
    if (bounds := _region(result, places)) is None:
        return None
    step = max(result.mask.spacing.min(), np.cbrt(np.ptp(bounds, axis=0).prod() / MAX_VOXELS))
    hu, labels = _resampled(result.mask, result.scan, bounds, step)
    _keep_lesions(labels, result.morphometry.values.get("lesions", ()))
    finest = max(result.mask.spacing.min(), FINEST_CLOSE_UP_MM)
    is_wide = of_lesions and np.ptp(bounds, axis=0).max() > WIDE_MM
    close_ups = _close_ups(result, [one for one in places if is_wide or not _holds(bounds, one.ras)], finest)
    surfaces = labelled_surfaces(result)
    meshes = [_mesh(mesh, LABEL_COLOURS[label], THROMBUS_OPACITY if label == 2 else 1) for label, mesh in surfaces]
    if of_lesions and surfaces and (arteries := _arteries(hu, labels.array > 0)) is not None:
        meshes.append(_mesh(arteries, ARTERY_COLOUR, ARTERY_OPACITY))
    return {
        "views": [_view(hu, labels), *close_ups],
        "storedHu": STORED_HU if result.scan else None,
        "maskOpacity": 0.35 if result.scan else 0.9,
        "windows": [{"name": name, "hu": window} for name, window in WINDOWS_HU.items()],
        "colours": [_rgb(colour) for colour in LABEL_COLOURS.values()],
        "meshes": meshes,
        "targets": [target._asdict() for target in targets],
        "case": result.name,
        "pointKinds": kinds._asdict(),
    }


def view_of(mask: Volume, scan: Volume | None, bounds: ArrayLike, step_mm: float) -> dict[str, Any]:
    """An entry of the viewer's ``views``: the mask and the scan within RAS ``bounds`` (2, 3), at this voxel size."""
    return _view(*_resampled(mask, scan, np.asarray(bounds, float), step_mm))


def _region(result: CaseResult, places: Sequence[Target]) -> np.ndarray | None:
    """The RAS bounds around the mask and the places. With no mask it is the whole scan, to show what was missed."""
    whole, box = world_bounds(result.mask), bounding_box(result.mask.array)
    if box is None and result.scan:
        return None if any(warning.code == "wrong_body_part" for warning in result.warnings) else whole
    # A mistyped point far outside the scan would make everything coarse, so it gets a close-up instead.
    points = [place.ras for place in places if _holds(whole, place.ras)]
    points += list(world_bounds(crop(result.mask, box))) if box else []
    return np.array([np.min(points, axis=0) - MARGIN_MM, np.max(points, axis=0) + MARGIN_MM]) if points else None


def _close_ups(result: CaseResult, places: Sequence[Target], finest_mm: float) -> list[dict[str, Any]]:
    """Places that lie close together share one."""
    views: list[dict[str, Any]] = []
    for place in places:
        reach = place.size_mm / 2 + CLEARANCE_MM
        if len(views) < len(CLOSE_UPS_MM) and not any(_holds(view["bounds"], place.ras, reach) for view in views):
            side = max(CLOSE_UPS_MM[len(views)], 2 * reach + place.size_mm / 2)
            bounds = np.add(place.ras, np.outer([-0.5, 0.5], [side] * 3))
            views.append(view_of(result.mask, result.scan, bounds, max(finest_mm, side / CLOSE_UP_VOXELS)))
    return views


def _holds(bounds: ArrayLike, ras: Sequence[float], margin_mm: float = 0.0) -> bool:
    low, high = np.asarray(bounds)
    return bool(((low + margin_mm <= ras) & (ras <= high - margin_mm)).all())


def _resampled(mask: Volume, scan: Volume | None, bounds: np.ndarray, step_mm: float) -> tuple[Volume, Volume]:
    labels = resample(mask, bounds, step_mm, order=0)
    if scan is None:
        return Volume(np.full_like(labels.array, AIR_HU), labels.affine), labels
    return resample(scan, bounds, step_mm, outside=AIR_HU), labels


def _keep_lesions(labels: Volume, lesions: Sequence[dict[str, Any]]) -> None:
    """Each lesion keeps at least a voxel, however coarse the grid."""
    for lesion in lesions:
        cell = tuple(np.rint(to_index(labels, np.array(lesion["point_ras_mm"]))).astype(int))
        labels.array[cell] = max(labels.array[cell], 1)


def _view(hu: Volume, labels: Volume) -> dict[str, Any]:
    low, high = STORED_HU
    slope = (high - low) / 255
    return {
        "scan": _nifti(Volume(np.rint((hu.array.clip(low, high) - low) / slope), hu.affine), slope, low),
        "mask": _nifti(Volume(np.where(labels.array > max(LABEL_COLOURS), 0, labels.array), labels.affine)),
        "bounds": world_bounds(labels).tolist(),
        "stepMm": float(labels.spacing[0]),
    }


def _arteries(scan: Volume, lesions: np.ndarray) -> Trimesh | None:
    """The bright vessels joined to the lesions, so that these do not float in the dark. For display only."""
    step = float(scan.spacing[0])
    try:
        blood = enhanced_blood(scan.array, lesions, step, step, share=0.45)
    except Unmeasurable:
        return None
    vessels = within_budget(Volume(ndimage.binary_propagation(lesions, mask=blood) & ~lesions, scan.affine))
    return level_surface(smooth_field(vessels)) if vessels.array.any() else None


def _rgb(colour: str) -> list[int]:
    return [round(255 * part) for part in to_rgb(colour)]


def _mesh(mesh: Trimesh, colour: str, opacity: float) -> dict[str, Any]:
    return {"mz3": _mz3(mesh), "colour": _rgb(colour), "opacity": opacity}


def _nifti(volume: Volume, slope: float = 1.0, intercept: float = 0.0) -> str:
    image = nibabel.Nifti1Image(volume.array.astype(np.uint8), volume.affine)
    image.header.set_slope_inter(slope, intercept)
    image.header.set_xyzt_units("mm")
    return _packed(image.to_bytes())


def _mz3(mesh: Trimesh) -> str:
    """NiiVue's own mesh format: unlike STL it shares vertices, so it is small and shades smoothly."""
    vertices, faces = _simplified(mesh)
    has_faces_and_vertices = 3
    header = struct.pack("<2sHIII", b"MZ", has_faces_and_vertices, len(faces), len(vertices), 0)
    return _packed(header + faces.astype("<i4").tobytes() + vertices.astype("<f4").tobytes())


def _simplified(mesh: Trimesh) -> tuple[np.ndarray, np.ndarray]:
    """Merge the vertices within each cell of a grid that leaves about ``MAX_TRIANGLES``. For display only."""
    if len(mesh.faces) <= MAX_TRIANGLES:
        return mesh.vertices, mesh.faces
    cells = ((mesh.vertices - mesh.bounds[0]) / np.sqrt(2.5 * mesh.area / MAX_TRIANGLES)).astype(int)
    _, merged = np.unique(np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1), return_inverse=True)
    vertices = np.stack([np.bincount(merged, column) for column in mesh.vertices.T], 1) / np.bincount(merged)[:, None]
    faces = merged[mesh.faces]
    return vertices, faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]


def _packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, compresslevel=4, mtime=0)).decode()
