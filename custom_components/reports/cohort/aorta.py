"""An aorta's measures in brief: its finding, its row of the table and its cells of the index."""

from ...morphometry.aorta.endograft import NECK_KEYS
from ...morphometry.aorta.segments import SEGMENTS
from ...morphometry.aorta.vessels import ILIACS
from .listing import Headline, Layout, Values, completed, part_cells

TUBE_KEYS = (
    *("max_diameter_mm", "max_diameter_above_bifurcation_mm", "volume_mm3", "surface_mm2", "length_mm", "tortuosity"),
    *("max_radius_mm", "mean_radius_mm", "undulation_index"),
)
SEGMENT_KEYS = (
    *("max_diameter_mm", "short_axis_mm", "axial_ap_mm", "axial_transverse_mm", "length_mm", "tortuosity"),
    *("min_lumen_mm", "calcium_mm3"),
)
WHOLE = {
    "aneurysm": TUBE_KEYS,
    "lumen": TUBE_KEYS,
    "thrombus": ("volume_mm3", "fraction", "max_thickness_mm"),
    "sac": ("volume_mm3", "thrombus_volume_mm3", "length_mm"),
}
ALONG = {"sac": ("max_diameter_mm", "segment"), "neck": NECK_KEYS, **dict.fromkeys(SEGMENTS, SEGMENT_KEYS)}
KEYS = {part: (*WHOLE.get(part, ()), *ALONG.get(part, ())) for part in WHOLE | ALONG}
COMPARED = WHOLE | dict.fromkeys(("abdominal", *ILIACS), ("max_diameter_mm",))
FLAGS = ("cut_off", "includes_arch", "bifurcation_found", "has_gap", "in_pieces", "at_kink")
PLACES = {"abdominal": "abdomen", "thoracic": "chest"} | {name: name.replace("_", " ") for name in ILIACS}
HEADLINES = {
    "Abdominal diameter of the labels": ("abdominal", "max_diameter_mm", "mm", 1),
    "Sac": ("sac", "volume_mm3", "mL", 0.001),
    "Thrombus": ("thrombus", "volume_mm3", "mL", 0.001),
}


def aorta_finding(values: Values) -> str:
    """The abdomen first, and then the widest sac of the chest and of each iliac artery."""
    sac, abdominal = values["sac"], values["segments"]["abdominal"]
    widest = (abdominal or values["aneurysm"])["max_diameter_mm"]
    place = "" if not _is_placed(values["segments"]) else " in the abdomen" if abdominal else " in the chest"
    phrases = [f"greatest diameter {widest:.0f} mm{place}"]
    if sac["segment"] in ("suprarenal", "infrarenal"):
        if sac["max_diameter_mm"] < widest:  # the aorta is wider above the renal arteries, but under its limit there
            phrases = [f"{sac['segment']} sac {sac['max_diameter_mm']:.0f} mm", f"suprarenal aorta {widest:.0f} mm"]
        else:
            phrases[0] += f" ({sac['segment']} sac)"
    for segment in ("thoracic", *ILIACS):
        if sizes := [one["max_diameter_mm"] for one in values["sacs"] if one["segment"] == segment]:
            phrases.append(f"{segment.replace('_', ' ')} sac {max(sizes):.0f} mm")
    return "; ".join(phrases)


def greatest_diameter(values: Values) -> Headline:
    """The widest section of the chest, the abdomen and the iliac arteries together, with where it lies."""
    segments = values.get("segments", {})
    places = PLACES if _is_placed(segments) else PLACES | {"abdominal": ""}
    # Of equal ones the first wins, so the whole trunk counts only where no segment holds its widest section.
    parts = [(segments[name], words) for name, words in places.items() if segments.get(name)]
    part, words = max([*parts, (values["aneurysm"], "")], key=lambda pair: pair[0]["max_diameter_mm"] or 0)
    return Headline(part, "max_diameter_mm", "mm", note=words)


def _is_placed(segments: Values) -> bool:
    """Whether a landmark shows which part of the aorta this is."""
    return any(segments.get(name) for name in ("thoracic", "suprarenal", "infrarenal"))


def parts_of(values: Values) -> Values:
    """The entries and the segments side by side, each with all its columns' keys."""
    segments = values.get("segments", {})
    return {part: completed(segments if part in SEGMENTS else values, part, keys) for part, keys in KEYS.items()}


def _rows(values: Values) -> list[Values]:
    renal = values.get("landmarks", {}).get("lowest_renal") or {}
    flags = {flag: values["aneurysm"][flag] for flag in FLAGS}
    return [part_cells(parts_of(values), KEYS) | flags | {"lowest_renal_source": renal.get("source")}]


def _headlines(values: Values) -> list[Headline]:
    parts = parts_of(values)
    others = [Headline(parts[part], key, unit, scale) for part, key, unit, scale in HEADLINES.values()]
    return [greatest_diameter(values), *others]


def _columns(parts: dict[str, tuple[str, ...]]) -> list[str]:
    return [f"{part}_{key}" for part, keys in parts.items() for key in keys]


LAYOUT = Layout(
    (*_columns(WHOLE), *FLAGS, *_columns(ALONG), "lowest_renal_source"),
    _rows,
    ("Greatest diameter anywhere", *HEADLINES),
    _headlines,
    is_measured=lambda values: values["aneurysm"]["max_diameter_mm"] is not None,
)
