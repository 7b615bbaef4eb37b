"""Preprocessed cases on disk. Patches are read through memory maps, so memory does not grow with the data set."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from .. import __version__
from ..io import Volume, atomic_path, read_json, write_json
from ..recipe import Recipe
from ..tasks import HEAD
from ..transforms import to_working_grid
from ..transforms.landmarks import ENHANCED_HU, cerebral_vessels
from ..transforms.resample import Grid, resample_label
from ..voxels import ALL_NEIGHBOURS

FORMAT_VERSION = 1
CENTRES_PER_POOL = 2000
THICK_MM = 3
KNOT_MM = 7
DENSEST_CONTRAST_HU = 650
ARRAYS = ("image", "label", "centres")


def digest_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class CachedCase:
    """One case on a recipe's working grid. Its name is a hash of all that went into it, so it is never stale."""

    stem: Path

    @classmethod
    def locate(cls, folder: Path, input_digest: str, recipe: Recipe) -> "CachedCase":
        return cls(
            folder / digest_of(FORMAT_VERSION, __version__, input_digest, recipe.bundle, recipe.spacing, recipe.crop)
        )

    def exists(self) -> bool:
        return all(self.stem.with_suffix(suffix).is_file() for suffix in (".json", *(f".{a}.npy" for a in ARRAYS)))

    def facts(self) -> dict[str, Any]:
        return read_json(self.stem.with_suffix(".json"))

    def array(self, name: str) -> np.ndarray:
        return np.load(self.stem.with_suffix(f".{name}.npy"), mmap_mode="r")

    def volumes(self) -> tuple[Volume, Volume]:
        """The scan in Hounsfield units, and its label."""
        affine = np.array(self.facts()["affine"])
        return Volume(self.array("image"), affine), Volume(self.array("label"), affine)

    def store(self, scan: Volume, label: Volume, recipe: Recipe, facts: dict[str, Any]) -> None:
        image = to_working_grid(scan, recipe)
        classes = resample_label(label, Grid.of(image)).array
        for name, array in zip(ARRAYS, (image.array, classes, _centres(image, classes, recipe)), strict=True):
            with atomic_path(self.stem.with_suffix(f".{name}.npy")) as partial:
                np.save(partial, np.ascontiguousarray(array))
        write_json(self.stem.with_suffix(".json"), facts | {"affine": image.affine.tolist()})


def _thick_and_bright(image: Volume, bright: np.ndarray) -> np.ndarray:
    """Venous sinuses and marrow: as dense as an aneurysm, and as wide."""
    size = 2 * np.round(THICK_MM / 2 / image.spacing).astype(int) + 1
    return ndimage.minimum_filter(bright & (image.array < DENSEST_CONTRAST_HU), size)


def _knots(image: Volume, bright: np.ndarray) -> np.ndarray:
    """Short thick spots: forks and tight bends, which pass for small aneurysms."""
    return _short_pieces(ndimage.binary_erosion(bright), image.spacing)


def _islands(image: Volume, bright: np.ndarray) -> np.ndarray:
    """Thick spots on no vessel, such as calcium. They are too rare to be learnt by chance."""
    return _short_pieces(bright, image.spacing) & ndimage.binary_erosion(bright)


def _short_pieces(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    pieces, _ = ndimage.label(mask)
    sizes = [max([side.stop - side.start for side in box] * spacing) for box in ndimage.find_objects(pieces)]
    return np.r_[False, np.less_equal(sizes, KNOT_MM)][pieces]


def _centres(image: Volume, label: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Rows of (pool, x, y, z) on which to centre patches. Pools above 0 are labelled, those below are look-alikes."""
    bright = (image.array > ENHANCED_HU) & (label == 0)
    pools = {-1: np.flatnonzero(bright)}
    if recipe.bundle == HEAD:
        vessels = np.flatnonzero(cerebral_vessels(image) & bright)
        hu = image.array.ravel()[vessels]
        pools[-2] = vessels
        pools[-3] = vessels[hu >= np.percentile(hu, 80)] if len(hu) else vessels  # the large arteries are the brightest
        pools[-4] = np.flatnonzero(_thick_and_bright(image, bright))
        pools[-5] = np.flatnonzero(_knots(image, bright))
        pools[-6] = np.flatnonzero(_islands(image, bright))
        lesions, _ = ndimage.label(label, ALL_NEIGHBOURS)  # a pool each, or the large would crowd out the small
    else:
        lesions = label
    marked = np.flatnonzero(label)
    for value in np.unique(lesions.ravel()[marked]):
        pools[int(value)] = marked[lesions.ravel()[marked] == value]
    rng = np.random.default_rng(0)
    rows = [np.empty((0, 4), np.int32)]
    for pool, voxels in pools.items():
        chosen = rng.choice(voxels, min(len(voxels), CENTRES_PER_POOL), replace=False)
        rows.append(np.column_stack([np.full(len(chosen), pool), *np.unravel_index(chosen, label.shape)]))
    return np.concatenate(rows).astype(np.int32)
