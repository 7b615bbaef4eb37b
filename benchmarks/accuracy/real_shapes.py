"""Real aneurysms' masks as sacs that the simulator can attach to its arteries."""

from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial.transform import Rotation

from custom_components.io import Volume, find_masks, read_mask, write_volume
from custom_components.simulation.head.sacs import Sac
from custom_components.simulation.head.scene import simulate_head
from custom_components.simulation.scanner import Protocol
from custom_components.voxels import ALL_NEIGHBOURS

MARGIN = 6  # voxels
TURNS = 2  # each shape is placed this often, at another angle and site


def write_heads(masks: Path, folder: Path) -> None:
    """A data set of simulated heads with two of the shapes each."""
    rng = np.random.default_rng(0)
    sacs = [_as_sac(lesion, rng) for lesion in _lesions(masks) * TURNS]
    for first in range(0, len(sacs), 2):
        if not (folder / "imagesTr" / f"{first}.nii.gz").exists():
            scan, label = simulate_head(np.random.default_rng([22, first]), Protocol(), sacs=sacs[first : first + 2])
            write_volume(folder / "labelsTr" / f"{first}.nii.gz", label)
            write_volume(folder / "imagesTr" / f"{first}.nii.gz", scan)


def _lesions(masks: Path) -> list[Volume]:
    lesions = []
    for source in find_masks(masks):
        mask = read_mask(source, labels={1: "aneurysm"})
        pieces, count = ndimage.label(mask.array, ALL_NEIGHBOURS)
        lesions += [Volume(pieces == number, mask.affine) for number in range(1, count + 1)]
    return lesions


def _as_sac(lesion: Volume, rng: np.random.Generator) -> Sac:
    inside = np.pad(lesion.array, MARGIN)
    outwards, inwards = (ndimage.distance_transform_edt(side, lesion.spacing) for side in (~inside, inside))
    field = outwards - inwards
    points = apply_affine(lesion.affine, np.argwhere(lesion.array))
    centre, turn = points.mean(0), Rotation.from_quat(rng.normal(size=4)).as_matrix()

    def distance(at: np.ndarray) -> np.ndarray:
        index = apply_affine(np.linalg.inv(lesion.affine), at @ turn + centre) + MARGIN
        return ndimage.map_coordinates(field, np.moveaxis(index, -1, 0), order=1, cval=9)

    return Sac(distance, np.linalg.norm(points - centre, axis=1).max() + 1)
