"""The measures that any label has, whatever it outlines."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import ndimage

from ..io.volume import Volume
from ..voxels import ALL_NEIGHBOURS, bounding_box, crop, to_ras_order
from .result import Morphometry, entry, missing
from .surface import MIN_VOXELS, TOO_SMALL, convex_hull, level_surface, longest_chord, smooth_field, within_budget

SHAPE_KEYS = ("surface_mm2", "max_diameter_mm")
KEYS = ("volume_mm3", "pieces", *SHAPE_KEYS)


def measure_regions(mask: np.ndarray, affine: np.ndarray, labels: Mapping[int, str]) -> Morphometry:
    """For each label, over all its 26-connected ``pieces`` together. ``affine`` maps an index to RAS millimetres."""
    values, surfaces = {}, {}
    for value, name in labels.items():
        region = to_ras_order(Volume(mask == value, affine))
        region = crop(region, bounding_box(region.array) or (slice(0, 1),) * 3)
        measures: dict[str, Any] = {
            "volume_mm3": np.count_nonzero(region.array) * region.voxel_mm3,
            "pieces": ndimage.label(region.array, ALL_NEIGHBOURS)[1],
        }
        thinned = within_budget(region)
        if np.count_nonzero(thinned.array) < MIN_VOXELS:
            measures |= missing(SHAPE_KEYS, TOO_SMALL if region.array.any() else f"The mask has no {name}.")
        else:
            surface = surfaces[name] = level_surface(smooth_field(thinned))
            start, end = longest_chord(surface.vertices[convex_hull(surface.vertices).vertices])
            measures |= {"surface_mm2": surface.area, "max_diameter_mm": np.linalg.norm(end - start)}
        values[name] = entry(measures)
    return Morphometry({"labels": values}, [], surfaces)
