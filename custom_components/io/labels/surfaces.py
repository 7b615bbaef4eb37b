"""Closed surfaces, placed in their scan and filled on its grid."""

import io
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from nibabel.affines import apply_affine

from ...errors import UserError
from ..grids import LPS_TO_RAS
from ..hounsfield import AIR_HU
from ..source import damaged
from ..volume import Volume
from .planes import filled

if TYPE_CHECKING:
    from trimesh import Trimesh

HEADER_BYTES = 80
OFF_VERTICES = 1e-4  # of a slice: a plane through vertices would cut an outline that is not closed
TO_RAS = {"LPS": LPS_TO_RAS, "RAS": np.eye(4)}
SAMPLES = 4000
DEPTH_MM = 1.5  # on each side of a surface: past the scan's blur, and within the smallest aneurysm
EDGE_HU = 20  # a vessel is this much brighter than the fat around it, even with no contrast
LEAST_ON_EDGE, CLEAR_LEAD = 0.5, 0.2  # shares of a surface; by chance, about a third lies on such an edge
LEAST_IN_BODY = 0.5  # of what the other placement has in the body

logger = logging.getLogger(__name__)


def filled_surfaces(paths: Sequence[Path], scan: Volume) -> dict[Path, np.ndarray]:
    """The surfaces of one case. Those that state no space share one, as thrombus alone could not be placed."""
    meshes, stated = {path: _mesh(path) for path in paths}, {path: _stated_space(path) for path in paths}
    unstated = [path for path in paths if not stated[path]]
    shown = {space for path in unstated if (space := _shown_space(meshes[path], scan))}
    if unstated and len(shown) != 1:
        raise UserError(
            f"{unstated[0]} does not say whether it is in LPS or RAS, and no scan shows clearly which is right. "
            "Open it with its scan in 3D Slicer, and save it again: that writes SPACE= into its header."
        )
    if shown == {"RAS"}:
        logger.info("%s states no space. It is read as RAS, because it fits its scan there.", unstated[0])
    return {path: _filled(path, meshes[path], stated[path] or min(shown), scan) for path in paths}


def _mesh(path: Path) -> "Trimesh":
    import trimesh

    content = path.read_bytes()
    try:
        mesh = trimesh.load_mesh(io.BytesIO(content), file_type="stl")
    except Exception as error:  # trimesh has no one type for a broken file
        raise damaged(path, "STL") from error
    if not isinstance(mesh, trimesh.Trimesh) or not len(mesh.faces):
        raise damaged(path, "STL")
    if (np.unique(mesh.edges_sorted, axis=0, return_counts=True)[1] % 2).any():
        raise UserError(f"{path} is an open surface, so it has no inside. Cap its ends and holes, and save it again.")
    return mesh


def _stated_space(path: Path) -> str | None:
    with path.open("rb") as file:
        match = re.search(rb"SPACE=(LPS|RAS)", file.read(HEADER_BYTES).upper())
    return match[1].decode() if match else None


def _shown_space(mesh: "Trimesh", scan: Volume) -> str | None:
    """The two differ by half a turn about the z axis, so on a centred scan both lie in the body.

    The right one follows an edge, with the brighter side within. Brightness alone would choose the spine.
    """
    from scipy import ndimage
    from trimesh.sample import sample_surface

    points, faces = sample_surface(mesh, SAMPLES, seed=0)[:2]
    outwards = mesh.face_normals[faces] * np.sign(mesh.volume) * DEPTH_MM
    in_body, on_edge = {}, {}
    for space, to_ras in TO_RAS.items():
        indices = apply_affine(np.linalg.inv(scan.affine) @ to_ras, [points - outwards, points + outwards])
        inner, outer = ndimage.map_coordinates(scan.array, np.moveaxis(indices, -1, 0), float, order=1, cval=np.nan)
        in_body[space] = np.count_nonzero(inner > AIR_HU / 2)
        on_edge[space] = np.count_nonzero(inner - outer > EDGE_HU) / max(np.isfinite(inner - outer).sum(), 1)
    if in_body["RAS"] <= LEAST_IN_BODY * in_body["LPS"]:
        return "LPS"
    other, best = sorted(on_edge, key=on_edge.__getitem__)
    return best if on_edge[best] >= max(LEAST_ON_EDGE, on_edge[other] + CLEAR_LEAD) else None


def _filled(path: Path, mesh: "Trimesh", space: str, scan: Volume) -> np.ndarray:
    from trimesh.intersections import mesh_plane

    mesh.apply_transform(np.linalg.inv(scan.affine) @ TO_RAS[space])
    inside = np.zeros(scan.array.shape, bool, order="F")
    for level in range(max(int(mesh.bounds[0, 2]), 0), min(int(mesh.bounds[1, 2]) + 1, scan.array.shape[2])):
        edges = mesh_plane(mesh, (0, 0, 1), (0, 0, level + OFF_VERTICES))
        inside[:, :, level] = filled(edges[:, :, :2], inside.shape[:2])
    if not inside.any():
        raise UserError(
            f"{path} misses its scan, when read as {space} millimetres. Check that the two belong together."
        )
    return inside
