"""STL files in RAS millimetres."""

from pathlib import Path

from trimesh import Trimesh
from trimesh.exchange.stl import export_stl

from ...io.atomic import write_bytes

# 3D Slicer reads an STL as LPS, turned half a circle from the scan, unless its header says otherwise.
HEADER = b"aneurysm-bundles surface, in mm. SPACE=RAS".ljust(80)


def write_surfaces(folder: Path, surfaces: dict[str, Trimesh]) -> None:
    """Write ``<name>.stl`` for each surface."""
    for name, surface in surfaces.items():
        write_bytes(folder / f"{name}.stl", HEADER + export_stl(surface)[len(HEADER) :])
