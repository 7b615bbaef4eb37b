"""The words for a measure's key."""

from collections.abc import Collection

UNITS = {"_mm3": "mm³", "_mm2": "mm²", "_mm": "mm", "_degrees": "°"}
STRUCTURES = {"aneurysm": "lumen and thrombus", "abdominal": "abdominal aorta"}
MEASURES = {
    "max_diameter_above_bifurcation": "height of the widest section above the bifurcation",
    "fraction": "share of the volume",
    "surface": "surface area",
}


def structure_name(structure: str, labels: Collection[str] = ()) -> str:
    """One of a task's ``labels`` keeps the name that its user gave it."""
    return (structure if structure in labels else STRUCTURES.get(structure, structure)).replace("_", " ")


def measure_name(key: str, labels: Collection[str] = ()) -> str:
    """
    >>> measure_name("left_iliac.max_diameter_mm"), measure_name("lesion.aspect_ratio")
    ('Left iliac: greatest diameter, mm', 'Lesion: aspect ratio')
    """
    structure, _, measure = key.rpartition(".")
    suffix = next(filter(measure.endswith, UNITS), "")
    measure = measure.removesuffix(suffix)
    words = f"{structure_name(structure, labels)}: {MEASURES.get(measure, measure.replace('max_', 'greatest '))}"
    words = words.replace("_", " ") + (f", {UNITS[suffix]}" if suffix else "")
    return words[0].upper() + words[1:]
