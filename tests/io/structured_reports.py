"""Reading a DICOM report with pydicom alone."""

import pydicom


def code_of(item, sequence="ConceptNameCodeSequence"):
    return item[sequence][0].get("CodeValue") or item[sequence][0].LongCodeValue


def children(item, code):
    return [child for child in item.get("ContentSequence", ()) if code_of(child) == code]


def groups_of(path):
    (measurements,) = children(pydicom.dcmread(path), "126010")
    return {children(group, "112039")[0].TextValue: group for group in measurements.ContentSequence}


def table_of(path):
    """As 3D Slicer fills it: the first group gives the headings, and every row is filled by position.

    A cell is a value and its unit, or None.
    """
    rows = {name: [i for i in group.ContentSequence if i.ValueType == "NUM"] for name, group in groups_of(path).items()}
    headings = [code_of(item) for item in next(iter(rows.values()))]
    return {name: dict(zip(headings, map(_cell, row), strict=True)) for name, row in rows.items()}


def _cell(item):
    cells = (
        (float(one.NumericValue), code_of(one, "MeasurementUnitsCodeSequence")) for one in item.MeasuredValueSequence
    )
    return next(cells, None)
