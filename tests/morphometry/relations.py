"""Everything that must hold between the measures, flags and warnings of one result.

Each function yields a relation in words, and whether it holds. A relation with an unmeasured side holds.
"""

import math
from itertools import pairwise

import numpy as np

ROUNDING = 0.005
LIMITS_MM = {"thoracic": 40, "suprarenal": 40, "abdominal": 30, "infrarenal": 30, "left_iliac": 18, "right_iliac": 18}


def contradictions(result):
    values, codes = result.values, {notice.code for notice in result.warnings + result.notes}
    relations = lesion_relations(values["lesions"], codes) if "lesions" in values else aorta_relations(values, codes)
    return [words for words, holds in relations if not holds]


def rising(words, *numbers):
    known = [number for number in numbers if number is not None]
    return f"{words}: {numbers}", all(low <= high + ROUNDING for low, high in pairwise(known))


def ordered(name, part, *keys):
    """Each of ``keys`` is a measure of ``part``, or a bound."""
    return rising(f"{name}, {' <= '.join(map(str, keys))}", *(part[k] if isinstance(k, str) else k for k in keys))


def same(words, one, other):
    return f"{words}: {one} and {other}", None in (one, other) or math.isclose(one, other, rel_tol=2e-3, abs_tol=0.01)


def chord_of(name, part):
    ends = part["max_diameter_ends_ras_mm"]
    return same(f"{name}, the diameter and its ends", part["max_diameter_mm"], ends and math.dist(*ends))


def lesion_relations(lesions, codes):
    yield rising("the largest lesion is first", *(lesion["volume_mm3"] for lesion in reversed(lesions)))
    for flag in ("cut_off", "few_voxels", "neck_ambiguous"):
        yield f"{flag} and its warning", any(lesion[flag] for lesion in lesions) == (flag in codes)
    for lesion in lesions:
        name, diameter = f"lesion {lesion['number']}", lesion["max_diameter_mm"]
        yield chord_of(name, lesion)
        yield ordered(name, lesion, 0.1, "neck_diameter_mm", "neck_max_mm", "width_mm", "max_diameter_mm")
        yield ordered(name, lesion, 0, "height_mm", "max_diameter_mm")
        yield ordered(name, lesion, 0, "undulation_index", 1)
        for key in ("dome_to_neck", "bottleneck_factor"):
            yield ordered(name, lesion, 1, key)
        for key in ("nonsphericity_index", "ellipticity_index"):
            yield ordered(name, lesion, key, 1)
        if diameter and not lesion["few_voxels"]:
            yield ordered(name, lesion, "volume_mm3", np.pi / 6 * diameter**3 * 1.05)  # voxels against a smooth surface
        if neck := lesion["neck_diameter_mm"]:
            yield same(f"{name}, aspect ratio", lesion["aspect_ratio"], lesion["height_mm"] / neck)
            yield same(f"{name}, dome to neck", lesion["dome_to_neck"], lesion["width_mm"] / lesion["neck_max_mm"])
            yield ordered(name, lesion, "bottleneck_factor", lesion["width_mm"] / neck)
        if parent := lesion["parent_diameter_mm"]:
            yield ordered(name, lesion, lesion["height_mm"] / parent, "size_ratio", diameter / parent)


def aorta_relations(values, codes):
    whole, lumen, thrombus, neck = (values[name] for name in ("aneurysm", "lumen", "thrombus", "neck"))
    segments = {name: part for name, part in values["segments"].items() if part and name != "reasons"}
    yield from _flags(whole, values["sacs"], values["landmarks"], codes)
    yield from _segments(segments, whole)
    yield from _sacs(values, segments)
    for name, part in (("whole aorta", whole), ("lumen", lumen)):
        yield chord_of(name, part)
        yield ordered(name, part, 0, "mean_radius_mm", "max_radius_mm", (part["max_diameter_mm"] or np.inf) / 2)
        yield ordered(name, part, 1, "tortuosity")
        yield ordered(name, part, 0, "undulation_index", 1)
        if profile := part["profile"]:
            yield ordered(name, part, max(filter(None, profile["diameter_mm"])), "max_diameter_mm")
    for key in ("volume_mm3", "max_diameter_mm", "max_radius_mm"):
        yield rising(f"the lumen is within the whole, {key}", lumen[key], whole[key])
    if whole["volume_mm3"]:
        yield same("the volumes add up", (lumen["volume_mm3"] or 0) + thrombus["volume_mm3"], whole["volume_mm3"])
        yield same("the thrombus's share", thrombus["fraction"], thrombus["volume_mm3"] / whole["volume_mm3"])
        yield "no thrombus has no thickness", thrombus["volume_mm3"] > 0 or thrombus["max_thickness_mm"] is None
    yield ordered("neck", neck, 0, "length_mm", whole["length_mm"])
    yield ordered("neck", neck, 0, "diameter_mm", whole["max_diameter_mm"])
    yield ordered("neck", neck, 0, "angle_degrees", 180)


def _flags(whole, sacs, landmarks, codes):
    for flag in ("cut_off", "includes_arch", "has_gap", "in_pieces", "at_kink"):
        yield f"{flag} and its warning", whole[flag] == (flag in codes)
    yield "cut_off and that of the sacs", whole["cut_off"] == any(sac["cut_off"] for sac in sacs)
    found = whole["bifurcation_found"]
    yield "the bifurcation and its flag", found == bool(landmarks["bifurcation"]) == bool(whole["bifurcation_ras_mm"])
    yield "the bifurcation and its note", whole["length_mm"] is None or found != ("no_bifurcation" in codes)
    levels = (landmarks[name] for name in ("diaphragm", "lowest_renal", "bifurcation"))
    yield rising("the landmarks run downwards", *(level and level["position_mm"] for level in levels))


def _segments(segments, whole):
    for name, part in segments.items():
        yield chord_of(name, part)
        yield ordered(name, part, 0, "min_lumen_mm", "short_axis_mm", "max_diameter_mm")
        yield ordered(name, part, 1, "tortuosity")
        yield ordered(name, part, 0, "calcium_mm3")
    nested = [("suprarenal", "abdominal"), ("infrarenal", "abdominal"), ("thoracic", "whole"), ("abdominal", "whole")]
    parts = segments | {"whole": whole}
    for inner, outer in (pair for pair in nested if set(pair) <= parts.keys()):
        for key in ("max_diameter_mm", "length_mm", "calcium_mm3"):
            yield rising(f"{inner} is within {outer}, {key}", parts[inner][key], parts[outer].get(key))
        yield rising(f"{outer} holds {inner}'s lumen", parts[outer].get("min_lumen_mm"), parts[inner]["min_lumen_mm"])


def _sacs(values, segments):
    whole, sacs = values["aneurysm"], values["sacs"]
    yield "the abdominal sac is one of the sacs", values["sac"]["segment"] is None or values["sac"] in sacs
    for sac in sacs:
        name, limit, (start, end) = f"{sac['segment']} sac", LIMITS_MM[sac["segment"]], sac["limits_mm"]
        vessel = segments.get(sac["segment"], {}) if "iliac" in sac["segment"] else whole
        yield chord_of(name, sac)
        yield ordered(name, sac, limit, "max_diameter_mm", segments.get(sac["segment"], {}).get("max_diameter_mm"))
        yield ordered(name, sac, 1 if sac["max_diameter_mm"] > limit + 1.5 else 4, "length_mm", vessel.get("length_mm"))
        yield same(f"{name}, its length and its limits", sac["length_mm"], end - start)
        yield ordered(name, sac, start, "max_diameter_position_mm", end)
        yield ordered(name, sac, 0, "thrombus_volume_mm3", "volume_mm3", whole["volume_mm3"])
        yield ordered(name, sac, "thrombus_volume_mm3", values["thrombus"]["volume_mm3"])
    for name, part in segments.items():
        if name != "abdominal" and part["max_diameter_mm"] > LIMITS_MM[name] + 1.5:
            own = [sac for sac in sacs if sac["segment"] == name or "iliac" not in sac["segment"] + name]
            at = part["max_diameter_position_mm"]
            yield f"{name} is wide, so it has a sac", any(s["limits_mm"][0] <= at <= s["limits_mm"][1] for s in own)
