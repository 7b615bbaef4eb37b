"""Centrelines for 3D Slicer and for VTK. Each line is rows of RAS x, y, z and radius, in millimetres."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from ...io.atomic import write_bytes, write_json

SUFFIXES = (".mrk.json", ".vtp")
# Slicer knows the format by this name, and does not fetch it.
SCHEMA = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"


def write_centrelines(stem: Path, lines: dict[str, np.ndarray]) -> None:
    markups, polydata = (stem.with_name(stem.name + suffix) for suffix in SUFFIXES)
    write_json(markups, {"@schema": SCHEMA, "markups": [_curve(name, rows.round(3)) for name, rows in lines.items()]})
    write_bytes(polydata, tostring(_polydata(list(lines.values())), "utf-8", xml_declaration=True))


def _curve(name: str, rows: np.ndarray) -> dict[str, object]:
    radii = {"name": "Radius", "enabled": True, "units": "mm", "controlPointValues": rows[:, 3].tolist()}
    return {
        "type": "Curve",
        "name": name,
        "coordinateSystem": "RAS",
        "coordinateUnits": "mm",
        "locked": True,
        "controlPoints": [{"label": "", "position": point} for point in rows[:, :3].tolist()],
        "measurements": [radii],
    }


def _polydata(lines: list[np.ndarray]) -> Element:
    def array(parent: Element, name: str, kind: str, values: np.ndarray, tag: str = "DataArray", **more: str) -> None:
        SubElement(parent, tag, more, Name=name, type=kind, format="ascii").text = " ".join(map(str, values.ravel()))

    rows, root = np.vstack(lines).round(3), Element("VTKFile", type="PolyData", version="0.1")
    data = SubElement(root, "PolyData")
    # Without this field, Slicer takes the points for LPS.
    array(SubElement(data, "FieldData"), "SPACE", "String", np.array([*b"RAS\0"]), "Array", NumberOfTuples="1")
    piece = SubElement(data, "Piece", NumberOfPoints=str(len(rows)), NumberOfLines=str(len(lines)))
    array(SubElement(piece, "PointData", Scalars="Radius"), "Radius", "Float32", rows[:, 3])
    array(SubElement(piece, "Points"), "Points", "Float32", rows[:, :3], NumberOfComponents="3")
    cells = SubElement(piece, "Lines")
    array(cells, "connectivity", "Int32", np.arange(len(rows)))
    array(cells, "offsets", "Int32", np.cumsum([len(line) for line in lines]))
    return root
