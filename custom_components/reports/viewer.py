"""The data of the interactive viewer: the region around the mask, small enough to carry in the page."""

import base64
import gzip
import struct
from typing import Any

import nibabel
import numpy as np
from matplotlib.colors import to_rgb
from scipy import ndimage
from trimesh import Trimesh

from ..io.labels.colours import LABEL_COLOURS
from ..io.volume import Volume
from ..morphometry.grid import resample
from ..morphometry.neck import enhanced_blood
from ..morphometry.result import Unmeasurable
from ..morphometry.surface import level_surface, smooth_field, within_budget
from .result import CaseResult
from .slices import AIR_HU, WINDOW_HU, labelled_surfaces

MARGIN_MM = 20.0
MAX_VOXELS = 2_000_000  # about 2 MB of page
STORED_HU = (-300.0, 1230.0)  # in one byte, at 6 HU a step
MAX_TRIANGLES = 60_000
THROMBUS_OPACITY = 0.5
ARTERY_COLOUR = "#d9d4cc"


def viewer_data(
    result: CaseResult, targets: dict[str, list[float]], *, with_arteries: bool = False
) -> dict[str, Any] | None:
    """``targets`` are named RAS points that the reader can jump to. None where there is no surface to show."""
    surfaces = labelled_surfaces(result)
    if not surfaces:
        return None
    corners = np.vstack([mesh.bounds for _, mesh in surfaces])
    bounds = np.array([corners.min(axis=0) - MARGIN_MM, corners.max(axis=0) + MARGIN_MM])
    step = max(result.mask.spacing.min(), np.cbrt(np.ptp(bounds, axis=0).prod() / MAX_VOXELS))
    labels = resample(result.mask, bounds, step, order=0)
    mask = labels.array
    hu = resample(result.scan, bounds, step, outside=AIR_HU).array if result.scan else np.full(mask.shape, AIR_HU)
    meshes = [_mesh(mesh, LABEL_COLOURS[label], THROMBUS_OPACITY if label == 2 else 1) for label, mesh in surfaces]
    if with_arteries and (arteries := _arteries(Volume(hu, labels.affine), mask > 0)) is not None:
        meshes.append(_mesh(arteries, ARTERY_COLOUR, 1))
    slope = (STORED_HU[1] - STORED_HU[0]) / 255
    return {
        "scan": _nifti(Volume(np.rint(np.interp(hu, STORED_HU, (0, 255))), labels.affine), slope, STORED_HU[0]),
        "mask": _nifti(Volume(np.where(mask > max(LABEL_COLOURS), 0, mask), labels.affine)),
        "maskOpacity": 0.35 if result.scan else 0.9,
        "window": WINDOW_HU,
        "colours": [_rgb(colour) for colour in LABEL_COLOURS.values()],
        "meshes": meshes,
        "targets": [{"name": name, "ras": point} for name, point in targets.items()],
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
