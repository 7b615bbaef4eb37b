"""The data of the interactive viewer: the region around the mask, small enough to carry in the page."""

import base64
import gzip
import struct
from collections.abc import Sequence
from typing import Any

import nibabel
import numpy as np
from matplotlib.colors import to_rgb
from scipy import ndimage
from trimesh import Trimesh

from ..io.labels.colours import LABEL_COLOURS
from ..io.volume import Volume
from ..morphometry.grid import resample, to_index, world_bounds
from ..morphometry.neck import enhanced_blood
from ..morphometry.result import Unmeasurable
from ..morphometry.surface import level_surface, smooth_field, within_budget
from ..voxels import bounding_box, crop
from .result import CaseResult
from .slices import AIR_HU, WINDOW_HU, labelled_surfaces

MARGIN_MM = 20.0
MAX_VOXELS = 2_000_000  # about 2 MB of page
STORED_HU = (-300.0, 1230.0)  # in one byte, at 6 HU a step
WHOLE_SCAN_VOXELS = 700_000  # about 3 mm for an abdomen, which is enough to point at its aorta
WINDOWS_HU = {"Angiography": WINDOW_HU, "Soft tissue": (-160.0, 240.0), "Bone and calcium": STORED_HU}
COARSE = 1.5  # times the scan's own voxel
MAX_CLOSE_UPS, CLOSE_UP_MM, FINEST_CLOSE_UP_MM = 10, 30.0, 0.5  # about 0.2 MB each
MAX_TRIANGLES = 60_000
THROMBUS_OPACITY = 0.5
ARTERY_COLOUR = "#d9d4cc"


def viewer_data(
    result: CaseResult,
    targets: dict[str, list[float]],
    point_kinds: Sequence[str] = (),
    *,
    with_arteries: bool = False,
    with_close_ups: bool = False,
    even_if_empty: bool = False,
) -> dict[str, Any] | None:
    """None where there is nothing to show.

    Args:
        targets: named RAS points that the reader can jump to. The places of the review's doubts are added.
        point_kinds: those that the reader can take a line for ``--points`` of.
        with_close_ups: where the targets lie so far apart that the region is coarse, give the first a finer one each.
        even_if_empty: with no mask, show the whole scan, so that the reader can point at what was missed.
    """
    bounds, step = _region(result, list(targets.values()), even_if_empty)
    if bounds is None:
        return None
    hu, labels = _resampled(result, bounds, step)
    views = [_view(hu, labels)]
    places: list[dict[str, Any]] = [{"name": name, "ras": point, "view": 0} for name, point in targets.items()]
    finest = max(result.mask.spacing.min(), FINEST_CLOSE_UP_MM)
    if with_close_ups and step > COARSE * finest:
        for place, point in zip(places[:MAX_CLOSE_UPS], targets.values(), strict=False):
            place["view"] = len(views)
            views.append(_view(*_resampled(result, point + np.outer([-1, 1], [CLOSE_UP_MM / 2] * 3), finest)))
    for number, doubt in enumerate(result.review.doubts, 1):
        if doubt.ras_mm:
            view = next((one["view"] for one in places if np.allclose(one["ras"], doubt.ras_mm, atol=0.1)), 0)
            places.append({"name": f"Reason {number}", "ras": doubt.ras_mm, "view": view, "inline": True})
    surfaces = labelled_surfaces(result)
    meshes = [_mesh(mesh, LABEL_COLOURS[label], THROMBUS_OPACITY if label == 2 else 1) for label, mesh in surfaces]
    if with_arteries and surfaces and (arteries := _arteries(hu, labels.array > 0)) is not None:
        meshes.append(_mesh(arteries, ARTERY_COLOUR, 1))
    return {
        "views": views,
        "maskOpacity": 0.35 if result.scan else 0.9,
        "windows": [{"name": name, "hu": window} for name, window in WINDOWS_HU.items()],
        "colours": [_rgb(colour) for colour in LABEL_COLOURS.values()],
        "meshes": meshes,
        "targets": places,
        "case": result.name,
        "pointKinds": list(point_kinds),
    }


def _region(result: CaseResult, targets: list[list[float]], even_if_empty: bool) -> tuple[np.ndarray | None, float]:
    """The RAS bounds to show, and the size of a voxel at which they fit in the page."""
    box = bounding_box(result.mask.array)
    points = [*targets, *(world_bounds(crop(result.mask, box)) if box else ())]
    if points:
        bounds, voxels = np.array([np.min(points, axis=0) - MARGIN_MM, np.max(points, axis=0) + MARGIN_MM]), MAX_VOXELS
    elif even_if_empty and result.scan and all(warning.code != "wrong_body_part" for warning in result.warnings):
        bounds, voxels = world_bounds(result.scan), WHOLE_SCAN_VOXELS
    else:
        return None, 0.0
    return bounds, max(result.mask.spacing.min(), np.cbrt(np.ptp(bounds, axis=0).prod() / voxels))


def _resampled(result: CaseResult, bounds: np.ndarray, step: float) -> tuple[Volume, Volume]:
    """The scan and the mask. Each lesion keeps at least a voxel, however coarse the grid."""
    labels = resample(result.mask, bounds, step, order=0)
    for lesion in result.morphometry.values.get("lesions", ()):
        cell = np.rint(to_index(labels, np.array(lesion["point_ras_mm"]))).astype(int)
        if ((cell >= 0) & (cell < labels.array.shape)).all():
            labels.array[tuple(cell)] = max(labels.array[tuple(cell)], 1)
    if result.scan is None:
        return Volume(np.full(labels.array.shape, AIR_HU), labels.affine), labels
    return resample(result.scan, bounds, step, outside=AIR_HU), labels


def _view(hu: Volume, labels: Volume) -> dict[str, str]:
    slope = (STORED_HU[1] - STORED_HU[0]) / 255
    return {
        "scan": _nifti(Volume(np.rint(np.interp(hu.array, STORED_HU, (0, 255))), hu.affine), slope, STORED_HU[0]),
        "mask": _nifti(Volume(np.where(labels.array > max(LABEL_COLOURS), 0, labels.array), labels.affine)),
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
