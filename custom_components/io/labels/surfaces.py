"""A closed surface, filled on its scan's grid."""

import io
from pathlib import Path

import numpy as np

from ...errors import UserError
from ..grids import LPS_TO_RAS
from ..source import damaged
from ..volume import Volume
from .planes import filled

HEADER_BYTES = 80
OFF_VERTICES = 1e-4  # of a slice: a plane through vertices would cut an outline that is not closed


def filled_surface(path: Path, scan: Volume) -> np.ndarray:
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
    space = "RAS" if b"SPACE=RAS" in content[:HEADER_BYTES].upper() else "LPS"
    mesh.apply_transform(np.linalg.inv(scan.affine) @ (np.eye(4) if space == "RAS" else LPS_TO_RAS))
    inside = np.zeros(scan.array.shape, bool, order="F")
    for level in range(max(int(mesh.bounds[0, 2]), 0), min(int(mesh.bounds[1, 2]) + 1, scan.array.shape[2])):
        edges = trimesh.intersections.mesh_plane(mesh, (0, 0, 1), (0, 0, level + OFF_VERTICES))
        inside[:, :, level] = filled(edges[:, :, :2], inside.shape[:2])
    if not inside.any():
        raise UserError(
            f"{path} misses its scan, when read as {space} millimetres. Check that the two belong together. "
            "A surface is LPS unless its header says SPACE=RAS."
        )
    return inside
